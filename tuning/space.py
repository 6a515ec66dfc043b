"""Sets of schedules, each of which is named by its knobs."""

import bisect
import functools
import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray

from stepwell.targets.knobs import Knobs, Value

_MOST_PAIRED = 6
"""Knobs whose sizes are multiplied in pairs, for the cost model."""


class Space(ABC):
    """What a tuner needs of the schedules that it searches."""

    @property
    @abstractmethod
    def size(self) -> int | None:
        """None if they cannot be counted."""

    @abstractmethod
    def __contains__(self, knobs: Knobs) -> bool: ...

    @abstractmethod
    def sample(self, random: Random) -> Knobs: ...

    @abstractmethod
    def mutate(self, knobs: Knobs, random: Random) -> Knobs:
        """A neighbour, or at worst the same schedule."""

    @abstractmethod
    def cross(self, first: Knobs, second: Knobs, random: Random) -> Knobs: ...

    @abstractmethod
    def features(self, knobs: Knobs) -> Sequence[float]:
        """What a cost model sees: equally many numbers for each schedule, with NaN for none."""

    def grid(self) -> Iterator[Knobs]:
        """Every schedule, if they can be counted."""
        return iter(())

    def starts(self) -> Sequence[Knobs]:
        """Those worth trying before anything is known."""
        return ()


def _numbers(value: Value | None) -> tuple[int, ...]:
    return value if isinstance(value, tuple) else (value,) if isinstance(value, int) else ()


def _nearness(distances: NDArray[np.float64]) -> NDArray[np.float64]:
    """One over the rank: the nearest few are as likely as the next tens, and as the hundreds."""
    ordered = np.sort(distances := distances.round(6))
    nearer, as_near = ordered.searchsorted(distances), ordered.searchsorted(distances, "right")
    return np.asarray(2 / (nearer + as_near + 1))


class _Knob:
    """Its options, and which of them are near which. None stands for `default`."""

    def __init__(self, options: Sequence[Value | None], default: Value | None) -> None:
        self.options, self.places = options, {value: k for k, value in enumerate(options)}
        self.parts = [_numbers(default if value is None else value) for value in options]
        self.width = max(map(len, self.parts))
        self._odds: dict[int, NDArray[np.float64]] = {}

    @functools.cached_property
    def _points(self) -> NDArray[np.float64]:
        """Sizes are near when their ratio is small."""
        padded = [[*parts, *[0] * (self.width - len(parts))] for parts in self.parts]
        return np.asarray(np.log2(np.maximum(np.abs(np.array(padded, float)), 0.5)))

    def _odds_from(self, place: int) -> NDArray[np.float64]:
        others = np.delete(np.arange(len(self.options)), place)
        odds = _nearness(np.abs(self._points[others] - self._points[place]).sum(1))
        numbers = [value for value in self.options if isinstance(value, int)]
        if not numbers or numbers not in (sorted(numbers), sorted(numbers, reverse=True)):
            # The order of the list says more: built-in schedules put the most promising first.
            odds += _nearness(np.abs(others - place).astype(float))
        return odds.cumsum()

    def other(self, value: Value | None, random: Random) -> Value | None:
        if (place := self.places[value]) not in self._odds:
            self._odds[place] = self._odds_from(place)
        other = int(self._odds[place].searchsorted(random.random() * self._odds[place][-1]))
        return self.options[other + (other >= place)]

    def sample(self, random: Random) -> Value | None:
        if None not in self.places or len(self.options) == 1:
            return random.choice(self.options)
        return None if random.random() < 0.5 else self.other(None, random)  # defaults are good

    def features(self, value: Value | None) -> tuple[list[float], list[float]]:
        """Its place and its numbers; and as sizes of nested loops, each tile's, innermost first."""
        parts, missing = self.parts[place := self.places[value]], [math.nan] * self.width
        tiles = [*itertools.accumulate(map(abs, reversed(parts)), operator.mul), *missing]
        return [place, *[*parts, *missing][: self.width]], tiles[: self.width]


class ProductSpace(Space):
    """Knobs that are independent. An option of None leaves a knob out, at its default."""

    def __init__(
        self, options: Mapping[str, Sequence[Value | None]], defaults: Knobs | None = None
    ) -> None:
        self.options, defaults = options, defaults or {}
        self._all = {name: _Knob(values, defaults.get(name)) for name, values in options.items()}
        self._free = [name for name, values in options.items() if len(values) > 1]
        self._odds = list(itertools.accumulate(math.log2(2 * len(options[n])) for n in self._free))

    @property
    def size(self) -> int:
        return math.prod(map(len, self.options.values()))

    def __contains__(self, knobs: Knobs) -> bool:
        known = knobs.keys() <= self.options.keys()
        return known and all(knobs.get(name) in own.places for name, own in self._all.items())

    def _knobs(self, values: Sequence[Value | None]) -> Knobs:
        pairs = zip(self.options, values, strict=True)
        return {name: value for name, value in pairs if value is not None}

    def at(self, index: int) -> Knobs:
        """The first knob changes fastest."""
        values = []
        for options in self.options.values():
            index, place = divmod(index, len(options))
            values.append(options[place])
        return self._knobs(values)

    def grid(self) -> Iterator[Knobs]:
        return map(self.at, range(self.size))

    def sample(self, random: Random) -> Knobs:
        return self._knobs([knob.sample(random) for knob in self._all.values()])

    def mutate(self, knobs: Knobs, random: Random) -> Knobs:
        if not self._free:
            return knobs
        (changed,) = random.choices(self._free, cum_weights=self._odds)
        value = self._all[changed].other(knobs.get(changed), random)
        return self._knobs([value if n == changed else knobs.get(n) for n in self.options])

    def cross(self, first: Knobs, second: Knobs, random: Random) -> Knobs:
        return self._knobs([random.choice((first, second)).get(name) for name in self.options])

    def features(self, knobs: Knobs) -> Sequence[float]:
        row, splits = list[float](), []
        for name in self._free:
            own, tiles = self._all[name].features(knobs.get(name))
            row += own + tiles[1:]
            splits += [tiles] * (len(tiles) > 1)
        # Whether a tile fits in the registers or a cache is a product, which trees learn slowly.
        for level in (0, 1):
            sizes = [tiles[level] for tiles in splits]
            row += itertools.starmap(operator.mul, itertools.combinations(sizes[:_MOST_PAIRED], 2))
            row.append(math.prod(sizes))
        return row


class UnionSpace(Space):
    """Alternatives, such as algorithms, that each have knobs of their own. The best comes first."""

    def __init__(self, parts: Sequence[ProductSpace]) -> None:
        self.parts = parts
        self._widths = [len(part.features(part.at(0))) for part in parts]
        self._odds = list(itertools.accumulate(1 / (rank + 1) for rank in range(len(parts))))

    @property
    def size(self) -> int:
        return sum(part.size for part in self.parts)

    def __contains__(self, knobs: Knobs) -> bool:
        return any(knobs in part for part in self.parts)

    def _part_of(self, knobs: Knobs) -> ProductSpace:
        return next(part for part in self.parts if knobs in part)

    def at(self, index: int) -> Knobs:
        ends = list(itertools.accumulate(part.size for part in self.parts))
        which = bisect.bisect_right(ends, index)
        return self.parts[which].at(index - ends[which] + self.parts[which].size)

    def grid(self) -> Iterator[Knobs]:
        return itertools.chain.from_iterable(part.grid() for part in self.parts)

    def starts(self) -> Sequence[Knobs]:
        return [part.at(0) for part in self.parts]

    def sample(self, random: Random) -> Knobs:
        return random.choices(self.parts, cum_weights=self._odds)[0].sample(random)

    def mutate(self, knobs: Knobs, random: Random) -> Knobs:
        return self._part_of(knobs).mutate(knobs, random)

    def cross(self, first: Knobs, second: Knobs, random: Random) -> Knobs:
        part = self._part_of(first)
        return part.cross(first, second, random) if second in part else first

    def features(self, knobs: Knobs) -> Sequence[float]:
        row: list[float] = [self.parts.index(own := self._part_of(knobs))]
        for part, width in zip(self.parts, self._widths, strict=True):
            row += part.features(knobs) if part is own else [math.nan] * width
        return row
