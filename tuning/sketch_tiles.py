"""The register tiles that suit a nest and a target, and how much of a reduction to unroll."""

import itertools
import math
from random import Random

from stepwell.lowering.schedules.sketch_knobs import Numbers, Tiling
from stepwell.targets.target import CpuTarget
from stepwell.tuning.sketch_costs import NestCosts

_DRAWS, _KEPT = 500, 48
_MOST_UNROLLED_AXES = 3
_MOST_PLAIN_VECTORS = 4
"""A stage that does not reduce has no latency to hide."""
_MOST_OPERATIONS = 1600
"""In all the unrolled copies of a body. LLVM takes about a tenth of a second over so many."""
_LONGEST_UNROLLED = 16
_VERSIONS_WITH_TESTS = 4
_PREFERENCE = 6
"""A tile's odds are its estimated speed to this power."""


class RegisterTiles:
    def __init__(self, nest: NestCosts, target: CpuTarget) -> None:
        self._nest, self.plain = nest, Tiling.plain(len(nest.shape), len(nest.terms))
        self._most = target.vector_registers - 2 if nest.terms else _MOST_PLAIN_VECTORS
        self._long = [axis for axis, extent in enumerate(nest.shape) if extent > 1]
        random, draws = Random(0), (_DRAWS if nest.terms else _DRAWS // 5) * bool(self._long)
        drawn = dict.fromkeys([self.plain, *(self._draw(random) for _ in range(draws))])
        cycles = {t: self.cycles(t, nest.shape) for t in drawn if self.fits(t) or t == self.plain}
        self._ranked = sorted(cycles, key=cycles.__getitem__)[:_KEPT]
        self.least_cycles = cycles[self._ranked[0]]
        odds = ((self.least_cycles / cycles[tile]) ** _PREFERENCE for tile in self._ranked)
        self._odds = list(itertools.accumulate(odds))

    def cycles(self, tiling: Tiling, box: Numbers) -> float:
        """If every operand that would be gathered is packed instead."""
        nest = self._nest
        packed = tuple(k for k in nest.operands if nest.accesses[k].is_gathered(*tiling.vector))
        copies = (math.prod(nest.accesses[k].spans(box + nest.terms)) for k in packed)
        return nest.cycles(tiling, box, packed) + sum(copies)

    def _lane_counts(self, extent: int) -> list[int]:
        """Whole vectors, or else lengths that leave no tail to mask."""
        lanes = self._nest.lanes
        exact = [n for n in range(max(lanes // 2, 2), 2 * lanes) if extent % n == 0]
        if extent % lanes == 0:
            return [lanes]
        return [min(lanes, extent), *exact]

    def _draw(self, random: Random) -> Tiling:
        nest, axis = self._nest, random.choice(self._long)
        lanes = random.choice(self._lane_counts(nest.shape[axis]))
        registers, room = list(self.plain.registers), self._most // -(-lanes // nest.lanes)
        chosen = random.sample(self._long, min(len(self._long), _MOST_UNROLLED_AXES))
        for other in chosen[: random.randint(1, len(chosen))]:
            most = max(min(room, -(-nest.shape[other] // (lanes if other == axis else 1))), 1)
            registers[other] = most if random.random() < 0.4 else random.randint(1, most)
            room //= registers[other]
        for other, length in nest.switches.items():
            if other != axis and not nest.terms and random.random() < 0.7:
                registers[other] = length
        return self.plain._replace(vector=(axis, lanes), registers=tuple(registers))

    def _operations(self, tiling: Tiling) -> float:
        """For one term. Each tail, and a test of the borders, makes more versions of the code."""
        nest = self._nest
        tails = sum(
            n > length and n % length > 0
            for n, length in zip(nest.shape, tiling.lengths, strict=True)
        )
        step = nest.step(tiling.vector, tiling.registers, tuple(nest.operands))
        size = step.operations + step.closing_cycles / math.prod(tiling.unroll)
        return float(size * 2**tails * (_VERSIONS_WITH_TESTS if nest.has_tests else 1))

    def fits(self, tiling: Tiling) -> bool:
        """In the registers, and in the time that a compile may take."""
        step = self._nest.step(tiling.vector, tiling.registers, ())
        small = self._operations(tiling) * math.prod(tiling.unroll) <= _MOST_OPERATIONS
        return step.spare_registers >= 0 and small

    def with_random_tile(self, tiling: Tiling, random: Random) -> Tiling:
        (tile,) = random.choices(self._ranked, cum_weights=self._odds)
        return tiling._replace(vector=tile.vector, registers=tile.registers)

    def with_nearby_tile(self, tiling: Tiling, random: Random) -> Tiling:
        registers = list(tiling.registers)
        for axis in random.sample(self._long, min(len(self._long), random.randint(1, 2))):
            registers[axis] = max(registers[axis] + random.choice((-2, -1, 1, 2)), 1)
        near = tiling._replace(registers=tuple(registers))
        return near if self.fits(near._replace(unroll=self.plain.unroll)) else tiling

    def with_random_unrolling(self, tiling: Tiling, random: Random) -> Tiling:
        """Inner axes are likelier, and so are lengths within which no index jumps."""
        nest, unroll, odds = self._nest, list(self.plain.unroll), 0.8
        room = _MOST_OPERATIONS / self._operations(tiling)
        for axis, extent in reversed(list(enumerate(nest.terms))):
            most = int(min(room, _LONGEST_UNROLLED))
            if lengths := [n for n in range(2, most + 1) if extent % n == 0]:
                if random.random() < odds:
                    period = nest.periods[len(nest.shape) + axis]
                    even = period in lengths and random.random() < 0.8
                    unroll[axis] = period if even else random.choice(lengths)
                room, odds = room / unroll[axis], 0.4
        return tiling._replace(unroll=tuple(unroll))

    def within(self, tiling: Tiling, box: Numbers) -> Tiling:
        """With a register tile no larger than the box, and only the unrolling that fits."""
        axis, lanes = tiling.vector
        vector = (axis, min(lanes, box[axis])) if box and box[axis] > 1 else self.plain.vector
        steps = (-(-n // (vector[1] if k == axis else 1)) for k, n in enumerate(box))
        tiling = tiling._replace(vector=vector, registers=tuple(map(min, tiling.registers, steps)))
        while max(tiling.unroll, default=1) > 1 and not self.fits(tiling):
            unroll = list(tiling.unroll)
            first = next(k for k, length in enumerate(unroll) if length > 1)
            unroll[first] = unroll[first] // 2 if unroll[first] % 2 == 0 else 1
            tiling = tiling._replace(unroll=tuple(unroll))
        return tiling
