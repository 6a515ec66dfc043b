"""The choices that a built-in schedule leaves open.

A schedule calls `choose` with what its cost model prefers. The kernel's attribute `stepwell.knobs`
overrides that, and a tuner learns the knobs by listening. So that any mix of them is legal, neither
which knobs are asked for nor their options may depend on an earlier choice; defaults may.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from xdsl.dialects.func import FuncOp

from stepwell.dialects.locations import describe
from stepwell.dialects.module import KNOBS, string_attribute
from stepwell.support.errors import ScheduleError, suggest
from stepwell.targets.knobs import Knobs, Value, format_value, parse_knobs

V = TypeVar("V", bound=Value)
_MOST_LISTED = 16


class Knob(NamedTuple):
    default: Value
    options: list[Value]


def knobs_of(kernel: FuncOp) -> Knobs:
    try:
        return parse_knobs(string_attribute(kernel, KNOBS) or "")
    except ValueError as error:
        raise ScheduleError(f"{describe(kernel)}: cannot read {KNOBS}: {error}") from None


class _Choices:
    def __init__(self, kernel: FuncOp) -> None:
        self.kernel, self.given = kernel, knobs_of(kernel)
        self.asked: list[str] = []
        self._counts = Counter[str]()

    def number(self, name: str) -> str:
        """The second `tile` of a kernel is `tile2`."""
        self._counts[name] += 1
        self.asked.append(name + str(self._counts[name]) * (self._counts[name] > 1))
        return self.asked[-1]


_choices: ContextVar[_Choices] = ContextVar("choices")
_heard: ContextVar[dict[str, Knob] | None] = ContextVar("heard", default=None)


@contextmanager
def choosing(kernel: FuncOp) -> Iterator[None]:
    """While `kernel` is scheduled. A knob that nothing asks for is an error."""
    token = _choices.set(choices := _Choices(kernel))
    try:
        yield
    finally:
        _choices.reset(token)
    for name in choices.given.keys() - set(choices.asked):
        hint = suggest(name, choices.asked, list_up_to=_MOST_LISTED)
        raise ScheduleError(f"{describe(kernel)}: its schedule has no knob '{name}'{hint}")


@contextmanager
def listening() -> Iterator[dict[str, Knob]]:
    """Collect the knobs of the one kernel that is scheduled meanwhile."""
    token = _heard.set(heard := dict[str, Knob]())
    try:
        yield heard
    finally:
        _heard.reset(token)


def choose(name: str, default: V, options: Iterable[V] | Callable[[], Iterable[V]]) -> V:
    """`options` can be a function, which an untuned compile then never pays for."""
    choices, heard = _choices.get(), _heard.get()
    name = choices.number(name)
    if heard is None and name not in choices.given:
        return default
    legal = list(dict.fromkeys(options() if callable(options) else options))
    if heard is not None:
        heard[name] = Knob(default, list(legal))
    wanted = choices.given.get(name, default)
    for option in (*legal, default):
        if option == wanted:
            return option
    listed = " ".join(map(format_value, legal[:_MOST_LISTED])) + " ..." * (
        len(legal) > _MOST_LISTED
    )
    raise ScheduleError(
        f"{describe(choices.kernel)}: knob '{name}' cannot be {format_value(wanted)}; "
        f"expected one of: {listed}"
    )


def choose_flag(name: str, default: bool) -> bool:
    return bool(choose(name, int(default), (0, 1)))
