"""Walking graphs whose blocks may nest in branches and loops."""

from collections.abc import Iterator, Mapping

from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.module import public_functions
from stepwell.dialects.relay.requirements import RequireOp
from stepwell.dialects.symbols import symbols_in

_PURE = relay.RelayOp | relay.CallOp | relay.JoinOp | relay.ClosureOp | relay.ApplyOp


def is_instruction(op: Operation) -> bool:
    """Whether a host function can carry it out, with no kernel of its own."""
    views = relay.JoinOp | relay.ReshapeOp | relay.ParamOp
    control = relay.RegionOp | relay.YieldOp | relay.BindSizeOp | RequireOp | func.ReturnOp
    return isinstance(op, relay.CallOp | views | control)


def needs_inlining(function: func.FuncOp) -> bool:
    """Whether a private function has what no kernel can, and so is really a graph."""
    kinds = relay.CallOp | relay.RegionOp | relay.ClosureOp | relay.ApplyOp | relay.BindSizeOp
    takes_functions = any(isinstance(argument.type, FunctionType) for argument in function.args)
    ops = (op for block in function.body.blocks for op in block.ops)
    return takes_functions or any(isinstance(op, kinds | RequireOp) for op in ops)


def references_in(function: func.FuncOp) -> list[relay.CallOp | relay.ClosureOp]:
    """The ops that name a function."""
    return [op for op in function.walk() if isinstance(op, relay.CallOp | relay.ClosureOp)]


def callees_of(function: func.FuncOp) -> set[str]:
    return {op.callee.string_value() for op in references_in(function)}


def is_recursive(name: str, callees: Mapping[str, set[str]]) -> bool:
    """Whether a function leads back to itself, given the `callees_of` each function."""
    reached, pending = set[str](), [name]
    while pending:
        pending += (new := callees.get(pending.pop(), set()) - reached)
        reached |= new
    return name in reached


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


def first_variation(module: ModuleOp) -> Operation | None:
    """A branch, a loop, a call of a graph, or else a graph with symbolic sizes."""
    graphs = {graph.sym_name.data: graph for graph in public_functions(module)}
    ops: list[Operation] = [op for graph in graphs.values() for op in graph.body.block.ops]
    for op in ops:
        calls_graph = isinstance(op, relay.CallOp) and op.callee.string_value() in graphs
        if calls_graph or isinstance(op, relay.RegionOp):
            return op
    return next(filter(symbols_in, graphs.values()), None)


def is_straight(module: ModuleOp) -> bool:
    """Whether every run makes the same calls of kernels, on the same shapes."""
    return first_variation(module) is None


def values_read_by(op: Operation) -> Iterator[SSAValue]:
    """Its operands, and those of the ops inside it."""
    for inner in op.walk() if op.regions else (op,):
        yield from inner.operands


def erase_unused(block: Block) -> None:
    for op in list(reversed(block.ops)):
        # A symbol is used by name, so whatever binds one stays.
        pure = isinstance(op, _PURE) or (isinstance(op, relay.RegionOp) and not op.symbols)
        if pure and not any(result.uses for result in op.results):
            block.erase_op(op)
        elif isinstance(op, relay.RegionOp):
            for region in op.regions:
                erase_unused(region.block)
