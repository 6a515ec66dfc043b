"""Listing the splits and the orders that a template's definitions allow."""

import itertools
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from stepwell.autotvm._entities import ReorderEntity, SplitEntity
from stepwell.support.errors import ScheduleError, suggest
from stepwell.te._tensor import IterVar

_SPLIT_POLICIES = ("factors", "power2", "verbose", "candidate")
_ORDER_POLICIES = ("identity", "all", "interval_all", "candidate", "interleave")
_MOST_ORDERS = math.factorial(8)


@dataclass(eq=False)
class VirtualAxis:
    """Stands for a loop while knobs are defined, before there is a schedule."""

    length: int | None = None


def length_of(axis: object) -> int | None:
    if isinstance(axis, VirtualAxis):
        return axis.length
    if isinstance(axis, IterVar):
        axis = axis.dom.extent if axis.dom else None
    return int(axis) if isinstance(axis, numbers.Integral) else None


def divisors(length: int) -> list[int]:
    small = [d for d in range(1, math.isqrt(length) + 1) if length % d == 0]
    return sorted({*small, *(length // d for d in small)})


def _inner_sizes(
    length: int, count: int, factors: Sequence[int], no_tail: bool, covered: int = 1
) -> Iterator[list[int]]:
    if not count:
        yield []
        return
    for factor in factors:
        if (product := covered * factor) <= length and not (no_tail and length % product):
            for others in _inner_sizes(length, count - 1, factors, no_tail, product):
                yield [*others, factor]


def _listed_sizes(candidate: Any, count: int) -> list[list[int]]:
    for size in candidate:
        whole = isinstance(size, Sequence) and all(isinstance(n, numbers.Integral) for n in size)
        if not whole or len(size) != count or min(size[1:], default=1) < 1:
            raise ScheduleError(f"a candidate must be {count} lengths of loops, not {size!r}")
    return [list(map(int, size)) for size in candidate]


def splits(
    length: int | None,
    count: int,
    policy: str,
    keep: Callable[[SplitEntity], bool] | None,
    max_factor: int | None,
    candidate: Sequence[Sequence[int]] | None,
    no_tail: bool | None,
) -> list[SplitEntity]:
    if policy not in _SPLIT_POLICIES:
        raise ScheduleError(f"there is no policy '{policy}'" + suggest(policy, _SPLIT_POLICIES))
    if (policy == "candidate") != (candidate is not None):
        raise ScheduleError("policy='candidate' and a list in `candidate` go together")
    if candidate is not None:
        return list(filter(keep, map(SplitEntity, _listed_sizes(candidate, count))))
    if length is None or length < 1:
        raise ScheduleError(
            "the axis needs a constant length: give one of an op's own axes, or a number"
        )
    factors = set(divisors(length) if policy != "power2" else ())
    if policy != "factors":
        factors |= {1 << bits for bits in range(length.bit_length())}
    allowed = sorted(factor for factor in factors if max_factor is None or factor <= max_factor)
    exact = policy == "factors" if no_tail is None else no_tail
    sizes = _inner_sizes(length, count - 1, allowed, exact)
    return list(filter(keep, (SplitEntity([-1, *inner]) for inner in sizes)))


def _merges(chains: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """Every order that keeps each chain's own."""
    if not any(chains):
        yield []
    for which, chain in enumerate(chains):
        if chain:
            for rest in _merges([*chains[:which], chain[1:], *chains[which + 1 :]]):
                yield [chain[0], *rest]


def _perms(axes: Sequence[object], policy: str, settings: dict[str, Any]) -> Iterator[list[int]]:
    places, plain = {id(axis): k for k, axis in enumerate(axes)}, list(range(len(axes)))

    def setting(name: str) -> Any:
        if name not in settings:
            raise ScheduleError(f"policy '{policy}' needs `{name}`")
        return settings.pop(name)

    def positions(name: str) -> list[list[int]]:
        chains = setting(name)
        if any(id(axis) not in places for chain in chains for axis in chain):
            raise ScheduleError(f"`{name}` names an axis that is not among `axes`")
        return [[places[id(axis)] for axis in chain] for chain in chains]

    if policy == "identity":
        return iter([plain])
    if policy == "candidate":
        return iter(positions("candidate"))
    if policy == "interleave":
        spatial, reduced = positions("spatial"), positions("reduce")
        inner = [chain[-1:] for chain in spatial] + reduced
        return (a + b for a in _merges([chain[:-1] for chain in spatial]) for b in _merges(inner))
    lower, upper = (0, len(axes)) if policy == "all" else (setting("lower"), setting("upper"))
    middles = itertools.permutations(plain[lower:upper])
    return ([*plain[:lower], *middle, *plain[upper:]] for middle in middles)


def orders(axes: Sequence[object], policy: str, **settings: Any) -> list[ReorderEntity]:
    if policy not in _ORDER_POLICIES:
        raise ScheduleError(f"there is no policy '{policy}'" + suggest(policy, _ORDER_POLICIES))
    perms = list(itertools.islice(_perms(axes, policy, settings), _MOST_ORDERS + 1))
    if settings:
        raise ScheduleError(f"policy '{policy}' takes no `{next(iter(settings))}`")
    if len(perms) > _MOST_ORDERS:
        raise ScheduleError(f"there are over {_MOST_ORDERS} orders; use fewer axes, or 'candidate'")
    return list(map(ReorderEntity, perms))
