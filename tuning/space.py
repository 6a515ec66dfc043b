"""Sets of schedules, each of which is named by its knobs."""

import bisect
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from random import Random

from stepwell.targets.knobs import Knobs, Value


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


class ProductSpace(Space):
    """Knobs that are independent. An option of None leaves a knob out, at its default."""

    def __init__(
        self, options: Mapping[str, Sequence[Value | None]], defaults: Knobs | None = None
    ) -> None:
        self.options, self._defaults = options, defaults or {}
        self._free = [name for name, values in options.items() if len(values) > 1]
        self._places = {n: {v: k for k, v in enumerate(values)} for n, values in options.items()}
        self._widths = {
            name: max((len(v) for v in values if isinstance(v, tuple)), default=0)
            for name, values in options.items()
        }

    @property
    def size(self) -> int:
        return math.prod(map(len, self.options.values()))

    def __contains__(self, knobs: Knobs) -> bool:
        known = knobs.keys() <= self.options.keys()
        return known and all(knobs.get(name) in self._places[name] for name in self.options)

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

    def index_of(self, knobs: Knobs) -> int:
        index = 0
        for name in reversed(list(self.options)):
            index = index * len(self.options[name]) + self._places[name][knobs.get(name)]
        return index

    def grid(self) -> Iterator[Knobs]:
        return map(self.at, range(self.size))

    def sample(self, random: Random) -> Knobs:
        # Defaults are good, so about half of those knobs that have one keep it.
        return self._knobs(
            [
                None if None in self._places[name] and random.random() < 0.5 else random.choice(own)
                for name, own in self.options.items()
            ]
        )

    def mutate(self, knobs: Knobs, random: Random) -> Knobs:
        if not self._free:
            return knobs
        weights = [math.log2(len(self.options[name])) for name in self._free]
        (changed,) = random.choices(self._free, weights)
        value = self._other_value(changed, knobs.get(changed), random)
        return self._knobs([value if n == changed else knobs.get(n) for n in self.options])

    def _other_value(self, name: str, value: Value | None, random: Random) -> Value | None:
        """Half of the time, one that is listed near it."""
        options, place = self.options[name], self._places[name][value]
        reach = len(options) if random.random() < 0.5 else max(2, len(options) // 8)
        near = range(max(place - reach, 0), min(place + reach + 1, len(options)))
        other = random.choice(near[:-1])
        return options[other + (other >= place)]

    def cross(self, first: Knobs, second: Knobs, random: Random) -> Knobs:
        return self._knobs([random.choice((first, second)).get(name) for name in self.options])

    def features(self, knobs: Knobs) -> Sequence[float]:
        row: list[float] = []
        for name in self._free:
            value, width = knobs.get(name, self._defaults.get(name)), self._widths[name]
            row.append(self._places[name][knobs.get(name)])
            row.append(value if isinstance(value, int) else math.nan)
            if width:
                parts = value if isinstance(value, tuple) else ()
                row += [*parts, *[math.nan] * width][:width]
                row.append(math.prod(parts) if parts else math.nan)
        return row


class UnionSpace(Space):
    """Alternatives, such as algorithms, that each have knobs of their own. The best comes first."""

    def __init__(self, parts: Sequence[ProductSpace]) -> None:
        self._parts = parts
        self._widths = [len(part.features(part.at(0))) for part in parts]
        self._odds = list(itertools.accumulate(1 / (rank + 1) for rank in range(len(parts))))

    @property
    def size(self) -> int:
        return sum(part.size for part in self._parts)

    def __contains__(self, knobs: Knobs) -> bool:
        return any(knobs in part for part in self._parts)

    def _part_of(self, knobs: Knobs) -> ProductSpace:
        return next(part for part in self._parts if knobs in part)

    def at(self, index: int) -> Knobs:
        ends = list(itertools.accumulate(part.size for part in self._parts))
        which = bisect.bisect_right(ends, index)
        return self._parts[which].at(index - ends[which] + self._parts[which].size)

    def grid(self) -> Iterator[Knobs]:
        return itertools.chain.from_iterable(part.grid() for part in self._parts)

    def starts(self) -> Sequence[Knobs]:
        return [part.at(0) for part in self._parts]

    def sample(self, random: Random) -> Knobs:
        return random.choices(self._parts, cum_weights=self._odds)[0].sample(random)

    def mutate(self, knobs: Knobs, random: Random) -> Knobs:
        return self._part_of(knobs).mutate(knobs, random)

    def cross(self, first: Knobs, second: Knobs, random: Random) -> Knobs:
        part = self._part_of(first)
        return part.cross(first, second, random) if second in part else first

    def features(self, knobs: Knobs) -> Sequence[float]:
        row: list[float] = [self._parts.index(own := self._part_of(knobs))]
        for part, width in zip(self._parts, self._widths, strict=True):
            row += part.features(knobs) if part is own else [math.nan] * width
        return row
