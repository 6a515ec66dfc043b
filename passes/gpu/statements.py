"""Which of a kernel's ops belong together, and what depends on which thread runs it."""

from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import IndexType, ModuleOp, StringAttr
from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.locations import describe, stamp
from stepwell.dialects.module import ancestors
from stepwell.dialects.tir.gpu import Grid, is_gpu_loop, outermost_gpu_loops
from stepwell.dialects.tir.memory import root_of, users_of
from stepwell.support.errors import IRError
from stepwell.support.index import Index


def grids_of(module: ModuleOp) -> Iterator[Grid]:
    for loop in list(outermost_gpu_loops(module)):
        if (grid := Grid.at(loop)) is None:
            raise IRError(f"{describe(loop)}: must go through gpu-unify-threads first")
        yield grid


def statements_of(block: Block) -> list[list[Operation]]:
    """The block's ops in the shortest runs between which no value passes but a buffer."""
    ops, runs, end = list(block.ops), list[list[Operation]](), -1
    position = {op: k for k, op in enumerate(ops)}
    for k, op in enumerate(ops):
        if k > end:
            runs.append([])
        runs[-1].append(op)
        for result in (r for r in op.results if not isinstance(r.type, tir.BufferType)):
            users = (block.find_ancestor_op_in_block(use.operation) for use in result.uses)
            end = max([end, *(position[user] for user in users if user is not None)])
    return runs


def walk(ops: Sequence[Operation]) -> Iterator[Operation]:
    return (inner for op in ops for inner in op.walk())


def scope_of(buffer: SSAValue) -> str:
    """Within a launch, memory is "shared", "local" or "global"."""
    alloc = root_of(buffer)[0].owner
    if not isinstance(alloc, tir.AllocOp) or not any(map(is_gpu_loop, ancestors(alloc))):
        return "global"
    return "shared" if alloc.scope is not None and alloc.scope.data == "shared" else "local"


def controls_of(op: Operation) -> list[SSAValue]:
    """The values that decide whether the op runs, and how often."""
    kinds = tir.IfOp | tir.ForOp | tir.WhileOp
    return [v for outer in ancestors(op) if isinstance(outer, kinds) for v in outer.operands]


def may_depend(values: Sequence[SSAValue], counters: Sequence[SSAValue]) -> bool:
    """Whether any of the values may differ between iterations that differ only in the counters."""
    pending, seen = list(values), set[SSAValue]()
    while pending:
        if (value := pending.pop()) in counters:
            return True
        if value in seen:
            continue
        seen.add(value)
        if isinstance(value, BlockArgument):
            loop = value.block.parent_op()
            pending += loop.operands if isinstance(loop, tir.ForOp) else ()
        elif isinstance(op := value.owner, tir.AllocOp):
            # What is read of a thread's own memory depends on what was put there, and when.
            for user in users_of(value) if scope_of(value) == "local" else ():
                if not isinstance(user, tir.ReadingOp):
                    pending += [*user.operands, *controls_of(user)]
        elif isinstance(op, Operation):
            pending += [operand for inner in op.walk() for operand in inner.operands]
    return False


def guarded(conditions: Sequence[Index], ops: Sequence[Operation]) -> list[Operation]:
    """A test and a branch that holds these detached ops."""
    test = tir.TestOp(conditions)
    branch = tir.IfOp(test.result, Block(ops))
    for op in (test, branch) if ops else ():
        stamp(op, ops[-1].location)
    return [test, branch]


def new_loop(
    name: str | None, end: Index, kind: tir.LoopKind = tir.LoopKind.SERIAL, axis: str | None = None
) -> tir.ForOp:
    loop = tir.ForOp(0, end, kind, Block(arg_types=[IndexType()]))
    loop.counter.name_hint, loop.thread = name, None if axis is None else StringAttr(axis)
    return loop


def detached(ops: Sequence[Operation]) -> list[Operation]:
    for op in (ops := list(ops)):
        op.detach()
    return ops
