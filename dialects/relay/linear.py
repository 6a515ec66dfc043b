"""ONNX's quantisation, in which the integer `q` stands for `(q - zero) * scale`.

The scale and the zero point broadcast, so they may be one number, one for each channel, or computed
in the run.
"""

from abc import ABC
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from stepwell.dialects.relay.base import FusionKind, RelayOp, TensorType, broadcast_shapes, require
from stepwell.dialects.relay.elementwise import ElementwiseOp
from stepwell.dialects.relay.quantized import require_dtype
from stepwell.dialects.types import format_shape

_QUANTIZED = ("int8", "uint8", "int16", "uint16")


class LinearOp(ElementwiseOp, ABC):
    input = operand_def(TensorType)
    scale = operand_def(TensorType)
    zero = operand_def(TensorType)

    def __init__(self, input: SSAValue, scale: SSAValue, zero: SSAValue) -> None:
        self._build([input, scale, zero])

    def _result(self, dtype: str) -> TensorType:
        source, scale, zero = self.input_types
        require_dtype(scale, "float32")
        require(
            broadcast_shapes([source.shape, scale.shape, zero.shape]) == source.shape,
            f"the scale and zero point must broadcast to {format_shape(source.shape)}",
        )
        return TensorType(source.shape, dtype)


@irdl_op_definition
class QuantizeLinearOp(LinearOp):
    """`round(x / scale) + zero`, of the type of `zero`.

    Ties go to even, it saturates, and NaN gives the least integer.
    """

    name = "relay.quantize_linear"

    def infer_type(self) -> TensorType:
        source, _, zero = self.input_types
        require_dtype(source, "float32")
        require_dtype(zero, *_QUANTIZED)
        return self._result(zero.dtype.name)


@irdl_op_definition
class DequantizeLinearOp(LinearOp):
    """`(q - zero) * scale`. The difference is taken in int32, and the product in float32."""

    name = "relay.dequantize_linear"

    def infer_type(self) -> TensorType:
        source, _, zero = self.input_types
        require_dtype(source, *_QUANTIZED, "int32")
        require(zero.dtype == source.dtype, f"its zero point is {zero.dtype}, not {source.dtype}")
        return self._result("float32")


@irdl_op_definition
class ValueRangeOp(RelayOp):
    """The least and the greatest of zero and the elements of a vector. NaN is passed over."""

    name = "relay.value_range"
    FUSION: ClassVar[FusionKind] = FusionKind.OPAQUE
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue) -> None:
        self._build([input])

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require_dtype(source, "float32")
        require(source.rank == 1, f"takes a vector, not {format_shape(source.shape)}")
        return source.with_shape([2])
