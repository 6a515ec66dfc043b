"""Between kernels a reshape is a view: another name for the same memory."""

from collections.abc import Sequence

from xdsl.dialects import func
from xdsl.ir import Block, SSAValue

from stepwell.dialects import relay


def storage_of(value: SSAValue) -> SSAValue:
    """The value whose memory `value` shares."""
    while isinstance(value.owner, relay.ReshapeOp):
        value = value.owner.input
    return value


def results_of(block: Block) -> Sequence[SSAValue]:
    return block.last_op.operands if isinstance(block.last_op, func.ReturnOp) else ()


def last_uses_in(block: Block) -> dict[SSAValue, int]:
    """For each value's memory, the position of the last op that reads it."""
    return {storage_of(o): position for position, op in enumerate(block.ops) for o in op.operands}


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
