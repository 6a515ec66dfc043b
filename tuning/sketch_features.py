"""What the cost model sees of a sketch: the loops and the memory traffic of its busiest nests."""

import math
from collections.abc import Sequence

from stepwell.lowering.schedules.sketch_knobs import Depth, Numbers
from stepwell.tuning.sketch_layout import Layout, Placed

_ACCESSES = 3
_PER_ACCESS, _PER_NEST = 9, 33
NEST_WIDTH = _PER_NEST + _ACCESSES * _PER_ACCESS


def _levels(placed: Placed, innermost: int | None) -> list[tuple[Numbers, float]]:
    """What each of four ever larger loops covers, and how often it runs.

    They are a register tile's pass, the whole block's pass, the innermost row of tiles, and a task.
    """
    row, tiles = list(placed.extents[Depth.TILE]), 1
    if innermost is not None:
        row[innermost] = placed.extents[Depth.TASK][innermost]
        tiles = placed.tiles_per_task[innermost]
    passes = placed.runs[Depth.PASS]
    return [
        (placed.register_tile + placed.pass_terms, passes * math.prod(placed.tiling.block)),
        (placed.extents[Depth.PASS], passes),
        (tuple(row), placed.runs[Depth.TILE] / tiles),
        (placed.extents[Depth.TASK], placed.runs[Depth.TASK]),
    ]


def _traffic(sizes: Sequence[float], runs: Sequence[float], cache_bytes: int) -> float:
    """The bytes that enter a cache, if what one level reads stays there throughout the next."""
    level = next((k for k, size in enumerate(sizes) if 2 * size > cache_bytes), len(sizes) - 1)
    return sizes[level] * runs[level]


def _nest_features(placed: Placed, layout: Layout) -> list[float]:
    nest, tiling, target = placed.nest, placed.tiling, layout.target
    rank, (axis, lanes) = len(nest.shape), tiling.vector
    step = nest.step(tiling.vector, tiling.registers, placed.packed)
    innermost = next((k for k in reversed(tiling.order) if placed.tiles_per_task[k] > 1), None)
    last_term = max((rank + k for k, n in enumerate(placed.pass_terms) if n > 1), default=None)
    tiles, runs = zip(*_levels(placed, innermost), strict=True)
    sizes = [math.prod(tile[:rank]) * nest.item_bytes for tile in tiles]
    of_accesses: list[float] = []
    for position, access in enumerate(nest.accesses):
        is_packed = position in placed.packed
        footprints = [access.footprint(tile)[not is_packed] for tile in tiles]
        sizes = [size + own for size, own in zip(sizes, footprints, strict=True)]
        strides = (
            0 if k is None else 1 if is_packed and k in access.axes else access.strides[k]
            for k in (axis if rank else None, last_term)
        )
        of_accesses += [
            step.loads[position] / step.vectors,
            *strides,
            placed.depth_of(position) if is_packed else -1,
            *footprints,
            math.prod(tiles[-1]) / (footprints[-1] or 1),  # its reuse within a task
        ]
    unrolled = math.prod(tiling.unroll)
    elements = placed.runs[Depth.OUTSIDE] * math.prod(placed.box)
    return [
        layout.cycles_of(placed),
        placed.cycles,
        elements / math.prod(nest.shape),
        tiling.site.depth if tiling.site else 0,
        axis,
        lanes,
        placed.register_tile[axis] if rank else 1,
        step.vectors,
        step.spare_registers,
        unrolled,
        unrolled * step.operations,
        math.prod(placed.pass_terms) / unrolled,
        sum(bool(n % length) for n, length in zip(placed.box, placed.register_tile, strict=True)),
        sum(u % period != 0 for u, period in zip(tiling.unroll, nest.periods[rank:], strict=True)),
        math.prod(tiling.block),
        math.prod(tiling.passes),
        placed.tasks,
        placed.speedup(target.cores),
        -1 if innermost is None else innermost,
        placed.extents[Depth.TASK][axis] if rank else 1,
        sum(placed.copy_cycles(k, placed.depth_of(k)) for k in placed.packed),
        len(placed.packed),
        step.closing_cycles * elements / math.prod(placed.register_tile),
        _traffic(sizes, runs, target.l1_bytes),
        _traffic(sizes, runs, target.l2_bytes),
        *sizes,
        *(size * count for size, count in zip(sizes, runs, strict=True)),
        *of_accesses[: _ACCESSES * _PER_ACCESS],
    ]


def features_of(layout: Layout, labels: Sequence[str], slots: int) -> list[float]:
    """`labels` are those of the nests, busiest first; only so many are described."""
    row = [layout.cycles, len(labels)]
    for label in labels[:slots]:
        own = _nest_features(layout.placed[label], layout)
        row += own + [math.nan] * (NEST_WIDTH - len(own))
    return row + [math.nan] * NEST_WIDTH * (slots - len(labels))
