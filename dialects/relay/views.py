"""Between kernels a reshape is a view: another name for the same memory. So is a join."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.ir import Block, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.relay.graphs import values_read_by


def viewed(value: SSAValue) -> SSAValue:
    """The value that `value` is a reshape of, or itself."""
    while isinstance(value.owner, relay.ReshapeOp):
        value = value.owner.input
    return value


def computed_parts(value: SSAValue) -> list[SSAValue]:
    """The values, none of them a view, whose memory `value` shows."""
    parts, pending = [], [value]
    while pending:
        if isinstance(join := (current := viewed(pending.pop())).owner, relay.JoinOp):
            pending += reversed(join.parts)
        else:
            parts.append(current)
    return parts


def place_of(value: SSAValue) -> tuple[SSAValue, int]:
    """The value that owns the memory of `value`, and the byte at which `value` starts there."""
    value, offset = viewed(value), 0
    while use := next((u for u in value.uses if isinstance(u.operation, relay.JoinOp)), None):
        earlier = use.operation.operands[: use.index]
        offset += sum(relay.tensor_type(part).static_bytes for part in earlier)
        value = use.operation.results[0]
    return value, offset


def storage_of(value: SSAValue) -> SSAValue:
    return place_of(value)[0]


def results_of(block: Block) -> Sequence[SSAValue]:
    return block.last_op.operands if isinstance(block.last_op, func.ReturnOp) else ()


def last_uses_in(block: Block) -> dict[SSAValue, int]:
    """For each value's memory, the position of the last op that reads it."""
    # Finding the memory looks at every use of a value, so it is done once for each, not each use.
    reads = {value: at for at, op in enumerate(block.ops) for value in values_read_by(op)}
    return {storage_of(value): reads[value] for value in sorted(reads, key=reads.__getitem__)}


def borrowed_results(block: Block) -> list[int]:
    """The results that need a copy: inputs, constants, and repeats of another result."""
    borrowed, seen = [], set()
    for position, storage in enumerate(map(storage_of, results_of(block))):
        op = storage.owner
        constant = isinstance(op, relay.RelayOp) and op.FUSION is relay.FusionKind.SOURCE
        if isinstance(storage.type, relay.TensorType) and (
            op is block or constant or storage in seen
        ):
            borrowed.append(position)
        seen.add(storage)
    return borrowed
