"""Choosing the block of accumulators that the inner loop of a product keeps in registers."""

import functools
from typing import NamedTuple

from stepwell.support.tiles import pieces_of
from stepwell.targets.target import CpuTarget

_FMA_LATENCY = 4
_FMAS_PER_CYCLE = _LOADS_PER_CYCLE = 2


class RegisterTile(NamedTuple):
    rows: int
    """Pixels, or rows of a matrix: each step broadcasts one input element for each."""
    vectors: int
    """Each step loads this many vectors of weights."""


def _step_cycles(rows: int, vectors: int) -> float:
    limit = max(rows * vectors / _FMAS_PER_CYCLE, (rows + vectors) / _LOADS_PER_CYCLE, _FMA_LATENCY)
    # Nothing overlaps perfectly; weights cost the most, since they stream in from further away.
    return limit + 0.3 * vectors + 0.1 * rows + 0.2


def product_cycles(rows: int, vectors: int, tile: RegisterTile) -> float:
    """For one term of `rows` by `vectors` sums, tails included."""
    return sum(
        down * across * _step_cycles(height, width)
        for down, height in pieces_of(rows, tile.rows)
        for across, width in pieces_of(vectors, tile.vectors)
    )


@functools.cache
def ranked_register_tiles(rows: int, vectors: int, target: CpuTarget) -> list[RegisterTile]:
    """The tiles that fit in registers, by the cycles in which they cover `rows` by `vectors`."""
    candidates = [
        RegisterTile(height, width)
        for width in range(1, min(max(vectors, 1), 8) + 1)
        for height in range(1, min(max(rows, 1), target.tile_registers // width - 1) + 1)
    ]
    return sorted(candidates, key=lambda tile: product_cycles(rows, vectors, tile))


def choose_register_tile(rows: int, vectors: int, target: CpuTarget) -> RegisterTile:
    return ranked_register_tiles(rows, vectors, target)[0]
