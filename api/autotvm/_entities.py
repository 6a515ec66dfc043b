"""The values that a template's knobs take, and how a record stores each."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from stepwell.support.errors import ScheduleError
from stepwell.targets.knobs import Value
from stepwell.te._schedule import Schedule
from stepwell.te._tensor import IterVar, Operation, Tensor


@dataclass
class SplitEntity:
    """The lengths of the loops, outermost first. The first is whatever is left, written -1."""

    size: list[int]

    def apply(self, sch: Schedule, op: Tensor | Operation, axis: IterVar) -> list[IterVar]:
        """Split `axis` of that stage. Returns the loops, outermost first."""
        loops = []
        for level in range(1, len(self.size)):
            outer, axis = sch[op].split(axis, factor=math.prod(self.size[level:]))
            loops.append(outer)
        return [*loops, axis]


@dataclass
class ReorderEntity:
    """The positions of the axes, in their new order."""

    perm: list[int]

    def apply(
        self, sch: Schedule, op: Tensor | Operation, axes: Sequence[IterVar]
    ) -> list[IterVar]:
        """Reorder that stage. `axes` stand for those of the definition, or for the first few."""
        if len(axes) > max(self.perm) + 1:
            raise ScheduleError(f"the order {self.perm} cannot be applied to {len(axes)} loops")
        order = [axes[position] for position in self.perm if position < len(axes)]
        sch[op].reorder(*order)
        return order


@dataclass
class OtherOptionEntity:
    val: Any


Entity: TypeAlias = SplitEntity | ReorderEntity | OtherOptionEntity


def has_address(text: str) -> bool:
    """Whether a `repr` will be another in the next process."""
    return " at 0x" in text


def _stored(entity: Entity) -> Value:
    if isinstance(entity, SplitEntity):
        return (-1, *entity.size[1:])
    if isinstance(entity, ReorderEntity):
        return tuple(entity.perm)
    value = entity.val
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        return int(value)
    if isinstance(value, list | tuple) and all(isinstance(v, numbers.Integral) for v in value):
        return tuple(map(int, value))
    if isinstance(value, str | numbers.Number):
        return str(value)
    return str(getattr(value, "__name__", None) or repr(value))


def by_stored_value(entities: Iterable[Entity]) -> dict[Value, Entity]:
    """Without repeats. A candidate that has no name of its own goes by its position."""
    found: dict[Value, Entity] = {}
    for position, entity in enumerate(entities):
        key = _stored(entity)
        if isinstance(key, str) and (
            has_address(key) or repr(found.get(key, entity)) != repr(entity)
        ):
            key = f"#{position}"
        found.setdefault(key, entity)
    return found


def entity_from(value: Value) -> Entity:
    """As far as a record tells, without its template."""
    if isinstance(value, tuple) and value[:1] == (-1,):
        return SplitEntity(list(value))
    return OtherOptionEntity(value)
