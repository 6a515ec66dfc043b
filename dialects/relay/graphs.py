"""Walking graphs whose blocks may nest in branches and loops."""

from collections.abc import Iterator

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.module import public_functions

_PURE = relay.RelayOp | relay.CallOp | relay.JoinOp | relay.ClosureOp | relay.ApplyOp


def blocks_in(block: Block) -> Iterator[Block]:
    """The block itself, and then those nested in it."""
    yield block
    for op in list(block.ops):
        for region in op.regions if isinstance(op, relay.RegionOp) else ():
            yield from blocks_in(region.block)


def graph_blocks(module: ModuleOp) -> Iterator[Block]:
    """Every block outside the kernels."""
    for function in public_functions(module):
        yield from blocks_in(function.body.block)


def values_read_by(op: Operation) -> Iterator[SSAValue]:
    """Its operands, and those of the ops inside it."""
    for inner in op.walk() if op.regions else (op,):
        yield from inner.operands


def enclosing_in(block: Block, op: Operation) -> Operation:
    """The op of the block that is `op`, or has it inside."""
    found = block.find_ancestor_op_in_block(op)
    assert found is not None
    return found


def erase_unused(block: Block) -> None:
    for op in list(reversed(block.ops)):
        # A symbol is used by name, so whatever binds one stays.
        pure = isinstance(op, _PURE) or (isinstance(op, relay.RegionOp) and not op.symbols)
        if pure and not any(result.uses for result in op.results):
            block.erase_op(op)
        elif isinstance(op, relay.RegionOp):
            for region in op.regions:
                erase_unused(region.block)
