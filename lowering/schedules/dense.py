"""The schedule for a product with packed weights.

A panel of weights, one register tile wide, stays in cache while every row of a band passes over it.
Meanwhile the next panel is fetched, a few lines in each tile, so weights never wait on memory.
"""

import math

from xdsl.dialects import func

from stepwell.dialects import relay, te
from stepwell.lowering.operators.stages import Tag
from stepwell.lowering.schedules.builder import Stage
from stepwell.lowering.schedules.generic import parallelize, work_of
from stepwell.lowering.schedules.kernel import (
    BAND_COUNTS,
    choose_tile,
    inline_the_rest,
    shares_evenly,
    stored_ops,
    tag_of,
)
from stepwell.lowering.schedules.knobs import choose, choose_flag
from stepwell.lowering.schedules.registry import schedules
from stepwell.targets.register_tile import RegisterTile
from stepwell.targets.target import CpuTarget

_BAND_IN_L2S = 4
"""Each band rereads the weights. Rows are read slowly and in order, so they can come from L3."""
_MOST_UNROLLED_ACCUMULATORS = 12
"""Unrolling the terms of a larger tile tempts LLVM to load ahead, and then to spill."""
_TERMS_PER_STEP = (8, 4)


def _schedule_terms(
    product: Stage, tile: RegisterTile, target: CpuTarget, *, prefetch: bool
) -> None:
    (terms,) = product.reduced
    if count := next((n for n in _TERMS_PER_STEP if terms.extent % n == 0), None):
        steps, within = product.split(terms, count)
        small = tile.rows * tile.vectors <= _MOST_UNROLLED_ACCUMULATORS
        if choose_flag("unroll", small and not target.spills_when_unrolled):
            product.unroll(within)
        if choose_flag("prefetch", prefetch):
            product.prefetch(product.op.reads[-1].tensor, steps, tile.vectors * steps.size)


@schedules(Tag.MATMUL)
def schedule_dense(kernel: func.FuncOp, schedule: te.ScheduleOp, target: CpuTarget) -> bool:
    ops = stored_ops(kernel)
    if len(ops) != 2 or tag_of(ops[0]) != Tag.MATMUL or 0 in ops[0].extents:
        return False
    if len(ops[1].shape) < 3 or ops[0].shape[1:] != ops[1].shape[-2:]:
        return False
    product, output = inline_the_rest(kernel, schedule, ops)
    *leading, blocks, lanes = output.spatial
    # An axis of 1 has left the indices, so fusing it would hide from bounds inference what is read.
    leading = [loop for loop in leading if loop.extent != 1] or leading[-1:]
    output.make_innermost(*leading, blocks, lanes)
    rows = output.fuse(leading)
    tile = choose_tile(rows.size, blocks.size, target)
    panels, tile_blocks = output.split(blocks, tile.vectors)
    tiles, tile_rows = output.split(rows, tile.rows)
    row_bytes = product.reduced[0].size * relay.tensor_type(ops[0].results[0]).dtype.itemsize
    count = math.ceil(rows.size * row_bytes / (target.l2_bytes * _BAND_IN_L2S))
    count = choose("bands", count, [n for n in BAND_COUNTS if n <= rows.size])
    bands, band_tiles = output.split(tiles, math.ceil(tiles.size / count))

    output.make_innermost(bands, panels, band_tiles, tile_rows, tile_blocks, lanes)
    output.unroll(tile_rows, tile_blocks)
    output.vectorize(lanes)
    # A task is a whole panel, unless there are too few for the threads to finish together.
    whole = choose_flag("whole_panels", shares_evenly(bands.batch_size * panels.size, target))
    tasks = output.fuse([bands, panels] if whole else [bands, panels, band_tiles])
    parallelize(output, [tasks], work_of(product), target)
    product.compute_at(band_tiles if whole else tasks)
    _schedule_terms(product, tile, target, prefetch=whole and band_tiles.size > 1)
    product.make_innermost(*product.spatial)
    product.unroll(*product.spatial[:-1])
    product.vectorize(product.spatial[-1])
    return True
