"""The schedule of a Winograd convolution.

A band of tiles is transformed, and stays in cache. For a few outputs at a time, it is multiplied
at each point of the transform, and the products are turned back into pixels. Where the weights are
too large to read once for each band, each of those three steps is done for the whole layer.
"""

from collections.abc import Sequence

from stepwell.lowering.operators.stages import Tag
from stepwell.lowering.operators.winograd import WinogradTag
from stepwell.lowering.schedules.builder import Loop, Stage
from stepwell.lowering.schedules.generic import accumulate_windows
from stepwell.lowering.schedules.knobs import choose
from stepwell.lowering.schedules.products import keep_in_registers, stream_weights
from stepwell.support.winograd import TAPS
from stepwell.targets.register_tile import RegisterTile, ranked_register_tiles
from stepwell.targets.target import CpuTarget
from stepwell.targets.winograd import Blocking, Layer, blockings, choose_blocking

_OFFERED_BANDS, _OFFERED_TILES = 6, 4


def _blocking(layer: Layer, tile: tuple[int, int], target: CpuTarget) -> Blocking:
    """The knobs `band`, which is rows of tiles or the whole layer, and `tile`."""

    def name(blocking: Blocking) -> int | str:
        return "whole" if blocking.shares_data else blocking.band

    def likely() -> dict[int | str, Blocking]:
        ranked = sorted(blockings(layer, tile, target), key=lambda blocking: blocking.cycles)
        return {name(b): b for k, b in enumerate(ranked) if k < _OFFERED_BANDS or b.shares_data}

    def tiles() -> list[RegisterTile]:
        rows = (blocking.band * -(-layer.width // tile[1]) for blocking in likely().values())
        ranked = (ranked_register_tiles(count, layer.blocks, target) for count in rows)
        return [registers for own in ranked for registers in own[:_OFFERED_TILES]]

    blocking = choose_blocking(layer, tile, target)
    if (band := choose("band", name(blocking), likely)) != name(blocking):
        blocking = likely()[band]
    return blocking._replace(registers=choose("tile", blocking.registers, tiles))


def _transform_data(stages: Sequence[Stage], across: int, site: Loop | None) -> None:
    """One row of tiles of one channel block at a time. Without a site, on all threads."""
    padded, rows, data = stages
    n, c, a, b, tiles, lanes = data.spatial
    down, tile = data.split(tiles, across)
    data.make_innermost(n, c, down, a, tile, b, lanes)
    plane = data.fuse([n, c])
    if site is None:
        data.parallel(plane)
    else:
        data.compute_at(site)
    rows.compute_at(down)
    *_, point, column, vector = rows.spatial
    rows.make_innermost(column, point, vector)
    padded.compute_at(plane)
    padded.vectorize(padded.spatial[-1])
    for stage, unrolled in ((data, b), (rows, point)):
        stage.unroll(unrolled)
        stage.vectorize(stage.spatial[-1])


def _multiply(
    total: Stage, products: Stage, registers: RegisterTile, site: Loop | None, target: CpuTarget
) -> None:
    """Without a site, threads share out the points, and the weights are one stream."""
    n, c, a, b, tiles, lanes = products.spatial
    block_step, blocks = products.split(c, registers.vectors)
    tile_step, rows = products.split(tiles, registers.rows)
    products.make_innermost(a, b, block_step, n, tile_step, blocks, rows, lanes)
    if site is None:
        products.parallel(products.fuse([a, b]))
    else:
        products.compute_at(site)
    products.unroll(blocks, rows)
    products.vectorize(lanes)
    total.compute_at(tile_step)
    stream_weights(
        total, lanes.size, registers, registers.vectors if site is None else c.size, target
    )
    keep_in_registers(total, total.spatial[4], total.spatial[1])


def _finish_tile(columns: Stage, tile: Stage, pixels: Loop) -> None:
    """Turn one tile's products back into pixels, a row at a time."""
    *_, pixel, point, vector = columns.spatial
    columns.make_innermost(point, pixel, vector)
    for stage, unrolled in ((columns, pixel), (tile, pixels)):
        stage.unroll(unrolled)
        stage.vectorize(stage.spatial[-1])


def schedule_winograd(stages: Sequence[Stage], target: CpuTarget) -> list[Stage] | None:
    """Schedule the convolution that ends a kernel, and any pool after it. Returns other stages."""
    tags = [stage.tag for stage in stages]
    if WinogradTag.PADDED not in tags:
        return None
    first = tags.index(WinogradTag.PADDED)
    own, (conv, *pooling) = (
        stages[first : first + len(WinogradTag)],
        stages[first + len(WinogradTag) :],
    )
    *inputs, total, products, columns = own
    pooled = tags[-3:] == [None, Tag.WINDOW, None] and len(pooling) == 2
    if (
        (pooling and not pooled)
        or len(conv.spatial) != 5
        or conv.op.shape[:2] != total.op.shape[:2]
    ):
        return None
    images = conv.spatial[0].batch_size
    blocks, height, width, _ = (loop.size for loop in conv.spatial[1:])
    tile = total.spatial[2].size - (TAPS - 1), total.spatial[3].size - (TAPS - 1)
    blocking = _blocking(Layer(images, total.reduced[0].size, blocks, height, width), tile, target)

    output, window = stages[-1], [loop.size for loop in pooling[0].reduced] if pooled else (1, 1)
    n, c, h, w, lanes = output.spatial
    (down, i), (across, j) = (
        output.split(h, tile[0] // window[0]),
        output.split(w, tile[1] // window[1]),
    )
    band, row = output.split(down, blocking.band)
    chunk, block = output.split(c, blocking.registers.vectors)
    output.make_innermost(n, band, chunk, block, row, across, i, j, lanes)
    tasks = output.fuse([n, band, chunk] if blocking.shares_data else [n, band])
    if tasks.size > 1:
        output.parallel(tasks)
    _transform_data(inputs, -(-width // tile[1]), None if blocking.shares_data else tasks)
    _multiply(total, products, blocking.registers, None if blocking.shares_data else chunk, target)
    columns.compute_at(across)
    _finish_tile(columns, conv, conv.spatial[3] if pooled else j)
    if pooled:
        conv.compute_at(i)
        pooling[0].compute_at(i)
        accumulate_windows(pooling[0], pooling[0].spatial[-2:])
        output.unroll(j)
        output.vectorize(lanes)
    return list(stages[:first])
