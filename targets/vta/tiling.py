"""Choosing the tiles of a convolution on VTA, by an estimate of its cycles.

A tile of outputs stays in the accumulators while its inputs and weights pass through, a few
channel blocks in each step. Every size counts elements of SRAM.
"""

import enum
import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from stepwell.support.window import Window
from stepwell.targets.vta.config import Memory, VtaConfig
from stepwell.targets.vta.cycles import CYCLES
from stepwell.targets.vta.encoding import HAZARD_DISTANCE

SIGNATURES = 99
"""How many versions of one kernel the runtime can record."""
_WIDTHS_TRIED = 5


@dataclass(frozen=True)
class Convolution:
    images: int
    groups: int
    outputs: int
    """Channel blocks in each group, like `inputs`."""
    height: int
    width: int
    inputs: int
    windows: tuple[Window, Window]
    input_width: int
    products: int = 1
    """How many convolutions of this shape are summed."""
    alu_steps: int = 4
    """For each output."""
    channel_operands: int = 2
    """How many accumulators of bias and the like each block of outputs needs."""


class Kept(enum.StrEnum):
    """Which operand stays in SRAM, with all its channel blocks, from one tile to the next."""

    NOTHING = enum.auto()
    WEIGHTS = enum.auto()
    INPUTS = enum.auto()


class Tiling(NamedTuple):
    groups: int
    outputs: int
    height: int
    width: int
    inputs: int
    kept: Kept = Kept.NOTHING
    double_buffered: bool = True


class _Cost(NamedTuple):
    """Of some instructions of one module."""

    cycles: float = 0
    port: float = 0
    """The cycles for which they need the port to DRAM."""

    def plus(self, other: "_Cost") -> "_Cost":
        return _Cost(*(a + b for a, b in zip(self, other, strict=True)))

    def times(self, factor: float) -> "_Cost":
        return _Cost(*(part * factor for part in self))


def _reach(window: Window, outputs: float) -> float:
    return (outputs - 1) * window.stride + window.span


class _Plan:
    """One tiling of one convolution. Estimates take every tile to have the mean size."""

    def __init__(self, conv: Convolution, tiling: Tiling, config: VtaConfig) -> None:
        self._conv, self.tiling, self._config = conv, tiling, config
        sizes = conv.groups, conv.outputs, conv.height, conv.width, conv.inputs
        counts = [-(-size // tile) for size, tile in zip(sizes, tiling, strict=False)]
        self._means = [size / count for size, count in zip(sizes, counts, strict=True)]
        self._ragged = [size % tile != 0 for size, tile in zip(sizes, tiling, strict=False)]
        groups, outputs, down, across, self._steps = counts
        self._tiles = conv.images * groups * outputs * down * across
        self._taps = conv.windows[0].kernel * conv.windows[1].kernel
        steps = self._tiles * self._steps
        self._input_loads = self._tiles // outputs if tiling.kept is Kept.INPUTS else steps
        self._weight_loads = groups * outputs if tiling.kept is Kept.WEIGHTS else steps
        self._bias_loads = self._tiles if tiling.kept is Kept.INPUTS else groups * outputs

    def _blocks(self, kept: Kept, in_a_step: float) -> float:
        return self._conv.inputs if self.tiling.kept is kept else in_a_step

    def _input_rows(self, height: float) -> float:
        down = self._conv.windows[0]
        return height if down.kernel == 1 else _reach(down, height)

    def fits(self) -> bool:
        conv, (groups, outputs, height, width, inputs, kept, doubled) = self._conv, self.tiling

        def copies(loads: int) -> int:
            return 2 if doubled and loads > 1 else 1

        area = self._input_rows(height) * _reach(conv.windows[1], width)
        inp = self._blocks(Kept.INPUTS, inputs) * area * copies(self._input_loads)
        wgt = self._blocks(Kept.WEIGHTS, inputs) * outputs * self._taps * copies(self._weight_loads)
        tiles = copies(self._tiles) + conv.products - 1
        acc = outputs * (height * width * tiles + conv.channel_operands)
        needs = {Memory.INP: inp * conv.products, Memory.WGT: wgt * conv.products, Memory.ACC: acc}
        # A kept operand moves through SRAM with the steps, and each place is a version of GEMM.
        versions = 2 ** len(needs) * (1 if kept is Kept.NOTHING else self._steps)
        return versions <= SIGNATURES and all(
            need * groups <= self._config.depth(memory) for memory, need in needs.items()
        )

    def _transfer(self, memory: Memory, count: float, bursts: float, elements: float) -> _Cost:
        port = elements * _port_cycles(self._config, memory)
        waiting = count * CYCLES.instruction_overhead + bursts * CYCLES.burst_latency
        return _Cost(waiting + port, port)

    def _planes(
        self, memory: Memory, count: float, rows: float, columns: float, whole: bool
    ) -> _Cost:
        """A transfer of some rows of each of several channel blocks."""
        elements = count * rows * columns
        if whole:
            return self._transfer(memory, count if self._ragged[2] else 1, count, elements)
        return self._transfer(
            memory, count * (rows if self._ragged[3] else 1), count * rows, elements
        )

    def _load_inputs(self) -> _Cost:
        groups, _, height, width, inputs = self._means
        (down, across), rows = self._conv.windows, self._input_rows(height)
        columns = _reach(across, width)
        padded = any(w.before or w.after for w in (down, across))
        whole = not padded and columns == self._conv.input_width and rows == _reach(down, height)
        columns, blocks = min(columns, self._conv.input_width), self._blocks(Kept.INPUTS, inputs)
        return self._planes(Memory.INP, groups * blocks, rows, columns, whole)

    def _load_weights(self) -> _Cost:
        groups, outputs, _, _, inputs = self._means
        rows, blocks = groups * outputs, self._blocks(Kept.WEIGHTS, inputs)
        bursts = 1 if blocks == self._conv.inputs else rows
        count = bursts if self._ragged[4] else 1
        return self._transfer(Memory.WGT, count, bursts, rows * blocks * self._taps)

    def _gemm(self) -> _Cost:
        size, depth = math.prod(self._means[:4]), self._means[4] * self._taps
        count = 1 if size > HAZARD_DISTANCE else depth  # too few outputs to keep the steps apart
        return _Cost(count * CYCLES.gemm_cycles(round(size * depth / count)))

    def _epilogue(self) -> _Cost:
        conv, size = self._conv, round(math.prod(self._means[:4]))
        cycles = conv.products * CYCLES.gemm_cycles(size) + conv.alu_steps * CYCLES.alu_cycles(size)
        bias = self._transfer(Memory.ACC, 1, 1, math.prod(self._means[:2]))
        share = conv.channel_operands * self._bias_loads / self._tiles
        return _Cost(cycles).plus(bias.times(share))

    def cycles(self) -> float:
        conv, tiles, steps = self._conv, self._tiles, self._steps * self._conv.products
        groups, outputs, height, width, _ = self._means
        store = self._planes(Memory.OUT, groups * outputs, height, width, width == conv.width)
        gemm, epilogue = self._gemm(), self._epilogue()
        loads = {Kept.INPUTS: self._load_inputs(), Kept.WEIGHTS: self._load_weights()}
        kept = loads.pop(self.tiling.kept, _Cost()).times(conv.products)
        reloads = min(self._input_loads, self._weight_loads)
        load = functools.reduce(_Cost.plus, loads.values())
        tile = load.plus(gemm).times(steps).plus(epilogue).plus(store)
        if not self.tiling.double_buffered:
            return tiles * tile.cycles + reloads * kept.cycles
        # Two steps can be loaded ahead, so only those two hide behind a tile's epilogue.
        period = max(
            steps * gemm.cycles + epilogue.cycles,
            steps * load.cycles,
            (steps - 2) * load.cycles + 2 * gemm.cycles + epilogue.cycles,
            store.cycles,
            tile.port,
        )
        last = (steps - 1) * max(load.cycles, gemm.cycles) + gemm.cycles + epilogue.cycles
        slack = min(period - tile.port, gemm.cycles + epilogue.cycles - load.cycles)
        stalls = (reloads - 1) * max(kept.cycles - max(slack, 0), 0)
        return kept.cycles + load.cycles + (tiles - 1) * period + stalls + last + store.cycles


@functools.cache
def _port_cycles(config: VtaConfig, memory: Memory) -> float:
    """For one element of a long burst."""
    return CYCLES.port_cycles(config, memory, 1, 1024) / 1024


def _even_sizes(total: int) -> list[int]:
    """For each number of tiles, the smallest size that needs no more; largest first."""
    counts = range(1, math.isqrt(total) + 2)
    sizes = {size for count in counts for size in (min(count, total), -(-total // count))}
    return sorted({-(-total // -(-total // size)) for size in sizes}, reverse=True)


def _widths(conv: Convolution, config: VtaConfig, doubled: bool) -> list[int]:
    """Narrow tiles make short bursts, so only a few are tried. Those that divide are preferred."""
    rows = (Tiling(1, 1, 1, width, 1, Kept.NOTHING, doubled) for width in _even_sizes(conv.width))
    able = [row.width for row in rows if _Plan(conv, row, config).fits()]

    def nearest(wanted: int) -> int:
        return min(
            able, key=lambda width: abs(width - wanted) + bool(conv.width % width) * width / 2
        )

    return sorted({nearest(widest >> k) for widest in able[:1] for k in range(_WIDTHS_TRIED)})


def _candidates(conv: Convolution, config: VtaConfig, doubled: bool) -> Iterator[Tiling]:
    widths = _widths(conv, config, doubled)
    channels = [(1, outputs) for outputs in _even_sizes(conv.outputs)]
    channels += [(groups, conv.outputs) for groups in _even_sizes(conv.groups)[:-1]]
    for (groups, outputs), width, kept in itertools.product(channels, widths, Kept):
        for height in _even_sizes(conv.height):
            if groups * outputs * height * width <= config.depth(Memory.ACC):
                for inputs in _even_sizes(conv.inputs):
                    yield Tiling(groups, outputs, height, width, inputs, kept, doubled)


@functools.cache
def choose_tiling(conv: Convolution, config: VtaConfig) -> Tiling | None:
    """The fastest by the estimate; None if not even one output fits in SRAM."""
    for doubled in (True, False):
        plans = (_Plan(conv, tiling, config) for tiling in _candidates(conv, config, doubled))
        if best := min(filter(_Plan.fits, plans), key=_Plan.cycles, default=None):
            return best.tiling
    return None
