"""What a Winograd convolution costs on a CPU, and so which tiles and blocks it should have."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from stepwell.support.tiles import pieces_of
from stepwell.support.winograd import TAPS, TILE_SIZES
from stepwell.targets.memory_costs import fetch_cycles, overlapped, spill_cycles
from stepwell.targets.register_tile import RegisterTile, choose_register_tile, product_cycles
from stepwell.targets.target import CpuTarget

_TRANSFORM_CYCLES = 9
"""For each point of a tile, in each vector of inputs and of outputs."""
_MOST_WEIGHT_BYTES = 20 << 20
"""Beyond this, only the smallest tile is worth the memory that its weights take."""
_LEAST_GAIN = 0.9
_MOST_BAND_ROWS = 16


class Layer(NamedTuple):
    images: int
    inputs: int
    """Channels."""
    blocks: int
    """Vectors of output channels."""
    height: int
    width: int


class Blocking(NamedTuple):
    band: int
    """Rows of tiles that go through the transforms and the products together."""
    registers: RegisterTile
    shares_data: bool
    """Whether each step is instead finished for the whole layer, by all threads together."""
    cycles: float


def _points(tile: tuple[int, int]) -> int:
    return (tile[0] + TAPS - 1) * (tile[1] + TAPS - 1)


def _weight_bytes(layer: Layer, points: int, target: CpuTarget) -> int:
    return points * layer.inputs * layer.blocks * target.vector_bytes


def blockings(layer: Layer, tile: tuple[int, int], target: CpuTarget) -> Iterator[Blocking]:
    down, across, points = -(-layer.height // tile[0]), -(-layer.width // tile[1]), _points(tile)
    inputs, weights = -(-layer.inputs // target.lanes(4)), _weight_bytes(layer, points, target)
    tile_bytes, tiles = points * target.vector_bytes, layer.images * down * across
    transforms = tiles * points * (inputs + layer.blocks) * _TRANSFORM_CYCLES

    def multiplying(band: int) -> tuple[RegisterTile, float]:
        registers = choose_register_tile(band * across, layer.blocks, target)
        pieces = pieces_of(down, band)
        term = sum(n * product_cycles(rows * across, layer.blocks, registers) for n, rows in pieces)
        return registers, layer.images * points * layer.inputs * term

    registers, products = multiplying(down)
    moving = 2 * spill_cycles(tiles * (inputs + layer.blocks) * tile_bytes, target)
    streamed = overlapped(products, fetch_cycles(weights))
    yield Blocking(down, registers, True, streamed + transforms + moving)
    for band in range(1, min(down, _MOST_BAND_ROWS) + 1):
        (registers, products), bands = multiplying(band), layer.images * -(-down // band)
        kept = band * across * (inputs + registers.vectors) * tile_bytes
        fetching = fetch_cycles(weights) + (bands - 1) * spill_cycles(weights + kept, target)
        moving = bands * -(-layer.blocks // registers.vectors) * spill_cycles(kept, target)
        idle = -(-bands // target.cores) * target.cores / bands
        yield Blocking(
            band, registers, False, (overlapped(products, fetching) + transforms + moving) * idle
        )


@functools.cache
def choose_blocking(layer: Layer, tile: tuple[int, int], target: CpuTarget) -> Blocking:
    return min(blockings(layer, tile, target), key=lambda blocking: blocking.cycles)


def _direct_cycles(layer: Layer, target: CpuTarget) -> float:
    registers = choose_register_tile(layer.width, layer.blocks, target)
    terms = layer.images * layer.height * TAPS * TAPS * layer.inputs
    fetching = fetch_cycles(_weight_bytes(layer, TAPS * TAPS, target))
    return overlapped(terms * product_cycles(layer.width, layer.blocks, registers), fetching)


@functools.cache
def ranked_tiles(layer: Layer, target: CpuTarget) -> list[tuple[int, int] | None]:
    """The outputs in a tile, down and across, best first. None is direct convolution.

    That rounds less, so it counts as a little faster than it is.
    """
    smallest, *others = itertools.product(TILE_SIZES, TILE_SIZES)
    small = (t for t in others if _weight_bytes(layer, _points(t), target) <= _MOST_WEIGHT_BYTES)
    costs: dict[tuple[int, int] | None, float] = {None: _LEAST_GAIN * _direct_cycles(layer, target)}
    costs |= {tile: choose_blocking(layer, tile, target).cycles for tile in (smallest, *small)}
    return sorted(costs, key=costs.__getitem__)


def choose_tile(layer: Layer, target: CpuTarget) -> tuple[int, int] | None:
    return ranked_tiles(layer, target)[0]
