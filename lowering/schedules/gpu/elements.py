"""The schedule that gives each thread one element of a stage, or one quad."""

import math

from stepwell.dialects import te
from stepwell.lowering.schedules.builder import Stage
from stepwell.lowering.schedules.gpu.tracing import Trace
from stepwell.lowering.schedules.knobs import choose, choose_flag
from stepwell.targets.gpu import Gpu
from stepwell.targets.gpu_tiles import QUAD

_THREADS = (64, 128, 256, 512)
_MOST_UNROLLED_TERMS = 32


def _threads(count: int, gpu: Gpu) -> int:
    """The knob `threads`. By default, blocks are small until every multiprocessor has two."""
    plenty = [n for n in _THREADS[:3] if count >= 2 * n * gpu.multiprocessors]
    return choose("threads", max(plenty, default=_THREADS[0]), _THREADS)


def schedule_elements(
    output: Trace, reduction: Trace | None, schedule: te.ScheduleOp, gpu: Gpu
) -> None:
    """Its element of a `reduction`, such as a pool, is done in each thread's registers."""
    stage, last = Stage(output.stage, schedule), len(output.stage.shape) - 1
    if last < 0:
        return
    *loops, inner = stage.spatial
    able, worthwhile = output.branches_alike(last), output.reads_quads(last)
    if reduction is not None:
        axis = len(reduction.stage.shape) - 1
        able = able and output.takes_quads_of(reduction.stage) and reduction.branches_alike(axis)
        worthwhile = able and reduction.reads_quads(axis)
    if quads := able and choose_flag("quads", worthwhile):
        inner, quad = stage.split(inner, QUAD)
        stage.vectorize(quad)
    count = math.prod(loop.size for loop in (*loops, inner))
    block, thread = stage.split(stage.fuse([*loops, inner]), _threads(count, gpu))
    stage.bind(block, "blockIdx.x")
    stage.bind(thread, "threadIdx.x")
    if reduction is None:
        return
    sums = Stage(reduction.stage, schedule)
    sums.compute_at(thread)
    if quads:
        sums.make_innermost(sums.spatial[-1])
        sums.vectorize(sums.spatial[-1])
    # Unrolled, the loads of the terms are in flight together.
    terms = 1
    for loop in reversed(sums.reduced):
        if (terms := terms * loop.size) > _MOST_UNROLLED_TERMS:
            if loop is sums.reduced[-1]:
                sums.unroll(sums.split(loop, 2 * QUAD)[1])
            break
        sums.unroll(loop)
