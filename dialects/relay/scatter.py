"""Writing elements at positions that come from data."""

from typing import ClassVar

from xdsl.dialects.builtin import IntAttr, StringAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from stepwell.dialects.relay.base import (
    FusionKind,
    RelayOp,
    TensorType,
    require,
    require_axes,
    require_kind,
    require_one_of,
    require_same_dtype,
)
from stepwell.dialects.relay.movement import index_failure
from stepwell.dialects.types import format_shape


@irdl_op_definition
class ScatterOp(RelayOp):
    """The input, with `updates` written where `relay.take` would read them from.

    They "replace" what is there, or form its "sum", "prod", "max" or "min" with it, in the order
    of the indices. Indices are clipped to the axis, and an empty axis takes nothing. With
    `checked`, a negative index counts from the end, and one outside the axis fails the run.
    """

    name = "relay.scatter"
    FUSION: ClassVar[FusionKind] = FusionKind.OPAQUE
    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    updates = operand_def(TensorType)
    kind = prop_def(StringAttr)
    axis = prop_def(IntAttr)
    checked = opt_prop_def(UnitAttr)

    def __init__(
        self,
        input: SSAValue,
        indices: SSAValue,
        updates: SSAValue,
        axis: int,
        kind: str = "replace",
        checked: bool = False,
    ) -> None:
        self._build([input, indices, updates], kind=kind, axis=axis, checked=checked)

    @property
    def failure(self) -> str:
        """What a run reports when the check fails."""
        return index_failure(self, self.type, self.axis.data)

    def infer_type(self) -> TensorType:
        (target, indices, updates), axis = self.input_types, self.axis.data
        require_one_of("kind", self.kind, ("replace", "sum", "prod", "max", "min"))
        require_kind(target, "biuf" if self.kind.data == "replace" else "iuf")
        require_kind(indices, "i")
        require_same_dtype([target, updates])
        require_axes([axis], target)
        shape = target.shape[:axis] + indices.shape + target.shape[axis + 1 :]
        require(
            updates.shape == shape,
            f"the updates must have shape {format_shape(shape)}, not {format_shape(updates.shape)}",
        )
        return target
