"""The schedule of a matrix product: tiles in shared memory, and each thread's sums in registers."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from stepwell.dialects import te
from stepwell.lowering.schedules.builder import Loop, Stage
from stepwell.lowering.schedules.gpu.contractions import Digit, Digits
from stepwell.lowering.schedules.gpu.padded_products import PaddedProduct
from stepwell.lowering.schedules.gpu.tracing import Trace
from stepwell.lowering.schedules.knobs import choose
from stepwell.support.index import Index, ravel, variable
from stepwell.targets.gpu import Gpu
from stepwell.targets.gpu_tiles import (
    QUAD,
    Product,
    Tiling,
    best_tiling,
    part_choices,
    step_choices,
    tile_choices,
)


def choose_tiling(product: Product, gpu: Gpu) -> Tiling:
    """The knobs `block`, `step` and `parts`."""
    best = best_tiling(product, gpu)
    return Tiling(
        choose("block", best.tile, tile_choices(product)),
        choose("step", best.step, step_choices(product)),
        choose("parts", best.parts, part_choices(product)),
    )


class MatrixView(NamedTuple):
    """A stage's axes, grouped as the matrices, rows and columns of the product that it reads."""

    digits: list[Digit]
    groups: list[list[Digit]]

    @classmethod
    def of(cls, stage: te.ComputeOp, position: Sequence[Index]) -> "MatrixView | None":
        """None unless `position` counts through each group in order, and they share no axis."""
        position = list(map(stage.axis_facts().simplify, position))
        digits = Digits(stage, position)
        groups = [digits.used_by([index]) for index in position]
        for index, group in zip(position, groups, strict=True):
            counted = ravel(list(map(variable, group)), [digit.extent for digit in group])
            if digits.rewritten(index) != counted:
                return None
        each_once = sum(map(len, groups)) == len(digits.all) == len({d for g in groups for d in g})
        return cls(digits.all, groups) if each_once and all(groups[1:]) else None


def _matrix_loops(stage: Stage, view: MatrixView) -> list[Loop | None]:
    loops: dict[Digit, Loop] = {}
    for axis, loop in enumerate(stage.spatial):
        own = [digit for digit in view.digits if digit.axis == axis]
        loops.update(zip(own, stage.split(loop, own[0].scale) if own[1:] else [loop], strict=False))
    stage.make_innermost(*(loops[digit] for group in view.groups for digit in group))
    return [stage.fuse([loops[d] for d in group]) if group else None for group in view.groups]


def _divide(
    stage: Stage, loop: Loop, block: int, thread: int
) -> tuple[Loop, list[Loop], Loop, Loop]:
    """Blocks, virtual threads, threads and a quad. Neighbours then read neighbouring quads."""
    quads, quad = stage.split(loop, QUAD)
    blocks, threads = stage.split(quads, block // QUAD)
    if thread == QUAD:
        return blocks, [], threads, quad
    virtual, threads = stage.split(threads, block // thread)
    return blocks, [virtual], threads, quad


def _fill_together(tile: Stage, trace: Trace, threads: int) -> None:
    """Neighbouring threads copy what is closest in memory, a quad at a time if they can."""
    loops = {axis: tile.spatial[axis] for axis in (1, 2)}
    quad, steps = None, {1: 1, 2: 1}
    if (along := next((axis for axis in loops if trace.reads_quads(axis)), None)) is not None:
        loops[along], quad = tile.split(loops[along], QUAD)
        steps[along] = QUAD
    order = [loops[axis] for axis in sorted(loops, key=lambda a: -trace.distance(a, steps[a]))]
    tile.make_innermost(*order, *[quad] if quad else [])
    turns, thread = tile.split(tile.fuse(order), threads)
    tile.unroll(turns)
    tile.bind(thread, "threadIdx.x")
    if quad:
        tile.vectorize(quad)
    tile.set_scope("shared")
    tile.storage_align(1, 2 * QUAD, QUAD)  # so that a column is spread over the banks
    tile.double_buffer()


def schedule_product(
    padded: PaddedProduct,
    tiling: Tiling,
    host: te.ComputeOp,
    view: MatrixView,
    schedule: te.ScheduleOp,
    stored: Container[object],
) -> None:
    """`host` is the stage that takes the sums from the registers."""
    output, tile = Stage(host, schedule), tiling.tile
    batch, rows, columns = _matrix_loops(output, view)
    assert rows is not None and columns is not None
    ys, xs = (
        _divide(output, rows, tile.rows, tile.thread_rows),
        _divide(output, columns, tile.columns, tile.thread_columns),
    )
    blocks, virtual = [*filter(None, [batch]), ys[0], xs[0]], ys[1] + xs[1]
    output.make_innermost(*blocks, *virtual, ys[2], xs[2], ys[3], xs[3])
    output.bind(output.fuse(blocks), "blockIdx.x")
    for loop in virtual:
        output.bind(loop, "vthread")
    output.bind(thread := output.fuse([ys[2], xs[2]]), "threadIdx.x")
    output.unroll(ys[3])
    output.vectorize(xs[3])

    sums = Stage(padded.sums, schedule)
    sums.compute_at(thread)
    steps, step = sums.split(sums.reduced[0], tiling.step)
    sums.make_innermost(steps, step, *sums.spatial[1:])
    sums.unroll(step, sums.spatial[1])
    sums.vectorize(sums.spatial[2])
    for op in padded.tiles:
        (shared := Stage(op, schedule)).compute_at(steps)
        _fill_together(shared, Trace(op, stored), tile.threads)
    for op in padded.fragments:
        (fragment := Stage(op, schedule)).compute_at(step)
        fragment.vectorize(fragment.spatial[2])
