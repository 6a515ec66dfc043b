"""The ops that transformers are rebuilt from, once their decomposed forms are recognised."""

import math
from abc import ABC
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import FloatAttr, IntAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from stepwell.dialects.relay.base import (
    FusionKind,
    RelayOp,
    TensorType,
    require,
    require_kind,
    require_same_dtype,
)
from stepwell.dialects.relay.elementwise import ElementwiseOp
from stepwell.dialects.settings import IntsAttr
from stepwell.dialects.types import format_shape


@irdl_op_definition
class GeluOp(ElementwiseOp):
    """`x * P(X <= x)` for a standard normal `X`, or with `tanh` the usual approximation of that.

    It takes float32, and is within `5e-7 * max(1, x)` of the true value.
    """

    name = "relay.gelu"
    input = operand_def(TensorType)
    tanh = opt_prop_def(UnitAttr)

    def __init__(self, input: SSAValue, tanh: bool = False) -> None:
        self._build([input], tanh=tanh)

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require(source.dtype == "float32", f"does not take {source.dtype} elements")
        return source


@irdl_op_definition
class NormalizeOp(RelayOp):
    """`x / sqrt(mean(x * x) + epsilon)` along the last axis: RMS normalisation.

    With `centre`, the mean of `x` is first subtracted from it: layer normalisation.
    """

    name = "relay.normalize"
    FUSION: ClassVar[FusionKind] = FusionKind.ANCHOR
    input = operand_def(TensorType)
    epsilon = prop_def(FloatAttr)
    centre = opt_prop_def(UnitAttr)

    def __init__(self, input: SSAValue, epsilon: float, centre: bool = False) -> None:
        self._build([input], epsilon=epsilon, centre=centre)

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require_kind(source, "f")
        require(source.rank > 0, "needs an axis to normalise")
        require(math.isfinite(self.epsilon.value.data), "epsilon must be finite")
        return source


class PanelOp(RelayOp, ABC):
    """A product of two batches of matrices, which works on panels of `width` columns.

    The width changes no result. The kernel copies both operands into cache before it multiplies
    them, and can compute them on the way.
    """

    FUSION: ClassVar[FusionKind] = FusionKind.ANCHOR
    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    width = prop_def(IntAttr)

    def _require_product(self, lhs_axis: int) -> None:
        """The rows of `rhs` are summed over, along with this axis of `lhs`."""
        lhs, rhs = self.input_types
        require_same_dtype([lhs, rhs])
        require_kind(lhs, "f")
        require(self.width.data > 0, f"width must be positive, not {self.width.data}")
        require(
            lhs.rank == rhs.rank >= 2
            and (lhs.shape[:-2], lhs.shape[lhs_axis]) == (rhs.shape[:-2], rhs.shape[-2]),
            f"cannot multiply {format_shape(lhs.shape)} by {format_shape(rhs.shape)}",
        )


@irdl_op_definition
class BatchMatmulOp(PanelOp):
    """`[..., M, K]` times `[..., K, N]`, with equal leading axes."""

    name = "relay.batch_matmul"

    def __init__(self, lhs: SSAValue, rhs: SSAValue, width: int) -> None:
        self._build([lhs, rhs], width=width)

    def infer_type(self) -> TensorType:
        self._require_product(-1)
        lhs, rhs = self.input_types
        return lhs.with_shape([*lhs.shape[:-1], rhs.shape[-1]])


@irdl_op_definition
class AttendOp(PanelOp):
    """For each query, the average of the values, weighted by the softmax of its scores.

    Scores `[..., keys, queries]` and values `[..., keys, D]` give `[..., queries, D]`, which is
    then transposed by `axes`. With `nan_to_zero`, a query whose softmax is NaN, as when all its
    keys are masked with -inf, gives zeros.
    """

    name = "relay.attend"
    axes = prop_def(IntsAttr)
    nan_to_zero = opt_prop_def(UnitAttr)

    def __init__(
        self,
        scores: SSAValue,
        values: SSAValue,
        width: int,
        axes: Sequence[int],
        nan_to_zero: bool = False,
    ) -> None:
        self._build([scores, values], width=width, axes=axes, nan_to_zero=nan_to_zero)

    def infer_type(self) -> TensorType:
        self._require_product(-2)
        (scores, values), axes = self.input_types, self.axes.data
        require(
            sorted(axes) == list(range(scores.rank)) and axes[-1] == scores.rank - 1,
            f"axes {list(axes)} must name each of {scores.rank} axes once, and leave the last",
        )
        shape = [*scores.shape[:-2], scores.shape[-1], values.shape[-1]]
        return scores.with_shape(shape[axis] for axis in axes)
