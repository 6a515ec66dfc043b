"""Ops in which each step depends on the last: running totals, sorting, and elimination."""

from abc import ABC
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr, StringAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from stepwell.dialects.locations import describe
from stepwell.dialects.relay.base import (
    FusionKind,
    RelayOp,
    TensorType,
    require,
    require_axes,
    require_kind,
    require_one_of,
    require_same_dtype,
    tensor_type,
)
from stepwell.dialects.types import format_shape
from stepwell.support.index import Index


class SequentialOp(RelayOp, ABC):
    FUSION: ClassVar[FusionKind] = FusionKind.OPAQUE


@irdl_op_definition
class CumulativeOp(SequentialOp):
    """The running "sum" or "prod" along `axis`, or with `reverse` from its end.

    With `exclusive`, each total leaves out the element at its own position.
    """

    name = "relay.cumulative"
    input = operand_def(TensorType)
    kind = prop_def(StringAttr)
    axis = prop_def(IntAttr)
    exclusive = opt_prop_def(UnitAttr)
    reverse = opt_prop_def(UnitAttr)

    def __init__(
        self, input: SSAValue, kind: str, axis: int, exclusive: bool = False, reverse: bool = False
    ) -> None:
        self._build([input], kind=kind, axis=axis, exclusive=exclusive, reverse=reverse)

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require_one_of("kind", self.kind, ("sum", "prod"))
        require_kind(source, "iuf")
        require_axes([self.axis.data], source)
        return source


@irdl_op_definition
class ArgsortOp(SequentialOp):
    """The positions `[..., K]` of the first K rows of `[..., N, W]`, in dictionary order.

    Equal rows keep their order, also with `descending`. As in NumPy, NaN is the greatest number.
    The run fails if K is more than N.
    """

    name = "relay.argsort"
    input = operand_def(TensorType)
    descending = opt_prop_def(UnitAttr)

    def __init__(self, input: SSAValue, count: Index, descending: bool = False) -> None:
        result = TensorType([*tensor_type(input).shape[:-2], count], "int64")
        self._build([input], result, descending=descending)

    @property
    def failure(self) -> str:
        return f"{describe(self)}: more elements are asked for than the axis has"

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require_kind(source, "iuf")
        require(
            min(source.rank - 1, self.type.rank) >= 1,
            f"takes [..., N, W] to [..., K], not {format_shape(source.shape)} "
            f"to {format_shape(self.type.shape)}",
        )
        return TensorType([*source.shape[:-2], self.type.shape[-1]], "int64")


@irdl_op_definition
class SuppressOp(SequentialOp):
    """Non-maximum suppression: the positions `[B, C, K]` of the boxes kept, padded with -1.

    `boxes` is `[B, N, 4]`: the low corner, then the high one. `scores` and the mask `eligible` are
    `[B, C, N]`. Each class visits its eligible boxes as a descending `relay.argsort` would, and
    keeps one unless its intersection over union with one already kept exceeds the scalar
    `overlap`. The run fails unless that is from 0 to 1.
    """

    name = "relay.suppress"
    boxes = operand_def(TensorType)
    scores = operand_def(TensorType)
    eligible = operand_def(TensorType)
    overlap = operand_def(TensorType)

    def __init__(
        self, boxes: SSAValue, scores: SSAValue, eligible: SSAValue, overlap: SSAValue, most: Index
    ) -> None:
        result = TensorType([*tensor_type(scores).shape[:2], most], "int64")
        self._build([boxes, scores, eligible, overlap], result)

    @property
    def failure(self) -> str:
        return f"{describe(self)}: the threshold of overlap must be from 0 to 1"

    def infer_type(self) -> TensorType:
        boxes, scores, eligible, overlap = self.input_types
        require_kind(boxes, "f")
        require_same_dtype([boxes, scores, overlap])
        require(
            scores.rank == 3 and boxes.shape == (scores.shape[0], scores.shape[2], 4),
            "boxes and scores must be [B, N, 4] and [B, C, N], "
            f"not {format_shape(boxes.shape)} and {format_shape(scores.shape)}",
        )
        mask = TensorType(scores.shape, "bool")
        require(eligible == mask, f"the mask must be {mask}, not {eligible}")
        require(overlap.rank == 0, f"overlap must be a scalar, not {format_shape(overlap.shape)}")
        require(self.type.rank == 3, f"gives [B, C, K], not {format_shape(self.type.shape)}")
        return TensorType([*scores.shape[:2], self.type.shape[2]], "int64")


@irdl_op_definition
class DeterminantOp(SequentialOp):
    """The determinant of each matrix of `[..., N, N]`."""

    name = "relay.determinant"
    input = operand_def(TensorType)

    def __init__(self, input: SSAValue) -> None:
        self._build([input])

    def infer_type(self) -> TensorType:
        (source,) = self.input_types
        require_kind(source, "f")
        require(
            source.rank >= 2 and source.shape[-1] == source.shape[-2],
            f"needs square matrices, not {format_shape(source.shape)}",
        )
        return source.with_shape(source.shape[:-2])
