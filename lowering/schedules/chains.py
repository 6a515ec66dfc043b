"""The schedule of a kernel that holds several layers, and finishes a band of rows at a time.

Each layer is computed where the next needs it. A depthwise convolution or a pool needs only its
own channels, so the layer before it runs for a few vectors of channels at a time.
"""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import IntAttr
from xdsl.dialects.func import FuncOp

from stepwell.dialects import te
from stepwell.dialects.locations import describe
from stepwell.dialects.module import BAND
from stepwell.lowering.operators.stages import Tag
from stepwell.lowering.schedules.builder import Loop, Stage
from stepwell.lowering.schedules.generic import accumulate_windows, schedule_alone, window_tile
from stepwell.lowering.schedules.kernel import choose_tile
from stepwell.lowering.schedules.knobs import choose
from stepwell.lowering.schedules.products import accumulate_convolution
from stepwell.support.errors import IRError
from stepwell.targets.register_tile import RegisterTile
from stepwell.targets.target import CpuTarget

_BAND_ROWS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 14, 16, 28, 32, 56)


class Layer(NamedTuple):
    staging: Stage | None
    anchor: Stage
    output: Stage


def band_of(kernel: FuncOp) -> int | None:
    """How many rows a chain finishes at a time; None for any other kernel."""
    if (band := kernel.attributes.get(BAND)) is None:
        return None
    if not isinstance(band, IntAttr) or band.data < 1:
        raise IRError(f"{describe(kernel)}: {BAND} must be a positive #builtin.int, not {band}")
    return int(band.data)


def ends_a_layer(stage: te.ComputeOp) -> bool:
    """Whether this is the copy that `relay-fuse-chains` puts between two layers."""
    read = stage.body.block.first_op
    copies = isinstance(read, te.ReadOp) and read.next_op is stage.body.block.last_op
    return copies and stage.reads[0].tensor.type == stage.results[0].type


def layers_of(stages: Sequence[Stage]) -> list[Layer] | None:
    layers, rest = [], list(stages)
    while rest:
        staging = rest.pop(0) if rest[0].tag == Tag.STAGING else None
        if len(rest) < 2 or rest[0].tag not in (Tag.CONV, Tag.WINDOW) or len(rest[1].spatial) != 5:
            return None
        layers.append(Layer(staging, rest.pop(0), rest.pop(0)))
    return layers


def _registers(layer: Layer, target: CpuTarget) -> RegisterTile | None:
    _, blocks, _, columns, _ = layer.output.spatial
    return choose_tile(columns.size, blocks.size, target) if layer.anchor.tag == Tag.CONV else None


def _schedule_layer(
    layer: Layer, rows: Loop, registers: RegisterTile | None, chunk: int, target: CpuTarget
) -> Loop:
    """Returns the loop over chunks of channels."""
    (_, anchor, output), (_, blocks, height, columns, lanes) = layer, layer.output.spatial
    if registers is not None:
        (chunks, block), (step, pixel) = (
            output.split(blocks, registers.vectors),
            output.split(columns, registers.rows),
        )
        output.make_innermost(chunks, rows, step, block, pixel, lanes)
        output.unroll(block)
        accumulate_convolution(anchor, registers, target)
    else:
        chunks, block = output.split(blocks, chunk)
        down, across = window_tile(height.size, columns.size, target)
        step, pixel = output.split(columns, across)
        rows, *lines = output.split(rows, down) if down > 1 else (rows,)
        output.make_innermost(chunks, block, rows, step, *lines, pixel, lanes)
        output.unroll(*lines)
        accumulate_windows(anchor, anchor.spatial[-2 - len(lines) :])
    output.unroll(pixel)
    output.vectorize(lanes)
    anchor.compute_at(step)
    return chunks


def schedule_chain(layers: Sequence[Layer], band_rows: int, target: CpuTarget) -> None:
    output = layers[-1].output
    images, blocks, height, *others = output.spatial
    lengths = [length for length in _BAND_ROWS if length <= height.size]
    band, rows = output.split(height, choose("band", band_rows, lengths))
    output.make_innermost(images, band, blocks, rows, *others)
    output.parallel(bands := output.fuse([images, band]))
    tiles = [_registers(layer, target) for layer in layers]
    for position, layer in reversed(list(enumerate(layers))):
        before = tiles[position - 1] if position else None
        chunks = _schedule_layer(
            layer, rows, tiles[position], before.vectors if before else 1, target
        )
        if position:
            producer = layers[position - 1].output
            producer.compute_at(chunks if layer.anchor.tag == Tag.WINDOW else bands)
            rows = producer.spatial[2]
        if layer.staging is not None and position:
            layer.staging.inline()  # it only renumbers the pixels of the layer before
        elif layer.staging is not None:
            layer.staging.compute_at(bands)
            schedule_alone(layer.staging, target, threaded=False)
