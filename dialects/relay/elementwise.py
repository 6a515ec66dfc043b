"""Element-wise ops. Operands broadcast as in NumPy, and integers wrap on overflow."""

from abc import ABC
from typing import ClassVar

from numpy.typing import DTypeLike
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from stepwell.dialects.relay.base import (
    FusionKind,
    RelayOp,
    TensorType,
    broadcast_shapes,
    require,
    require_kind,
    require_same_dtype,
    tensor_type,
)


class ElementwiseOp(RelayOp, ABC):
    FUSION: ClassVar[FusionKind] = FusionKind.ELEMENTWISE
    KINDS: ClassVar[str] = "iuf"
    """The kinds of element that the op takes, by NumPy's letters."""

    def infer_type(self) -> TensorType:
        types = self.input_types
        require_same_dtype(types)
        require_kind(types[0], self.KINDS)
        return types[0].with_shape(broadcast_shapes(type_.shape for type_ in types))


class UnaryOp(ElementwiseOp, ABC):
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue) -> None:
        self._build([input])


class FloatUnaryOp(UnaryOp, ABC):
    KINDS: ClassVar[str] = "f"


class BinaryOp(ElementwiseOp, ABC):
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        self._build([lhs, rhs])


class BitwiseOp(BinaryOp, ABC):
    KINDS: ClassVar[str] = "iu"


class ComparisonOp(BinaryOp, ABC):
    def infer_type(self) -> TensorType:
        return TensorType(super().infer_type().shape, bool)


@irdl_op_definition
class CopyOp(UnaryOp):
    """The same values, in memory of their own."""

    name = "relay.copy"
    KINDS: ClassVar[str] = "biuf"


@irdl_op_definition
class NegativeOp(UnaryOp):
    """`-x`."""

    name = "relay.negative"


@irdl_op_definition
class AbsOp(UnaryOp):
    """`|x|`."""

    name = "relay.abs"


@irdl_op_definition
class ReluOp(UnaryOp):
    """`max(x, 0)`; NaN stays NaN."""

    name = "relay.relu"


@irdl_op_definition
class LogicalNotOp(UnaryOp):
    """`not x`."""

    name = "relay.logical_not"
    KINDS: ClassVar[str] = "b"


@irdl_op_definition
class ExpOp(FloatUnaryOp):
    """`e ** x`."""

    name = "relay.exp"


@irdl_op_definition
class LogOp(FloatUnaryOp):
    """The natural logarithm."""

    name = "relay.log"


@irdl_op_definition
class SqrtOp(FloatUnaryOp):
    """The square root."""

    name = "relay.sqrt"


@irdl_op_definition
class TanhOp(FloatUnaryOp):
    """The hyperbolic tangent."""

    name = "relay.tanh"


@irdl_op_definition
class SigmoidOp(FloatUnaryOp):
    """`1 / (1 + exp(-x))`."""

    name = "relay.sigmoid"


@irdl_op_definition
class ErfOp(FloatUnaryOp):
    """The error function."""

    name = "relay.erf"


@irdl_op_definition
class SinOp(FloatUnaryOp):
    """The sine."""

    name = "relay.sin"


@irdl_op_definition
class CosOp(FloatUnaryOp):
    """The cosine."""

    name = "relay.cos"


@irdl_op_definition
class AtanOp(FloatUnaryOp):
    """The inverse tangent."""

    name = "relay.atan"


@irdl_op_definition
class FloorOp(FloatUnaryOp):
    """Round down."""

    name = "relay.floor"


@irdl_op_definition
class CeilOp(FloatUnaryOp):
    """Round up."""

    name = "relay.ceil"


@irdl_op_definition
class RoundOp(FloatUnaryOp):
    """Round to the nearest whole number, ties to even."""

    name = "relay.round"


@irdl_op_definition
class AddOp(BinaryOp):
    """`lhs + rhs`."""

    name = "relay.add"


@irdl_op_definition
class SubtractOp(BinaryOp):
    """`lhs - rhs`."""

    name = "relay.subtract"


@irdl_op_definition
class MultiplyOp(BinaryOp):
    """`lhs * rhs`."""

    name = "relay.multiply"


@irdl_op_definition
class DivideOp(BinaryOp):
    """`lhs / rhs`. Integers round towards zero, and give 0 when divided by zero."""

    name = "relay.divide"


@irdl_op_definition
class FmodOp(BinaryOp):
    """The exact remainder of `lhs / rhs`, with the sign of `lhs`."""

    name = "relay.fmod"
    KINDS: ClassVar[str] = "f"


@irdl_op_definition
class PowerOp(BinaryOp):
    """`lhs ** rhs`. A negative power of an integer is 0, unless that integer is 1 or -1."""

    name = "relay.power"


@irdl_op_definition
class MaximumOp(BinaryOp):
    """The larger operand; NaN if either is."""

    name = "relay.maximum"


@irdl_op_definition
class MinimumOp(BinaryOp):
    """The smaller operand; NaN if either is."""

    name = "relay.minimum"


@irdl_op_definition
class LogicalAndOp(BinaryOp):
    """`lhs and rhs`."""

    name = "relay.logical_and"
    KINDS: ClassVar[str] = "b"


@irdl_op_definition
class LogicalOrOp(BinaryOp):
    """`lhs or rhs`."""

    name = "relay.logical_or"
    KINDS: ClassVar[str] = "b"


@irdl_op_definition
class BitwiseAndOp(BitwiseOp):
    """`lhs & rhs`."""

    name = "relay.bitwise_and"


@irdl_op_definition
class BitwiseOrOp(BitwiseOp):
    """`lhs | rhs`."""

    name = "relay.bitwise_or"


@irdl_op_definition
class BitwiseXorOp(BitwiseOp):
    """`lhs ^ rhs`."""

    name = "relay.bitwise_xor"


@irdl_op_definition
class LeftShiftOp(BitwiseOp):
    """`lhs << rhs`. A negative shift, like one beyond the width, moves every bit out."""

    name = "relay.left_shift"


@irdl_op_definition
class RightShiftOp(BitwiseOp):
    """`lhs >> rhs`, keeping the sign. A negative or too long shift moves every bit out."""

    name = "relay.right_shift"


@irdl_op_definition
class EqualOp(ComparisonOp):
    """`lhs == rhs`."""

    name = "relay.equal"
    KINDS: ClassVar[str] = "biuf"


@irdl_op_definition
class LessOp(ComparisonOp):
    """`lhs < rhs`."""

    name = "relay.less"


@irdl_op_definition
class LessEqualOp(ComparisonOp):
    """`lhs <= rhs`."""

    name = "relay.less_equal"


@irdl_op_definition
class WhereOp(ElementwiseOp):
    """`if_true` where `condition` holds, and `if_false` elsewhere."""

    name = "relay.where"
    condition = operand_def(TensorType)
    if_true = operand_def(TensorType)
    if_false = operand_def(TensorType)

    def __init__(self, condition: SSAValue, if_true: SSAValue, if_false: SSAValue) -> None:
        self._build([condition, if_true, if_false])

    def infer_type(self) -> TensorType:
        types = self.input_types
        require_kind(types[0], "b")
        require_same_dtype(types[1:])
        return types[1].with_shape(broadcast_shapes(type_.shape for type_ in types))


@irdl_op_definition
class CastOp(ElementwiseOp):
    """Convert to the result's element type.

    Float to integer rounds towards zero and saturates, with NaN giving 0. Integer to integer
    wraps. Anything to a float rounds once, to nearest. Anything to bool is `x != 0`.
    """

    name = "relay.cast"
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, dtype: DTypeLike) -> None:
        self._build([input], TensorType(tensor_type(input).shape, dtype))

    def infer_type(self) -> TensorType:
        return self.type.with_shape(self.input_types[0].shape)


@irdl_op_definition
class ReinterpretOp(ElementwiseOp):
    """The same bits, as the result's element type."""

    name = "relay.reinterpret"
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue, dtype: DTypeLike) -> None:
        self._build([input], TensorType(tensor_type(input).shape, dtype))

    def infer_type(self) -> TensorType:
        (source,), dtype = self.input_types, self.type.dtype
        require_kind(source, self.KINDS)
        require_kind(self.type, self.KINDS)
        same_width = source.dtype.itemsize == dtype.itemsize
        require(same_width, f"{source.dtype} and {dtype} differ in width")
        return self.type.with_shape(source.shape)
