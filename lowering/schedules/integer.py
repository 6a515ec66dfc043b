"""Schedules for products of integers.

A tile of accumulators is one block of outputs for a few rows, which are pixels or rows of a matrix.
Each step loads the block's weights once, and applies the target's dot-product instruction to each
row. The block's weights are reused across a band of rows, whose input stays in the L2 cache.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from xdsl.dialects import func

from stepwell.dialects import relay, te
from stepwell.dialects.relay.views import results_of
from stepwell.lowering.operators.integer import DOT, NARROW_DOT
from stepwell.lowering.operators.quantized import LIMITS
from stepwell.lowering.operators.stages import Tag
from stepwell.lowering.schedules.builder import Loop, Stage, estimate
from stepwell.lowering.schedules.dot_intrinsic import dot_intrinsic
from stepwell.lowering.schedules.generic import parallelize, work_of
from stepwell.lowering.schedules.kernel import inline_the_rest, tag_of
from stepwell.lowering.schedules.knobs import choose, choose_flag
from stepwell.lowering.schedules.products import band_length
from stepwell.lowering.schedules.registry import schedules
from stepwell.support.tiles import pieces_of
from stepwell.targets.dots import PORTABLE, Dot, block_lanes, dots_of, instruction_lanes
from stepwell.targets.target import CpuTarget

_LEAST_BANDS_PER_CORE = 3
_MOST_UNROLLED_STEPS = 4
_LEAST_PREFETCHED_WEIGHTS = 1 << 16
_STEP_OVERHEAD = Fraction(1, 5)
"""Loading a step's weights and looping, in the time that one row of it takes."""


def _stored_stages(kernel: func.FuncOp) -> list[te.ComputeOp]:
    returned = {value.owner for value in results_of(kernel.body.block)}
    computes = [op for op in kernel.body.block.ops if isinstance(op, te.ComputeOp)]
    return [op for op in computes if op in returned or op.is_reduction or op.tag is not None]


@schedules(LIMITS)
def _schedule_limits(kernel: func.FuncOp, schedule: te.ScheduleOp, target: CpuTarget) -> bool:
    for stage in inline_the_rest(kernel, schedule, _stored_stages(kernel)):
        if stage.tag == LIMITS:
            stage.make_innermost(*stage.spatial)
            stage.vectorize(stage.spatial[-1])
    return True


@schedules(DOT)
@schedules(NARROW_DOT)
def _schedule_dot(kernel: func.FuncOp, schedule: te.ScheduleOp, target: CpuTarget) -> bool:
    stored = _stored_stages(kernel)
    if len(stored) < 2 or tag_of(stored[-2]) not in (DOT, NARROW_DOT):
        return False
    *before, sums, result = stored
    is_conv = len(sums.reduce_extents) > 2  # it has taps, beside its steps and their group
    flat = is_conv and len(sums.shape) == 4 and sums.shape[:2] == result.shape[:2]
    if [tag_of(op) for op in before] not in ([], [Tag.STAGING]) or result.is_reduction:
        return False
    if sums.shape != result.shape and not (flat and sums.shape[-1] == result.shape[-1]):
        return False
    *staging, anchor, output = inline_the_rest(kernel, schedule, stored)
    if is_conv:
        batch, blocks, *rows, _ = output.spatial
        images, row = [batch], anchor.spatial[-2]
        rows = [output.fuse(rows)] if flat else rows
    else:
        *images, last, blocks, _ = output.spatial
        rows, row = [last], anchor.spatial[-3]
    dot = _dot_for(anchor, target)
    _tile_output(output, anchor, staging, (images, blocks, rows), dot, target)
    _accumulate(anchor, row, dot, schedule, target)
    return True


def _types(anchor: Stage) -> list[relay.TensorType]:
    """Of the input and the weights."""
    return [relay.tensor_type(read.tensor) for read in anchor.op.reads]


def _dot_for(anchor: Stage, target: CpuTarget) -> Dot:
    """The operands may have been packed for another target, which leaves plain arithmetic."""
    wanted = (*(type_.dtype.name for type_ in _types(anchor)), anchor.reduced[-1].extent)
    for dot in dots_of(target) if anchor.spatial[-1].extent == block_lanes(target) else ():
        if (dot.data, dot.weight, dot.group) == wanted:
            if anchor.tag == NARROW_DOT or not dot.is_narrow:
                return dot
    return PORTABLE


def _tile_rows(rows: int, dot: Dot, target: CpuTarget) -> int:
    """The height that covers `rows` soonest, tails included."""
    vectors = block_lanes(target) // instruction_lanes(target)
    # Beside the weights: the input, a product, and for pmaddubsw the ones that widen it.
    most = (target.vector_registers - vectors - 3) // vectors
    # An instruction that also accumulates takes long enough to need many independent sums.
    least = math.ceil((6 if dot.instruction in ("pmaddubsw", "pmaddwd") else 10) / vectors)
    ranked = sorted(
        range(1, min(most, max(rows, 1)) + 1),
        key=lambda tile: sum(
            count * (max(height, least) + _STEP_OVERHEAD) for count, height in pieces_of(rows, tile)
        ),
    )
    return choose("rows", ranked[0], ranked[:6])


def _tile_output(
    output: Stage,
    anchor: Stage,
    staging: Sequence[Stage],
    loops: tuple[Sequence[Loop], Loop, Sequence[Loop]],
    dot: Dot,
    target: CpuTarget,
) -> None:
    images, blocks, (*lines, line) = loops
    line_step, tile = output.split(line, _tile_rows(line.size, dot, target))
    rows, *within_row = [*lines, line_step]
    count = max(math.prod(loop.batch_size for loop in images), 1)
    band, band_rows = output.split(rows, band_length(rows.size, count, anchor, target))
    inner, lanes = [band_rows, *within_row], output.spatial[-1]
    output.make_innermost(*images, band, blocks, *inner, tile, lanes)
    output.unroll(tile)
    output.vectorize(lanes)

    site = None
    if choose_flag("whole_bands", count * band.batch_size >= _LEAST_BANDS_PER_CORE * target.cores):
        (site,) = parallelize(output, [output.fuse([*images, band])], work_of(anchor), target)
    else:
        outer = [*images, band, blocks]
        if not isinstance(band.extent, int):  # there may be only one
            outer = [output.fuse(outer)]
        inner = parallelize(output, [*outer, *inner], work_of(anchor), target)
    anchor.compute_at(inner[-1])
    for stage in staging:
        _schedule_staging(stage, site, target)


def _schedule_staging(stage: Stage, site: Loop | None, target: CpuTarget) -> None:
    *outer, pixels, lanes = stage.spatial
    if lanes.size < target.lanes(4):  # an image's few channels come from planes of their own
        step, pixels = stage.split(pixels, target.lanes(4))
        stage.make_innermost(step, lanes, pixels)
        stage.unroll(lanes)
        stage.vectorize(pixels)
    else:
        stage.vectorize(lanes)
    if site is None:
        parallelize(stage, outer, work_of(stage) // lanes.size, target)
    else:
        stage.compute_at(site)


def _accumulate(
    anchor: Stage, row: Loop, dot: Dot, schedule: te.ScheduleOp, target: CpuTarget
) -> None:
    (*_, steps, group), lanes = anchor.reduced, anchor.spatial[-1]
    # The steps within one block of inputs read adjacent bytes.
    adjacent = estimate(_types(anchor)[0].shape[-1]) // max(group.size, 1)
    if steps.size > adjacent > 1:
        blocks, steps = anchor.split(steps, adjacent)
        if choose_flag("prefetch", estimate(_types(anchor)[1].size) >= _LEAST_PREFETCHED_WEIGHTS):
            depth = math.prod(loop.size for loop in anchor.reduced[:-1])  # to the next outputs'
            anchor.prefetch(anchor.op.reads[1].tensor, blocks, depth // adjacent)
    if not target.spills_when_unrolled:
        if steps.size > _MOST_UNROLLED_STEPS and steps.size % _MOST_UNROLLED_STEPS == 0:
            _, steps = anchor.split(steps, _MOST_UNROLLED_STEPS)
        if steps.size <= _MOST_UNROLLED_STEPS:
            anchor.unroll(steps)
    anchor.unroll(row)
    if dot.instruction is None:
        anchor.make_innermost(group, row, lanes)
        anchor.vectorize(lanes)
    else:
        anchor.make_innermost(row, lanes, group)
        intrinsic = dot_intrinsic(dot, lanes.size, instruction_lanes(target))
        tensorize = te.TensorizeOp.create(operands=[lanes.handle, intrinsic.result])
        intrinsic.location = tensorize.location = anchor.op.location
        schedule.body.block.add_ops([intrinsic, tensorize])
