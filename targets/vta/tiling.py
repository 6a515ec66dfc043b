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

from stepwell.support.tiles import pieces_of
from stepwell.support.window import Window
from stepwell.targets.vta.config import Memory, VtaConfig
from stepwell.targets.vta.cycles import CYCLES
from stepwell.targets.vta.encoding import HAZARD_DISTANCE

SIGNATURES = 99
"""How many versions of one kernel the runtime can record."""
_WIDTHS_TRIED = 5
_MOST_PARTS = 4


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
    parts: int = 1
    """Each step fetches its weights in so many parts, by their outputs."""


class _Cost(NamedTuple):
    """Of some instructions of one module."""

    cycles: float = 0
    port: float = 0
    """The cycles for which they need the port to DRAM."""

    def plus(self, other: "_Cost") -> "_Cost":
        return _Cost(self.cycles + other.cycles, self.port + other.port)

    def times(self, factor: float) -> "_Cost":
        return _Cost(self.cycles * factor, self.port * factor)


def _reach(window: Window, outputs: int) -> int:
    return (outputs - 1) * window.stride + window.span


def _transfer(config: VtaConfig, memory: Memory, count: float, bursts: float, size: float) -> _Cost:
    port = size * _port_cycles(config, memory)
    return _Cost(count * CYCLES.instruction_overhead + bursts * CYCLES.burst_latency + port, port)


class _Tile(NamedTuple):
    groups: int
    outputs: int
    height: int
    width: int


class _Work(NamedTuple):
    """What one tile costs."""

    kept: _Cost
    load: _Cost
    gemm: _Cost
    """This and `load` are for one step."""
    epilogue: _Cost
    store: _Cost


class _Plan:
    """One tiling of one convolution."""

    def __init__(self, conv: Convolution, tiling: Tiling, config: VtaConfig) -> None:
        self._conv, self.tiling, self._config = conv, tiling, config
        self._whole = _Tile(conv.groups, conv.outputs, conv.height, conv.width)
        groups, outputs, down, across = map(_count, self._whole, tiling[:4])
        self._steps = _count(conv.inputs, tiling.inputs)
        self._tiles = conv.images * groups * outputs * down * across
        self._taps = conv.windows[0].kernel * conv.windows[1].kernel
        steps = self._tiles * self._steps
        self._input_loads = self._tiles // outputs if tiling.kept is Kept.INPUTS else steps
        self._weight_loads = groups * outputs if tiling.kept is Kept.WEIGHTS else steps
        self._bias_loads = self._tiles if tiling.kept is Kept.INPUTS else groups * outputs

    def _blocks(self, operand: Kept, in_a_step: float) -> float:
        return self._conv.inputs if self.tiling.kept is operand else in_a_step

    def _input_rows(self, height: int) -> int:
        down = self._conv.windows[0]
        return height if down.kernel == 1 else _reach(down, height)

    def fits(self) -> bool:
        conv, (groups, outputs, height, width, inputs, kept, doubled, _) = self._conv, self.tiling

        def copies(loads: int) -> int:
            return 2 if doubled and loads > 1 else 1

        area = self._input_rows(height) * _reach(conv.windows[1], width)
        inp = self._blocks(Kept.INPUTS, inputs) * area * copies(self._input_loads)
        wgt = self._blocks(Kept.WEIGHTS, inputs) * outputs * self._taps * copies(self._weight_loads)
        acc = height * width * (copies(self._tiles) + conv.products - 1) + conv.channel_operands
        needs = inp * conv.products, wgt * conv.products, acc * outputs
        # The hardware names the ALU's sources, which are placed first, with an input's index.
        sources = (height * width * (conv.products - 1) + conv.channel_operands) * outputs * groups
        if sources > max(_depths(self._config)[0], conv.products + conv.channel_operands):
            return False
        # A kept operand moves through SRAM with the steps, and each place is a version of GEMM.
        versions = 2 ** len(needs) * (1 if kept is Kept.NOTHING else self._steps)
        return versions <= SIGNATURES and all(
            need * groups <= depth for need, depth in zip(needs, _depths(self._config), strict=True)
        )

    def _planes(self, memory: Memory, count: float, rows: int, columns: int, whole: bool) -> _Cost:
        """A transfer of some rows of each of several channel blocks."""
        size, conv, tiling = count * rows * columns, self._conv, self.tiling
        if whole:
            instructions = count if conv.height % tiling.height else 1
            return _transfer(self._config, memory, instructions, count, size)
        instructions = count * (rows if conv.width % tiling.width else 1)
        return _transfer(self._config, memory, instructions, count * rows, size)

    def _load_inputs(self, tile: _Tile, blocks: float) -> _Cost:
        (down, across), rows = self._conv.windows, self._input_rows(tile.height)
        columns, width = _reach(across, tile.width), self._conv.input_width
        padded = any(window.before or window.after for window in (down, across))
        whole = not padded and columns == width and rows == _reach(down, tile.height)
        return self._planes(Memory.INP, tile.groups * blocks, rows, min(columns, width), whole)

    def _load_weights(self, tile: _Tile, blocks: float) -> _Cost:
        rows, outputs = tile.groups * blocks, self._conv.outputs
        bursts = tile.groups if self.tiling.outputs == outputs else rows
        count = bursts if outputs % self.tiling.outputs else 1
        if (parts := self.tiling.parts) > 1:
            count, bursts = parts, rows * parts
        return _transfer(self._config, Memory.WGT, count, bursts, rows * tile.outputs * self._taps)

    def _work(self, tile: _Tile) -> _Work:
        conv, size, blocks = self._conv, math.prod(tile), self._conv.inputs / self._steps
        loads = {
            Kept.INPUTS: self._load_inputs(tile, self._blocks(Kept.INPUTS, blocks)),
            Kept.WEIGHTS: self._load_weights(tile, self._blocks(Kept.WEIGHTS, blocks)),
        }
        kept = loads.pop(self.tiling.kept, _Cost()).times(conv.products)
        # With too few outputs to keep the steps apart, each term is an instruction.
        parts = self.tiling.parts
        count = parts if size > HAZARD_DISTANCE * parts else parts * blocks * self._taps
        gemm = count * CYCLES.gemm_cycles(round(size * blocks * self._taps / count))
        alu = conv.products * CYCLES.gemm_cycles(size) + conv.alu_steps * CYCLES.alu_cycles(size)
        planes = tile.groups * tile.outputs
        bias = _transfer(self._config, Memory.ACC, 1, 1, planes)
        return _Work(
            kept,
            functools.reduce(_Cost.plus, loads.values()),
            _Cost(gemm),
            bias.times(conv.channel_operands * self._bias_loads / self._tiles).plus(_Cost(alu)),
            self._planes(Memory.OUT, planes, tile.height, tile.width, tile.width == conv.width),
        )

    def _period(self, work: _Work) -> float:
        """The cycles that a tile adds in the middle of the layer."""
        (kept, load, gemm, epilogue, store), steps = work, self._steps * self._conv.products
        reloads = min(self._input_loads, self._weight_loads)
        total = load.plus(gemm).times(steps).plus(epilogue).plus(store)
        if not self.tiling.double_buffered:
            return total.cycles + kept.cycles * reloads / self._tiles
        # Two parts can be loaded ahead, so only those hide behind an epilogue. The others share
        # the port with the last tile's store.
        ahead = 2 / self.tiling.parts
        shared = min(store.port, (steps - ahead) * load.port)
        period = max(
            steps * gemm.cycles + epilogue.cycles,
            steps * load.cycles,
            (steps - ahead) * load.cycles + shared + ahead * gemm.cycles + epilogue.cycles,
            store.cycles,
            total.port,
        )
        slack = max(min(period - total.port, gemm.cycles + epilogue.cycles - load.cycles), 0)
        return period + max(kept.cycles - slack, 0) * (reloads - 1) / self._tiles

    def cycles(self) -> float:
        """Each tile's period, and the time to fill the pipeline and to drain it."""
        total, works = 0.0, []
        for pieces in itertools.product(*map(pieces_of, self._whole, self.tiling[:4])):
            counts, sizes = zip(*pieces, strict=True)
            works.append(self._work(_Tile(*sizes)))
            total += self._conv.images * math.prod(counts) * self._period(works[-1])
        if not self.tiling.double_buffered:
            return total
        first, (_, load, gemm, epilogue, store) = works[0], works[-1]
        steps = (self._steps * self._conv.products - 1) * max(load.cycles, gemm.cycles)
        # Multiplying starts with a step's first part, and only the last part follows every load.
        steps -= min(load.cycles, gemm.cycles) * (1 - 1 / self.tiling.parts)
        last = steps + gemm.cycles + epilogue.cycles + store.cycles
        kinds = (len(works) + 1) / 2  # a tail has kernels too, but meets only some of the copies
        start = first.kept.cycles + first.load.cycles + kinds * self._micro_op_loads()
        return start + total - self._period(works[-1]) + last

    def in_parts(self) -> Iterator["_Plan"]:
        """Finer steps, which pay only where multiplying waits for the weights."""
        tiling, tile = self.tiling, _Tile(*self.tiling[:4])
        starved = self._load_weights(tile, tiling.inputs).cycles > self._work(tile).gemm.cycles
        if starved and tiling.kept is Kept.NOTHING and self._conv.outputs % tile.outputs == 0:
            for parts in (n for n in range(2, _MOST_PARTS + 1) if tile.outputs % n == 0):
                yield _Plan(self._conv, tiling._replace(parts=parts), self._config)

    def _micro_op_loads(self) -> float:
        """Each kernel is loaded once for each place in SRAM that it works on."""
        tiling, copies = self.tiling, min(self._tiles, 2)
        extents = [*tiling[:5], *(window.kernel for window in self._conv.windows)]
        listed = math.prod(sorted(extents)[:-2])  # the two longest are loops of the hardware
        places = self._steps if tiling.kept is not Kept.NOTHING else min(self._steps, 2)
        count = copies * (places + self._conv.alu_steps + 1)
        return _transfer(self._config, Memory.UOP, count, count, copies * places * listed).cycles


def _count(total: int, size: int) -> int:
    return -(-total // size)


@functools.cache
def _depths(config: VtaConfig) -> list[int]:
    return [config.depth(memory) for memory in (Memory.INP, Memory.WGT, Memory.ACC)]


@functools.cache
def _port_cycles(config: VtaConfig, memory: Memory) -> float:
    """For one element of a long burst."""
    return CYCLES.port_cycles(config, memory, 1, 1024) / 1024


def _even_sizes(total: int) -> list[int]:
    """For each number of tiles, the smallest size that needs no more; largest first."""
    counts = range(1, math.isqrt(total) + 2)
    sizes = {size for count in counts for size in (min(count, total), _count(total, count))}
    return sorted({_count(total, _count(total, size)) for size in sizes}, reverse=True)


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
            return min([best, *best.in_parts()], key=_Plan.cycles).tiling
    return None


@functools.cache
def ranked_tilings(conv: Convolution, config: VtaConfig, count: int) -> list[Tiling]:
    """So many that fit in SRAM, and so are legal, by their estimate."""
    for doubled in (True, False):
        plans = (_Plan(conv, tiling, config) for tiling in _candidates(conv, config, doubled))
        if best := sorted(filter(_Plan.fits, plans), key=_Plan.cycles)[:count]:
            best += [finer for plan in best for finer in plan.in_parts()]
            return [plan.tiling for plan in sorted(best, key=_Plan.cycles)[:count]]
    return []
