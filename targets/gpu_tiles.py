"""How a matrix product is divided among a GPU's blocks and threads, and what that should cost."""

import itertools
import math
from typing import NamedTuple

from stepwell.targets.gpu import Gpu

QUAD = 4
"""A thread's tile is made of squares of this many rows and columns."""


class BlockTile(NamedTuple):
    rows: int
    columns: int
    thread_rows: int
    thread_columns: int

    @property
    def threads(self) -> int:
        return self.rows * self.columns // (self.thread_rows * self.thread_columns)


class Product(NamedTuple):
    batch: int
    rows: int
    columns: int
    depth: int
    item_bytes: int


class Tiling(NamedTuple):
    tile: BlockTile
    step: int
    """How much of the depth is in shared memory at a time."""
    parts: int
    """How many blocks share the depth. A second launch adds their sums."""

    def steps(self, product: Product) -> int:
        return math.ceil(product.depth / (self.step * self.parts))

    def blocks(self, product: Product) -> int:
        tiles = math.ceil(product.rows / self.tile.rows) * math.ceil(
            product.columns / self.tile.columns
        )
        return product.batch * self.parts * tiles


_TILES = [
    BlockTile(*sizes)
    for sizes in (
        (128, 128, 8, 8),
        (128, 64, 8, 8),
        (64, 128, 8, 8),
        (128, 64, 8, 4),
        (64, 64, 8, 4),
        (64, 64, 4, 4),
        (128, 32, 4, 4),
        (64, 32, 4, 4),
        (32, 64, 4, 4),
        (32, 32, 4, 4),
        (64, 16, 4, 4),
        (16, 64, 4, 4),
        (128, 8, 4, 4),
        (8, 128, 4, 4),
    )
]
_PARTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)
_LEAST_DEPTH_OF_A_PART = 32


def tile_choices(product: Product) -> list[BlockTile]:
    """Wide elements take two registers each."""
    return [t for t in _TILES if product.item_bytes <= 4 or t.thread_rows == QUAD]


def step_choices(product: Product) -> list[int]:
    return [8, 16, 32] if product.item_bytes <= 4 else [8, 16]


def part_choices(product: Product) -> list[int]:
    return [n for n in _PARTS if n == 1 or product.depth >= n * _LEAST_DEPTH_OF_A_PART]


# These are estimates for recent NVIDIA chips. `benchmarks/gpu_tiles.py` shows how well they choose.
_LANES, _REGISTERS = 128, 65536
"""Of one multiprocessor."""
_OTHER_REGISTERS, _OTHER_INSTRUCTIONS = 48, 30
"""A thread's, besides its tiles; and a step's, besides its arithmetic and copies."""
_LOAD_COST = 4
"""In multiply-adds, of a quad from shared memory or of an element on its way there."""
_LONE_ISSUE_CYCLES, _MEMORY_LATENCY, _LAUNCH_CYCLES = 1.5, 700, 3000
_PARTIAL_SUMS_PER_CYCLE = 2


def cycles(product: Product, tiling: Tiling, gpu: Gpu) -> float:
    """A step is bound by the busiest multiprocessor's throughput, or by one block's latency."""
    tile, step, parts = tiling
    blocks = math.ceil(tiling.blocks(product) / gpu.multiprocessors)
    sums = tile.thread_rows * tile.thread_columns
    reads = (tile.thread_rows + tile.thread_columns) / QUAD
    fetched = step * (tile.rows + tile.columns) / tile.threads
    instructions = step * sums + _LOAD_COST * (step * reads + fetched) + _OTHER_INSTRUCTIONS
    resident = min(blocks, _REGISTERS // (tile.threads * (sums + fetched + _OTHER_REGISTERS)))
    busy = blocks * instructions * tile.threads / _LANES
    waiting = math.ceil(blocks / resident) * max(_LONE_ISSUE_CYCLES * instructions, _MEMORY_LATENCY)
    total = (tiling.steps(product) + 1) * math.hypot(busy, waiting)
    if parts == 1:
        return total
    stored = parts * product.batch * product.rows * product.columns
    return total + _LAUNCH_CYCLES + stored / gpu.multiprocessors / _PARTIAL_SUMS_PER_CYCLE


def tilings(product: Product) -> list[Tiling]:
    choices = itertools.product(tile_choices(product), step_choices(product), part_choices(product))
    return [Tiling(*choice) for choice in choices]


def best_tiling(product: Product, gpu: Gpu) -> Tiling:
    return min(tilings(product), key=lambda tiling: cycles(product, tiling, gpu))
