"""The schedules in which several threads share one reduction: softmax, norms and long sums."""

import math
from collections.abc import Sequence

from stepwell.dialects import te
from stepwell.lowering.operators.stages import Tag
from stepwell.lowering.schedules.builder import Loop, Stage, estimate
from stepwell.lowering.schedules.gpu.tracing import Trace
from stepwell.lowering.schedules.kernel import tag_of
from stepwell.lowering.schedules.knobs import choose
from stepwell.targets.gpu import Gpu

_WIDTHS = (8, 16, 32, 64, 128, 256, 512, 1024)
_LEAST_BLOCK = 128
_BUSY_THREADS = 1024
"""So many keep a multiprocessor's loads in flight."""
_LEAST_SHARED_LENGTH = 33
_MOST_UNROLLED_TURNS = 16


def _length(reduction: te.ComputeOp) -> int:
    return math.prod(map(estimate, reduction.reduce_extents))


def is_worth_sharing(reduction: Trace, gpu: Gpu) -> bool:
    """Whether one thread for each result would be too few, or would read far apart."""
    stage = reduction.stage
    if _length(stage) < _LEAST_SHARED_LENGTH:
        return False
    few = math.prod(map(estimate, stage.shape)) < gpu.multiprocessors * _BUSY_THREADS // 8
    along_rows = reduction.distance(len(stage.extents) - 1) == 1
    return few or (along_rows and tag_of(stage) != Tag.WINDOW)


def _width(rows: int, length: int, gpu: Gpu) -> int:
    """The knob `width`: a warp for each row, or more while that leaves the device idle."""
    width = gpu.warp_size
    while width > _WIDTHS[0] and width >= 2 * length:
        width //= 2
    while width < _WIDTHS[-1] and 4 * width <= length:
        if rows * width >= gpu.multiprocessors * _BUSY_THREADS and length <= 16 * width:
            break
        width *= 2
    return choose("width", width, _WIDTHS)


def _spread(stage: Stage, loop: Loop, width: int) -> None:
    turns, thread = stage.split(loop, width)
    stage.bind(thread, "threadIdx.x")
    if turns.size > _MOST_UNROLLED_TURNS:
        turns = stage.split(turns, 4)[1]
    stage.unroll(turns)


def schedule_scalar(reduction: te.ComputeOp, schedule: te.ScheduleOp, gpu: Gpu) -> None:
    """It has no loop to be computed at, so it is a launch of its own."""
    stage = Stage(reduction, schedule)
    _spread(stage, stage.fuse(stage.reduced), _width(1, _length(reduction), gpu))


def schedule_rows(
    output: te.ComputeOp,
    reductions: Sequence[te.ComputeOp],
    schedule: te.ScheduleOp,
    gpu: Gpu,
    *,
    with_columns: bool,
) -> None:
    """Each row of the output needs one result of each reduction, which all its threads get.

    With `with_columns`, the output's last axis lies along the row; otherwise a row is one element.
    """
    stage = Stage(output, schedule)
    rows = stage.spatial[:-1] if with_columns else stage.spatial
    count = math.prod(loop.size for loop in rows)
    width = _width(count, _length(reductions[0]), gpu)
    if rows:
        block, row = stage.split(stage.fuse(rows), max(min(_LEAST_BLOCK // width, count), 1))
        stage.bind(block, "blockIdx.x")
        stage.bind(row, "threadIdx.y")
    if with_columns:
        columns = stage.spatial[-1]
        if not rows:
            row, columns = stage.split_into(columns, 1)
            stage.bind(row, "blockIdx.x")
        _spread(stage, columns, width)
    for op in reductions:
        reduction = Stage(op, schedule)
        reduction.compute_at(row)
        reduction.set_scope("local")
        _spread(reduction, reduction.fuse(reduction.reduced), width)
