"""Which loops of a kernel are unrolled.

A register has no address, so a thread's array stays in registers only if every index into it
becomes a constant. Schedules count on loops being unrolled to that end, unasked.

Other loops are left to the compiler, except those with a barrier. Were one unrolled, its arithmetic
could sink to a guarded store, and every tile that it loads would have to be kept until then.
"""

from collections.abc import Iterator

from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.tir.gpu import is_gpu_loop
from stepwell.dialects.tir.memory import root_of
from stepwell.lowering.gpu.analysis import is_private
from stepwell.lowering.llvm.ranges import IndexRanges
from stepwell.support.index import Index, variables_of

_REGISTER_BYTES = 255 * 4
_MOST_OPS = 16384
"""In a loop that is unrolled though its schedule did not ask."""
_MOST_GUARDED = 256
"""Iterations, of a loop whose length varies."""


def _most_iterations(loop: tir.ForOp, ranges: IndexRanges) -> int | None:
    if isinstance(length := loop.indices[1] - loop.indices[0], int):
        return max(length, 0)
    low, end = ranges.of_loop(loop)
    return end - low if end - low <= _MOST_GUARDED else None


def _loops_behind(index: Index) -> Iterator[tir.ForOp | None]:
    """Those whose counters it uses, with None for any other variable."""
    for variable in variables_of(index):
        if not isinstance(variable, SSAValue):
            continue
        if isinstance(owner := variable.owner, tir.IndexOp):
            yield from _loops_behind(owner.indices[0])
        else:
            loop = owner.parent_op() if isinstance(owner, Block) else None
            yield loop if isinstance(loop, tir.ForOp) and not is_gpu_loop(loop) else None


def _indexing_registers(kernel: func.FuncOp, ranges: IndexRanges) -> set[tir.ForOp | None]:
    """The loops that index an array which would be in registers if they were all unrolled."""
    loops: dict[SSAValue, set[tir.ForOp | None]] = {}
    for op in kernel.walk():
        if isinstance(op, tir.AccessOp) and is_private(op.accessed):
            root, start = root_of(op.accessed)
            for index in (start, *op.indices):
                loops.setdefault(root, set()).update(_loops_behind(index))
    return {
        loop
        for array, indexing in loops.items()
        if not (type_ := tir.buffer_type(array)).symbols
        and type_.static_bytes <= _REGISTER_BYTES
        and all(loop and _most_iterations(loop, ranges) is not None for loop in indexing)
        for loop in indexing
    }


def varies_in_length(loop: tir.ForOp) -> bool:
    """To be unrolled, it runs over all that its counter could be, and tests each value."""
    return not isinstance(loop.indices[1] - loop.indices[0], int)


def unrolled_loops(kernel: func.FuncOp, ranges: IndexRanges) -> set[tir.ForOp]:
    wanted, unrolled = _indexing_registers(kernel, ranges), set()

    def choose_in(op: Operation) -> int:
        """Returns how many ops it becomes."""
        blocks = [block for region in op.regions for block in region.blocks]
        size = 1 + sum(choose_in(inner) for block in blocks for inner in block.ops)
        if not isinstance(op, tir.ForOp) or (count := _most_iterations(op, ranges)) is None:
            return size
        if op.kind is tir.LoopKind.UNROLL or (op in wanted and count * size <= _MOST_OPS):
            unrolled.add(op)
            return count * size
        return size

    choose_in(kernel)
    return unrolled
