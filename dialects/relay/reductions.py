"""Matrix products, reductions and normalisations."""

import math
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, IntAttr, StringAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from stepwell.dialects.relay.base import (
    FusionKind,
    RelayOp,
    TensorType,
    broadcast_shapes,
    product_type,
    require,
    require_axes,
    require_kind,
    require_one_of,
    require_same_dtype,
)
from stepwell.dialects.settings import IntsAttr
from stepwell.dialects.types import Shape, format_shape


def _collapse(shape: Shape, axes: Sequence[int]) -> Shape:
    return tuple(1 if axis in axes else extent for axis, extent in enumerate(shape))


def _require_product(lhs: TensorType, rhs: TensorType, ranks_fit: bool) -> None:
    require_same_dtype([lhs, rhs])
    require_kind(lhs, "iuf")
    require(
        ranks_fit and lhs.shape[-1] == rhs.shape[-2],
        f"cannot multiply {format_shape(lhs.shape)} by {format_shape(rhs.shape)}",
    )


@irdl_op_definition
class MatmulOp(RelayOp):
    """`[..., M, K]` times `[..., K, N]`. The leading axes broadcast.

    With `widen`, 8-bit integers are multiplied and summed as int32.
    """

    name = "relay.matmul"
    FUSION: ClassVar[FusionKind] = FusionKind.ANCHOR
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    widen = opt_prop_def(UnitAttr)

    def __init__(self, lhs: SSAValue, rhs: SSAValue, widen: bool = False) -> None:
        self._build([lhs, rhs], widen=widen)

    def infer_type(self) -> TensorType:
        lhs, rhs = self.input_types
        _require_product(lhs, rhs, min(lhs.rank, rhs.rank) >= 2)
        batch = broadcast_shapes([lhs.shape[:-2], rhs.shape[:-2]])
        return product_type(lhs, [*batch, lhs.shape[-2], rhs.shape[-1]], self.widen is not None)


@irdl_op_definition
class PackedMatmulOp(RelayOp):
    """`[..., M, K]` times `[N / n, K, n]`, giving `[..., M, N / n, n]`."""

    name = "relay.packed_matmul"
    FUSION: ClassVar[FusionKind] = FusionKind.ANCHOR
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)

    def __init__(self, lhs: SSAValue, rhs: SSAValue) -> None:
        self._build([lhs, rhs])

    def infer_type(self) -> TensorType:
        lhs, rhs = self.input_types
        _require_product(lhs, rhs, lhs.rank >= 2 and rhs.rank == 3)
        return lhs.with_shape([*lhs.shape[:-1], rhs.shape[0], rhs.shape[2]])


@irdl_op_definition
class ReduceOp(RelayOp):
    """The "sum", "prod", "max" or "min" over `axes`, each of which keeps a length of 1."""

    name = "relay.reduce"
    FUSION: ClassVar[FusionKind] = FusionKind.ANCHOR
    ABSORBS_INPUT: ClassVar[bool] = True
    input = operand_def(TensorType)
    kind = prop_def(StringAttr)
    axes = prop_def(IntsAttr)

    def __init__(self, input: SSAValue, kind: str, axes: Sequence[int]) -> None:
        self._build([input], kind=kind, axes=axes)

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require_one_of("kind", self.kind, ("sum", "prod", "max", "min"))
        require_kind(source, "iuf")
        require_axes(self.axes.data, source)
        return source.with_shape(_collapse(source.shape, self.axes.data))


@irdl_op_definition
class ArgReduceOp(RelayOp):
    """The position of the first "max" or "min" along `axis`. As in NumPy, NaN wins."""

    name = "relay.arg_reduce"
    FUSION: ClassVar[FusionKind] = FusionKind.ANCHOR
    ABSORBS_INPUT: ClassVar[bool] = True
    input = operand_def(TensorType)
    kind = prop_def(StringAttr)
    axis = prop_def(IntAttr)

    def __init__(self, input: SSAValue, kind: str, axis: int) -> None:
        self._build([input], kind=kind, axis=axis)

    def infer_type(self) -> TensorType:
        (source,), axis = self.input_types, self.axis.data
        require_one_of("kind", self.kind, ("max", "min"))
        require_kind(source, "iuf")
        require_axes([axis], source)
        require(source.shape[axis] != 0, f"axis {axis} is empty")
        return TensorType(_collapse(source.shape, [axis]), "int64")


@irdl_op_definition
class SoftmaxOp(RelayOp):
    """The softmax along `axis`, or with `log` its logarithm."""

    name = "relay.softmax"
    FUSION: ClassVar[FusionKind] = FusionKind.OPAQUE
    input = operand_def(TensorType)
    axis = prop_def(IntAttr)
    log = opt_prop_def(UnitAttr)

    def __init__(self, input: SSAValue, axis: int, log: bool = False) -> None:
        self._build([input], axis=axis, log=log)

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require_kind(source, "f")
        require_axes([self.axis.data], source)
        return source


@irdl_op_definition
class LrnOp(RelayOp):
    """`x / (bias + alpha / size * s) ** beta`, where `s` sums `x * x` over `size` channels."""

    name = "relay.lrn"
    FUSION: ClassVar[FusionKind] = FusionKind.OPAQUE
    input = operand_def(TensorType)
    size = prop_def(IntAttr)
    alpha = prop_def(FloatAttr)
    beta = prop_def(FloatAttr)
    bias = prop_def(FloatAttr)

    def __init__(self, input: SSAValue, size: int, alpha: float, beta: float, bias: float) -> None:
        self._build([input], size=size, alpha=alpha, beta=beta, bias=bias)

    @property
    def coefficients(self) -> tuple[float, float, float]:
        return self.alpha.value.data, self.beta.value.data, self.bias.value.data

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require_kind(source, "f")
        require_axes([1], source)
        require(self.size.data > 0, f"size must be positive, not {self.size.data}")
        require(all(map(math.isfinite, self.coefficients)), "alpha, beta and bias must be finite")
        return source


@irdl_op_definition
class BatchNormOp(RelayOp):
    """`(x - mean) / sqrt(variance + epsilon) * scale + bias`, with statistics along axis 1."""

    name = "relay.batch_norm"
    FUSION: ClassVar[FusionKind] = FusionKind.OPAQUE
    input = operand_def(TensorType)
    scale = operand_def(TensorType)
    bias = operand_def(TensorType)
    mean = operand_def(TensorType)
    variance = operand_def(TensorType)
    epsilon = prop_def(FloatAttr)

    def __init__(self, input: SSAValue, statistics: Sequence[SSAValue], epsilon: float) -> None:
        self._build([input, *statistics], epsilon=epsilon)

    def infer_type(self) -> TensorType:
        source, *statistics = self.input_types
        require_kind(source, "f")
        require_same_dtype(self.input_types)
        require_axes([1], source)
        require(math.isfinite(self.epsilon.value.data), "epsilon must be finite")
        for statistic in statistics:
            require(
                statistic.shape == source.shape[1:2],
                f"the input has {source.shape[1]} channels, "
                f"but a statistic has shape {format_shape(statistic.shape)}",
            )
        return source
