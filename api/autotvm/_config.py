"""What a template defines its knobs on and reads them from, and the space that they span."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias

from stepwell._callers import at_caller
from stepwell.autotvm import _choices
from stepwell.autotvm._choices import VirtualAxis
from stepwell.autotvm._entities import (
    Entity,
    OtherOptionEntity,
    SplitEntity,
    by_stored_value,
    entity_from,
)
from stepwell.support.errors import ScheduleError, suggest
from stepwell.targets.knobs import Knobs, Value, format_knobs, format_value
from stepwell.tuning.space import ProductSpace, UnionSpace

Options: TypeAlias = Mapping[str, Mapping[Value, Entity]]
"""For each knob, its candidates by what a record stores."""
_MOST_SHOWN = 6


class InstantiationError(ScheduleError):
    """A template cannot use a configuration. That costs one trial."""


class ConfigEntity:
    """One value for each knob."""

    def __init__(self, knobs: Knobs, options: Options = {}, *, is_fallback: bool = False) -> None:
        self.is_fallback, self._knobs = is_fallback, knobs
        self.flop: float = 0
        self.errors: list[str] = []
        self._lengths: dict[str, int | None] = {}
        self._entities = {
            name: options[name][value] if name in options else entity_from(value)
            for name, value in knobs.items()
        }

    def _define(self, name: str, candidates: Callable[[], Iterable[Entity]]) -> None:
        if name not in self._entities:
            raise ScheduleError("every configuration must define the same knobs; define it always")

    @staticmethod
    def axis(var: Any) -> VirtualAxis:
        """A stand-in for an axis, or for a loop of that length."""
        return VirtualAxis(_choices.length_of(var))

    reduce_axis = axis

    def define_split(
        self,
        name: str,
        axis: Any,
        policy: str = "factors",
        *,
        num_outputs: int | None = None,
        filter: Callable[[SplitEntity], bool] | None = None,
        max_factor: int | None = None,
        candidate: Sequence[Sequence[int]] | None = None,
        no_tail: bool | None = None,
    ) -> list[VirtualAxis]:
        """The ways to make `num_outputs` loops of one. Returns stand-ins for `define_reorder`."""
        with at_caller(f"define_split '{name}'", ScheduleError):
            count = len(candidate[0]) if num_outputs is None and candidate else num_outputs
            if not isinstance(count, int) or count < 1:
                raise ScheduleError(f"num_outputs must be a number of loops, not {num_outputs!r}")
            length = self._lengths[name] = _choices.length_of(axis)
            settings = policy, filter, max_factor, candidate, no_tail
            self._define(name, lambda: _choices.splits(length, count, *settings))
        return [VirtualAxis() for _ in range(count)]

    def define_reorder(self, name: str, axes: Sequence[Any], policy: str, **kwargs: Any) -> None:
        with at_caller(f"define_reorder '{name}'", ScheduleError):
            self._define(name, lambda: _choices.orders(axes, policy, **kwargs))

    def define_knob(self, name: str, candidate: Iterable[Any]) -> None:
        with at_caller(f"define_knob '{name}'", ScheduleError):
            self._define(name, lambda: map(OtherOptionEntity, candidate))

    def define_annotate(self, *args: Any, **kwargs: Any) -> NoReturn:
        with at_caller("define_annotate", ScheduleError):
            raise ScheduleError("is not supported; let a define_knob choose what to unroll")

    def multi_filter(self, *args: Any, **kwargs: Any) -> NoReturn:
        with at_caller("multi_filter", ScheduleError):
            raise ScheduleError("is not supported; refuse a configuration with raise_error")

    def fallback_split(self, name: str, constraints: Sequence[int]) -> None:
        """Set a split to the largest exact one within these lengths, where -1 is no limit."""
        with at_caller(f"fallback_split '{name}'", ScheduleError):
            if (left := self._lengths.get(name)) is None or len(constraints) != len(
                self[name].size
            ):
                raise ScheduleError("needs a split of that name, and a limit for each of its loops")
        inner: list[int] = []
        for limit in reversed(constraints[1:]):
            inner.insert(0, max(d for d in _choices.divisors(left) if limit < 1 or d <= limit))
            left //= inner[0]
        self[name] = SplitEntity([-1, *inner])

    def add_flop(self, flop: float) -> None:
        """Say how much work the computation is, instead of having it counted."""
        self.flop += float(flop)

    def raise_error(self, msg: str) -> None:
        """Refuse this configuration. As in TVM, the template goes on to its end."""
        self.errors.append(str(msg))

    def valid(self) -> bool:
        return not self.errors

    def __getitem__(self, name: str) -> Any:
        if name not in self._entities:
            with at_caller("configuration", ScheduleError):
                raise ScheduleError(f"there is no knob '{name}'" + suggest(name, self._entities))
        return self._entities[name]

    def __setitem__(self, name: str, entity: Entity) -> None:
        self._entities[name] = entity

    def __contains__(self, name: str) -> bool:
        return name in self._entities

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ConfigEntity) and self._knobs == other._knobs

    def __hash__(self) -> int:
        return hash(format_knobs(self._knobs))

    def __repr__(self) -> str:
        return format_knobs(self._knobs) or "the default schedule"


class Discovery(ConfigEntity):
    """For a run of a template whose knobs are not yet known. `pick` gives each its value."""

    def __init__(self, pick: Callable[[list[Entity]], Entity], is_fallback: bool) -> None:
        super().__init__({}, is_fallback=is_fallback)
        self._pick, self.options = pick, dict[str, dict[Value, Entity]]()

    def _define(self, name: str, candidates: Callable[[], Iterable[Entity]]) -> None:
        if not (found := by_stored_value(candidates())):
            raise ScheduleError("no candidate is left")
        if name not in self.options:
            self.options[name], self[name] = found, self._pick(list(found.values()))
        elif found.keys() != self.options[name].keys():
            raise ScheduleError("another knob has that name")


class ConfigSpace:
    """Every configuration of a task, by number."""

    def __init__(self, space: ProductSpace | UnionSpace, options: Options = {}) -> None:
        self._space, self._options = space, options

    @property
    def length(self) -> int:
        """As `len`, which cannot go beyond 2**63."""
        return self._space.size

    def __len__(self) -> int:
        return self.length

    def get(self, index: int) -> ConfigEntity:
        if not 0 <= operator.index(index) < self.length:
            raise IndexError(f"there are {self.length} configurations, so none is number {index}")
        return self._config(self._space.at(int(index)))

    def _config(self, knobs: Knobs) -> ConfigEntity:
        return ConfigEntity(knobs, self._options if knobs in self._space else {})

    def __repr__(self) -> str:
        lines = [f"ConfigSpace of {self.length:,} configurations"]
        parts = self._space.parts if isinstance(self._space, UnionSpace) else [self._space]
        for position, part in enumerate(parts):
            lines += ["or"] * bool(position)
            lines += [f"  {name} {_summary(values)}" for name, values in part.options.items()]
        return "\n".join(lines)


def _summary(values: Sequence[Value | None]) -> str:
    words = ["default" if value is None else format_value(value) for value in values]
    if len(words) > _MOST_SHOWN:
        words[_MOST_SHOWN - 2 : -1] = ["..."]
    return f"({len(values)}): {' '.join(words)}"


def plausible(candidates: list[Entity]) -> Entity:
    """Without any measurement: a vector's worth in the inner loop, or else the first listed."""

    def distance(entity: Entity) -> tuple[float, float]:
        if not isinstance(entity, SplitEntity):
            return 0, 0
        return abs(math.log2(max(entity.size[-1], 1) / 8)), math.prod(entity.size[1:])

    return min(candidates, key=distance)
