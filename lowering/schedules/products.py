"""The schedule for packed convolutions.

There are three levels. A register tile accumulates a few pixels of a few vectors of outputs. The
weights of one tile are reused across a band of pixels. The band's input is sized to stay in the L2
cache while all the weights pass over it.
"""

import math

from stepwell.dialects import relay, te
from stepwell.lowering.schedules.builder import Loop, Stage, estimate
from stepwell.lowering.schedules.generic import parallelize, schedule_alone, work_of
from stepwell.lowering.schedules.kernel import BAND_COUNTS, choose_tile
from stepwell.lowering.schedules.knobs import choose, choose_flag
from stepwell.targets.register_tile import RegisterTile
from stepwell.targets.target import CpuTarget

_L2_SHARE_OF_BAND = 1 / 4
_BANDS_PER_CORE = 4
_MOST_UNROLLED_CHANNELS = 4
_MOST_UNROLLED_BLOCK, _MOST_UNROLLED_ACCUMULATORS = 8, 12
"""Unrolling a larger tile tempts LLVM to load ahead, and then to spill."""
_LEAST_PREFETCHED_BYTES = 1 << 16
_NEAR_STEPS = 8


def _bytes(read: te.ReadOp) -> int:
    type_ = relay.tensor_type(read.tensor)
    batch = first if isinstance(first := type_.shape[0], int) else 1
    return batch * math.prod(map(estimate, type_.shape[1:])) * type_.dtype.itemsize


def band_length(rows: int, images: int, anchor: Stage, target: CpuTarget) -> int:
    """How many of an image's `rows` to finish, for all outputs, before moving on."""
    data_bytes, weight_bytes = map(_bytes, anchor.op.reads)
    bands = math.ceil(data_bytes / images / (target.l2_bytes * _L2_SHARE_OF_BAND))
    if weight_bytes <= target.l2_bytes * _L2_SHARE_OF_BAND:
        # Weights this small stay in cache too, so more bands cost nothing and feed more threads.
        bands = max(bands, math.ceil(_BANDS_PER_CORE * target.cores / images))
    return max(math.ceil(rows / choose("bands", max(bands, 1), BAND_COUNTS)), 1)


def keep_in_registers(anchor: Stage, *accumulators: Loop) -> None:
    anchor.make_innermost(*accumulators, anchor.spatial[-1])
    anchor.unroll(*accumulators)
    anchor.vectorize(anchor.spatial[-1])


def stream_weights(
    anchor: Stage, block: int, registers: RegisterTile, vectors_ahead: int, target: CpuTarget
) -> None:
    """Take input channels a block at a time, and fetch the weights that will be needed next."""
    step, within = anchor.split(anchor.reduced[-1], block)
    small = block <= _MOST_UNROLLED_BLOCK and math.prod(registers) <= _MOST_UNROLLED_ACCUMULATORS
    if choose_flag("unroll", small and not target.spills_when_unrolled):
        anchor.unroll(within)  # each load then has one stride, which the hardware can follow
    weights, depth = anchor.op.reads[1], math.prod(loop.size for loop in anchor.reduced)
    steps = {"off": 0, "near": _NEAR_STEPS, "next": vectors_ahead * depth // block}
    large = _bytes(weights) >= _LEAST_PREFETCHED_BYTES
    if ahead := steps[choose("prefetch", "next" if large else "off", steps)]:
        anchor.prefetch(weights.tensor, step, ahead)


def accumulate_convolution(anchor: Stage, registers: RegisterTile, target: CpuTarget) -> None:
    channels = anchor.reduced[-1]
    block = estimate(relay.tensor_type(anchor.op.reads[0].tensor).shape[-1])
    if channels.size > block > 1:
        stream_weights(anchor, block, registers, registers.vectors, target)
    elif channels.size <= _MOST_UNROLLED_CHANNELS and not target.spills_when_unrolled:
        anchor.unroll(channels)
    keep_in_registers(anchor, anchor.spatial[-2], anchor.spatial[1])


def schedule_conv(output: Stage, anchor: Stage, staging: Stage | None, target: CpuTarget) -> None:
    batch, blocks, *pixels, _ = output.spatial
    if len(anchor.spatial) < len(output.spatial):
        pixels = [output.fuse(pixels)]
    *lines, line = pixels
    tile = choose_tile(line.size, blocks.size, target)
    block_step, tile_blocks = output.split(blocks, tile.vectors)
    line_step, tile_pixels = output.split(line, tile.rows)
    rows, *within_row = [*lines, line_step]
    images = max(batch.batch_size, 1)
    band, band_rows = output.split(rows, band_length(rows.size, images, anchor, target))

    inner, lanes = [block_step, band_rows, *within_row], output.spatial[-1]
    if choose("reuse", "weights", ("weights", "pixels")) == "pixels":
        inner = [band_rows, *within_row, block_step]
    output.make_innermost(batch, band, *inner, tile_blocks, tile_pixels, lanes)
    output.unroll(tile_blocks, tile_pixels)
    output.vectorize(lanes)
    if choose_flag("whole_bands", images * band.size >= _BANDS_PER_CORE * target.cores * 0.75):
        bands = parallelize(output, [output.fuse([batch, band])], work_of(anchor), target)
        if staging:
            staging.compute_at(bands[-1])
            schedule_alone(staging, target, threaded=False)
    else:
        inner = parallelize(output, [batch, band, *inner], work_of(anchor), target)
        if staging:
            schedule_alone(staging, target)
    anchor.compute_at(inner[-1])
    accumulate_convolution(anchor, tile, target)
