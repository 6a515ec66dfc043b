"""A schedule for any stage: vectors along the last axis, threads along the first."""

import math
from collections.abc import Sequence

from stepwell.dialects import relay
from stepwell.lowering.operators.stages import Tag
from stepwell.lowering.schedules.builder import Loop, Stage
from stepwell.lowering.schedules.knobs import choose
from stepwell.targets.target import CpuTarget

_LEAST_PARALLEL_WORK = 1 << 15
"""Fewer element operations than this take about as long as handing them to other threads."""
_TASKS_PER_CORE = 8
_MOST_UNROLLED_TAPS = 9
_LONGEST_UNROLLED_ROW = 7


def work_of(stage: Stage) -> int:
    return math.prod(loop.size for loop in stage.spatial + stage.reduced)


def task_count(loops: Sequence[Loop]) -> int:
    """The iterations of these outermost loops, of which the first may be a batch."""
    return loops[0].batch_size * math.prod(loop.size for loop in loops[1:])


def parallelize(stage: Stage, loops: Sequence[Loop], work: int, target: CpuTarget) -> list[Loop]:
    """Share just enough of these adjacent loops among threads. Returns the loops that result."""
    if work < _LEAST_PARALLEL_WORK or math.prod(loop.size for loop in loops) < 2:
        return list(loops)
    count = 1
    while count < len(loops) and task_count(loops[:count]) < _TASKS_PER_CORE * target.cores:
        count += 1
    stage.parallel(tasks := stage.fuse(loops[:count]))
    return [tasks, *loops[count:]]


def _long_axes(stage: Stage) -> list[int]:
    return [axis for axis, loop in enumerate(stage.spatial) if loop.extent != 1]


def _cut(stage: Stage, loop: Loop, length: int) -> tuple[list[Loop], Loop]:
    """A loop of at most `length` iterations, and the one outside it if there must be one."""
    if isinstance(loop.extent, int) and loop.extent <= length:
        return [], loop
    outer, inner = stage.split(loop, length)
    return [outer], inner


def _lanes(stage: Stage, target: CpuTarget) -> int:
    # Narrow types mostly come from float32 or go to it, so they get no more lanes than it has.
    return target.lanes(max(relay.tensor_type(stage.op.results[0]).dtype.itemsize, 4))


def schedule_alone(stage: Stage, target: CpuTarget, *, threaded: bool = True) -> None:
    """For a stage that stores its own result."""
    if not (axes := _long_axes(stage)):
        return
    *outer, last = (stage.spatial[axis] for axis in axes)
    steps, vector = _cut(stage, last, _lanes(stage, target))
    stage.make_innermost(*outer, *steps, *stage.reduced, vector)
    stage.vectorize(vector)
    if threaded:
        parallelize(stage, outer + steps, work_of(stage), target)


def schedule_tiled(output: Stage, anchor: Stage, target: CpuTarget) -> None:
    """For a reduction and the stage that finishes it: a few vectors are accumulated at a time."""
    if not (axes := _long_axes(output)):
        return
    lengths = [_lanes(output, target)]
    if len(axes) > 1:
        height = output.spatial[axes[-3]].size if anchor.tag == Tag.WINDOW and axes[2:] else 1
        rows, columns = window_tile(height, output.spatial[axes[-2]].size, target)
        lengths = [rows] * (rows > 1) + [columns, *lengths]
    tiled, outer = axes[-len(lengths) :], [output.spatial[axis] for axis in axes[: -len(lengths)]]
    tile = []
    for axis, length in zip(tiled, lengths, strict=True):
        steps, inner = _cut(output, output.spatial[axis], length)
        outer += steps
        tile.append(inner)
    output.make_innermost(*outer, *tile)
    if outer:
        anchor.compute_at(parallelize(output, outer, work_of(anchor), target)[-1])
    output.unroll(*tile[:-1])
    output.vectorize(tile[-1])
    accumulate_windows(anchor, [anchor.spatial[axis] for axis in tiled])


def accumulate_windows(anchor: Stage, accumulators: Sequence[Loop]) -> None:
    """Keep these loops of a reduction in registers; the last is a vector."""
    anchor.make_innermost(*anchor.reduced, *accumulators)
    anchor.unroll(*accumulators[:-1])
    anchor.vectorize(accumulators[-1])
    if anchor.tag == Tag.WINDOW:
        # Neighbouring windows share loads, and their padding tests fold, once taps are unrolled.
        taps = math.prod(loop.size for loop in anchor.reduced)
        row = anchor.reduced[-1].size
        able = {"all": anchor.reduced} if taps <= _MOST_UNROLLED_TAPS else {}
        able |= {"row": anchor.reduced[-1:]} if row <= _LONGEST_UNROLLED_ROW else {}
        able |= {"none": []}
        # In an image of symbolic size the tests stay, and each copy of one slows the compiler.
        fixed = all(isinstance(loop.extent, int) for loop in anchor.spatial[1:])
        anchor.unroll(*able[choose("unroll_taps", next(iter(able)) if fixed else "none", able)])


def window_tile(height: int, width: int, target: CpuTarget) -> tuple[int, int]:
    """The knob `pixels`: how many rows and columns of sums are kept in registers.

    By default enough to hide their latency, leaving most registers for the operands.
    """
    most = target.vector_registers // 4
    default = min(range(most, most // 2, -1), key=lambda length: -width % length)

    def options() -> list[tuple[int, int]]:
        lengths = [n for n in range(2, min(width, 4 * most - 2) + 1) if -width % n <= width // 8]
        heights = range(1, min(height, 3) + 1)
        return [(h, w) for h in heights for w in lengths if h * w <= 4 * most - 2]

    return choose("pixels", (1, default), options)
