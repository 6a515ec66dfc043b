"""What every kind of device code needs to know of a kernel."""

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.tir.gpu import Grid
from stepwell.dialects.tir.memory import root_of, users_of
from stepwell.lowering.llvm.ranges import IndexRanges, Range
from stepwell.targets.gpu import LONGEST_AXES


class GridRanges(IndexRanges):
    """They hold for any arguments. No launch is longer than the hardware allows."""

    def __init__(self) -> None:
        super().__init__(ModuleOp([]))

    def of_loop(self, loop: tir.ForOp) -> Range:
        low, end = super().of_loop(loop)
        return Range(low, min(end, LONGEST_AXES.get(loop.axis or "", end)))


def is_private(buffer: SSAValue) -> bool:
    """Whether it is one thread's."""
    root = root_of(buffer)[0].owner
    return isinstance(root, tir.AllocOp) and root.scope == StringAttr("stack")


def is_written(buffer: SSAValue) -> bool:
    """Through any view of the same memory."""
    root = root_of(buffer)[0]
    return any(
        root_of(user.operands[1])[0] is root
        if isinstance(user, tir.CopyOp)
        else not isinstance(user, tir.ReadingOp | tir.PrefetchOp | tir.ViewOp)
        for user in users_of(root)
    )


def has_barrier(op: Operation) -> bool:
    return any(isinstance(inner, tir.BarrierOp) for inner in op.walk())


def unshared_arguments(kernel: func.FuncOp) -> set[SSAValue]:
    """The buffers that are `noalias`, or `__restrict__`.

    A compiler moves accesses to those over a barrier, which must order what threads write.
    """
    waits = has_barrier(kernel)
    buffers = (argument for argument in kernel.args if isinstance(argument.type, tir.BufferType))
    return {buffer for buffer in buffers if not (waits and is_written(buffer))}


def _is_uniform(value: SSAValue, grid: Grid) -> bool:
    """Whether it is surely the same in all the threads of a block that are in step."""
    if isinstance(op := value.owner, Block):
        return value not in grid.thread_counters.values()
    return isinstance(op, tir.IndexOp | tir.TestOp) and _has_uniform_operands(op, grid)


def _has_uniform_operands(op: Operation, grid: Grid) -> bool:
    return all(_is_uniform(operand, grid) for operand in op.operands)


def is_reached_together(op: Operation, grid: Grid) -> bool:
    """Whether every thread of a block surely gets here as often as the others."""
    parent = op.parent_op()
    if op.parent is grid.body or parent is None:
        return True
    steered = isinstance(parent, tir.ForOp | tir.IfOp) and _has_uniform_operands(parent, grid)
    return steered and is_reached_together(parent, grid)
