"""Give each launch one nest of bound loops, whose body is what one thread does.

Before this, a stage inside a block may bind the threads' axes again, to share out its own work.
"""

import itertools
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith, func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import tir
from stepwell.dialects.locations import describe, stamp
from stepwell.dialects.module import ancestors, functions
from stepwell.dialects.tir.gpu import (
    GPU_KERNEL,
    Grid,
    gpu_loops_in,
    is_gpu_loop,
    outermost_gpu_loops,
)
from stepwell.passes.gpu.statements import (
    detached,
    guarded,
    may_depend,
    new_loop,
    scope_of,
    statements_of,
    walk,
)
from stepwell.support.errors import ScheduleError
from stepwell.support.index import Index, variable, variables_of

_HOST_OPS = (
    *(tir.AllocOp, tir.ParamOp, tir.ViewOp, tir.IndexOp, tir.TestOp, arith.ConstantOp),
    *(tir.CallOp, tir.LaunchGridOp, tir.CheckOp, tir.SizeOp, func.CallOp, func.ReturnOp),
)
"""What the host can do without reading the device's memory."""
_NAMES = {axis: axis[0] + axis[-1] for axis in tir.GPU_AXES}


def _bound(axis: str, size: Index) -> tir.ForOp:
    return new_loop(_NAMES[axis], size, axis=axis)


def _launch_lone_statements(block: Block) -> None:
    """A statement with no loop, such as a scalar's, is one thread's. Any other must be bound."""
    for statement in statements_of(block):
        own = [op for op in statement if not isinstance(op, _HOST_OPS)]
        if not own or (len(own) == 1 and is_gpu_loop(own[0])):
            continue
        loops = [op for op in walk(own) if isinstance(op, tir.ForOp | tir.WhileOp)]
        steers = len(own) == 1 and isinstance(own[0], tir.ForOp | tir.IfOp) and not own[0].results
        if steers and any(is_gpu_loop(op) or isinstance(op, func.CallOp) for op in walk(own)):
            for region in own[0].regions:
                _launch_lone_statements(region.block)
        elif loops:
            written = [op.accessed.name_hint for op in walk(own) if isinstance(op, tir.WritingOp)]
            what = f"%{written[-1]} is computed" if written and written[-1] else "this would run"
            raise ScheduleError(
                f"{describe(loops[0])}: {what} on the host, which cannot reach a GPU's memory; "
                "bind a loop of the stage to blockIdx or threadIdx"
            )
        else:
            block.insert_op_before(launch := _bound("blockIdx.x", 1), statement[0])
            launch.body.block.add_ops(detached(statement))
            stamp(launch, statement[-1].location)


def _sizes(root: tir.ForOp) -> dict[str, Index]:
    sizes: dict[str, Index] = {}
    for loop in gpu_loops_in(root):
        (begin, size), axis = loop.indices, loop.axis or ""
        where = f"{describe(loop)}: a loop bound to {axis}"
        if begin != 0 or any(root.is_ancestor(value.owner) for value in loop.variables):
            raise ScheduleError(
                f"{where} must start at 0, and have one length throughout its launch"
            )
        known = sizes.setdefault(axis, size)
        if axis in tir.THREAD_AXES and isinstance(size, int) and isinstance(known, int):
            sizes[axis] = max(known, size)
        elif axis in tir.THREAD_AXES:
            raise ScheduleError(f"{where} must have a constant length, not {size}")
        elif size != known:
            raise ScheduleError(f"{where} runs {size} times, and another in its launch {known}")
    return {axis: sizes[axis] for axis in tir.GPU_AXES if axis in sizes}


def _check_allocations(root: tir.ForOp) -> None:
    for op in root.walk():
        if isinstance(op, tir.AllocOp) and (symbols := op.result.type.symbols):
            raise ScheduleError(
                f"{describe(op)}: %{op.result.name_hint or 'buffer'} is {scope_of(op.result)} "
                f"memory, so its size cannot depend on {min(symbols)}; compute it at an inner loop"
            )


def _unify(root: tir.ForOp) -> Grid:
    if (grid := Grid.at(root)) is not None:
        _sizes(root)
        return grid
    loops = gpu_loops_in(root)
    grid = Grid({axis: _bound(axis, size) for axis, size in _sizes(root).items()})
    nest = list(grid.loops.values())
    for outer, inner in itertools.pairwise(nest):
        outer.body.block.add_op(inner)
    stamp(grid.root, root.location)
    Rewriter.insert_op(grid.root, InsertPoint.before(root))
    grid.body.add_ops(detached([root]))
    for loop in loops:
        one, size = grid.loops[loop.axis or ""], loop.indices[1]
        _rename_counter(loop, one)
        ops = detached(list(loop.body.block.ops))
        fewer = size != one.indices[1]
        Rewriter.replace_op(
            loop, guarded([size - 1 - variable(one.counter)], ops) if fewer else ops, []
        )
    return grid


def _rename_counter(old: tir.ForOp, new: tir.ForOp) -> None:
    users = {use.operation for use in old.counter.uses}
    old.counter.replace_all_uses_with(new.counter)
    for user in users:
        if isinstance(user, tir.IndexedOp):
            user.set_indices(user.indices)  # two of its variables may now be one


def _is_repeated(store: tir.WritingOp, counter: SSAValue) -> bool:
    """Whether other threads on this axis may store too, but only where the first one does."""
    steering = [store.accessed, *store.variables]
    for outer in ancestors(store):
        test = outer.condition.owner if isinstance(outer, tir.IfOp) else None
        if isinstance(test, tir.TestOp) and outer.regions[0].is_ancestor(store):
            if -variable(counter) in test.indices:
                return False
            others = (c for c in test.indices if not isinstance(c + variable(counter), int))
            steering += [key for key in variables_of(*others) if isinstance(key, SSAValue)]
        else:
            steering += outer.operands
    return not may_depend(steering, [counter])


def _repeating_counters(store: tir.WritingOp, grid: Grid) -> list[SSAValue]:
    axes = {"local": (), "shared": tir.THREAD_AXES, "global": tir.GPU_AXES}
    return [
        loop.counter
        for axis, loop in grid.loops.items()
        if axis in axes[scope_of(store.accessed)]
        and grid.size(axis) != 1
        and _is_repeated(store, loop.counter)
    ]


def _leave_repeats_to_one_thread(grid: Grid) -> None:
    """Where threads would all write one element that others can see, only the first does."""
    for store in [op for op in grid.body.walk() if isinstance(op, tir.WritingOp)]:
        if idle := _repeating_counters(store, grid):
            block = store.parent
            assert block is not None
            statement = next(run for run in statements_of(block) if store in run)
            is_whole = all(_may_be_skipped(op, idle, grid) for op in walk(statement))
            ops = statement if is_whole else [store]
            after = ops[-1].next_op
            where = InsertPoint.before(after) if after else InsertPoint.at_end(block)
            firsts = [-variable(counter) for counter in idle]
            Rewriter.insert_op(guarded(firsts, detached(ops)), where)


def _may_be_skipped(op: Operation, idle: list[SSAValue], grid: Grid) -> bool:
    if isinstance(op, tir.WritingOp):
        return set(idle) <= set(_repeating_counters(op, grid))
    return not isinstance(op, tir.BarrierOp | tir.AllreduceOp | tir.ShuffleOp | tir.AllocOp)


@dataclass(frozen=True)
class UnifyThreadsPass(ModulePass):
    """Merge the loops of a launch that are bound to one axis, and guard the shorter ones."""

    name = "gpu-unify-threads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            for loop in function.walk():
                if isinstance(loop, tir.ForOp) and loop.kind is tir.LoopKind.PARALLEL:
                    raise ScheduleError(
                        f"{describe(loop)}: a GPU has no parallel loop; bind it to blockIdx instead"
                    )
            if GPU_KERNEL not in function.attributes:
                _launch_lone_statements(function.body.block)
            for root in list(outermost_gpu_loops(function)):
                _check_allocations(root)
                _leave_repeats_to_one_thread(_unify(root))
