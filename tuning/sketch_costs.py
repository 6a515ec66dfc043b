"""A nest in plain numbers, with a rough count of cycles that keeps random schedules sensible."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from stepwell.lowering.schedules.sketch_knobs import Numbers, Tiling
from stepwell.lowering.schedules.sketch_nests import Nest, is_needed_whole, sizes_of
from stepwell.support.index import Index, substitute, unravel, variable
from stepwell.targets.target import CpuTarget
from stepwell.tuning.sketch_accesses import accesses_of, digits_of, lanes_of
from stepwell.tuning.sketch_outlines import WeighedDataflow

_PER_CYCLE, _LATENCY = 2, 4
"""Of arithmetic, and of loads."""
_LOAD_DRAG, _LOOP_CYCLES = 0.15, 0.3
"""Nothing overlaps perfectly."""
_GATHER_LOADS_PER_LANE = 1.5
_MASKED_TAIL_STEPS = 1.5
_LEAST_PACKED_REUSE = 4
_LONGEST_SWITCH = 8
_CACHED_TILES = 2048


class Step(NamedTuple):
    """One register tile."""

    vectors: int
    spare_registers: int
    """Negative if the accumulators and operands of a reduction do not fit."""
    loads: list[float]
    """For each access."""
    cycles: float
    """For one term."""
    closing_cycles: float
    """To finish and store it."""
    operations: float
    """The size of one term's code."""


class NestCosts:
    """Its axes are the spatial ones and then the reduced ones."""

    def __init__(self, nest: Nest, flow: WeighedDataflow, target: CpuTarget) -> None:
        work, output = nest.work, nest.output
        self.label, self.output, self.packable = nest.label, output, nest.packable
        self.shape, self.terms = sizes_of(work.shape), sizes_of(work.reduce_extents)
        self.lanes, self._registers = lanes_of(work, target), target.vector_registers
        self.item_bytes = work.tensors[0].type.dtype.itemsize
        self._groups, self._output_shape = nest.groups, sizes_of(output.shape)
        self.is_movable = not is_needed_whole(output) and all(
            reader in flow.covered for reader, _ in flow.readings(output)
        )
        self.accesses = accesses_of(flow.reads[work], work)
        closing = [r for r in flow.reads[output] if r.tensor.owner is not work and output != work]
        point = self._output_point(nest)
        self.closing_accesses = accesses_of(
            [r._replace(indices=tuple(substitute(i, point) for i in r.indices)) for r in closing],
            work,
        )
        # Loads are counted apart, and a product and its sum are one operation.
        self._arithmetic = max(flow.weights[work] - len(self.accesses) - bool(self.terms), 1)
        self._closing_weight = 0 if output is work else flow.weights[output]
        self._stored_axis = max(range(len(self.shape)), key=nest.groups.__getitem__, default=0)
        axes = {axis: k for k, axis in enumerate(work.axes)}
        tested = [digit for test in flow.tests[work] for digit in digits_of(test, axes)]
        self.has_tests = bool(tested)
        self.periods = [1] * len(axes)
        """For each axis, the length of a tile within which no index jumps."""
        for digit in (digit for access in self.accesses for digit in access.digits):
            self.periods[digit.axis] = max(self.periods[digit.axis], digit.period)
        cycles = {
            d.axis: d.modulus or self.shape[d.axis] for d in tested if d.axis < len(self.shape)
        }
        self.switches = {axis: n for axis, n in cycles.items() if 1 < n <= _LONGEST_SWITCH}
        """The axes whose tests vanish when so many of their steps are unrolled."""
        self.operands = [k for k in range(len(self.accesses)) if self._may_pack(k)]
        """The accesses that a packed copy might help."""
        self.step = functools.lru_cache(_CACHED_TILES)(self._step)

    @staticmethod
    def _output_point(nest: Nest) -> dict[object, Index]:
        point: dict[object, Index] = dict.fromkeys(nest.output.axes, 0)
        for axis, group in zip(nest.work.axes, nest.groups, strict=False):
            digits = unravel(variable(axis), [nest.output.shape[k] for k in group])
            point.update(zip((nest.output.axes[k] for k in group), digits, strict=True))
        return point

    def _may_pack(self, position: int) -> bool:
        """It must be read again and again, and its copy must be no larger than it is."""
        access, extents = self.accesses[position], self.shape + self.terms
        alone = sum(other.count for other in self.accesses if other.through == access.through) == 1
        copied = math.prod(extents[axis] for axis in access.axes)
        reuse = math.prod(n for axis, n in enumerate(self.shape) if axis not in access.axes)
        return (
            access.through in self.packable
            and alone
            and reuse >= _LEAST_PACKED_REUSE
            and copied <= math.prod(access.spans(extents))
        )

    def box_for(self, spans: Sequence[int]) -> Numbers | None:
        """Its own extents for a box of its output; None if that is no range of a merged axis."""
        if any(spans[k] < self._output_shape[k] for group in self._groups for k in group[1:]):
            return None
        return tuple(math.prod(spans[k] for k in group) for group in self._groups)

    def _step(self, vector: tuple[int, int], registers: Numbers, packed: Numbers) -> Step:
        (axis, lanes), rank = vector, len(registers)
        pieces = -(-lanes // self.lanes)
        whole = (
            lanes // self.lanes + 2 * (lanes % self.lanes).bit_count() - bool(lanes % self.lanes)
        )
        vectors, loads, live = math.prod(registers) * pieces, [], [0]
        for position, access in enumerate(self.accesses):
            count, each = math.prod(registers[k] for k in access.axes if k < rank), 1.0
            if lanes > 1 and axis in access.axes:
                gathered = position not in packed and access.is_gathered(axis, lanes)
                each = lanes * _GATHER_LOADS_PER_LANE if gathered else whole
            loads.append(count * access.count * each)
            live.append(count * (pieces if axis in access.axes else 1))
        # The operand with the most values streams through one register.
        spare = self._registers - vectors - (sum(live) - max(live) + 1) if self.terms else 0
        total, arithmetic = sum(loads) + 2 * max(-spare, 0), vectors * self._arithmetic
        if any(registers[k] * (lanes if k == axis else 1) % n for k, n in self.switches.items()):
            arithmetic *= 2
        cycles = max(max(arithmetic, total) / _PER_CYCLE, _LATENCY * bool(self.terms))
        stores = math.prod(registers) * (whole if axis == self._stored_axis else lanes)
        closing = stores + vectors * self._closing_weight / _PER_CYCLE
        cycles += _LOAD_DRAG * total + _LOOP_CYCLES
        return Step(vectors, spare, loads, cycles, closing, arithmetic + total)

    def packed(self, tiling: Tiling) -> Numbers:
        reads = dict(tiling.packs)
        return tuple(k for k, access in enumerate(self.accesses) if access.through in reads)

    def cycles(self, tiling: Tiling, box: Numbers, packed: Numbers) -> float:
        """To compute a box on one core, with everything in the nearest cache."""
        step, (axis, lanes) = self.step(tiling.vector, tiling.registers, packed), tiling.vector
        steps: list[float] = [
            -(-n // length) for n, length in zip(box, tiling.lengths, strict=True)
        ]
        if lanes > 1 and box[axis] % lanes:
            steps[axis] += _MASKED_TAIL_STEPS
        return math.prod(steps) * (math.prod(self.terms) * step.cycles + step.closing_cycles)
