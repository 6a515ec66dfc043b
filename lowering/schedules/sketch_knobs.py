"""The knobs of a sketch, which is a schedule that needs no template.

They say everything: neither the target nor any rule of thumb has a part in applying them, so a
record gives the same loops in every release that reads its `sketch` version. A knob at its default
is left out. `sN` is a kernel's Nth `te.compute`, from 0; `pN` and `vN` are its partial reductions.
"""

import enum
import re
from collections.abc import Mapping
from typing import NamedTuple

from stepwell.support.errors import ScheduleError, suggest
from stepwell.targets.knobs import Knobs, Value, format_value

SKETCH, VERSION = "sketch", 1
PARTS, STRANDS = "parts", "strands"
_FACTOR = re.compile(rf"s(0|[1-9][0-9]*)\.({PARTS}|{STRANDS})")

Numbers = tuple[int, ...]


class Factor(NamedTuple):
    """A reduced axis is split by `length`, and one of its two loops becomes a spatial axis."""

    stage: int
    kind: str
    """`parts` keeps the outer loop, for threads, and `strands` the inner one, for vectors."""
    axis: int
    length: int


class Outline(NamedTuple):
    """The choices that decide which nests of loops there are."""

    inlined: Numbers = ()
    fused: Numbers = ()
    """Reductions that share their tiles with the element-wise stage that reads them."""
    factors: tuple[Factor, ...] = ()


class Depth(enum.IntEnum):
    """How far inside a nest something is computed."""

    OUTSIDE = 0
    TASK = 1
    TILE = 2
    PASS = 3


_DEPTHS = {depth.name.lower(): depth for depth in Depth}


class Site(NamedTuple):
    host: str
    depth: Depth


class Tiling(NamedTuple):
    """From the outside in: tasks, their tiles, passes, a block, a pass's terms, and registers.

    `passes` and `unroll` have a number for each reduced axis, and the others for each spatial one.
    """

    tasks: Numbers
    """Into how many pieces each axis is cut."""
    order: Numbers
    """Of the axes, in the loops over tasks and over tiles."""
    passes: Numbers
    block: Numbers
    """How many register tiles make a tile."""
    unroll: Numbers
    registers: Numbers
    vector: tuple[int, int] = (0, 1)
    """The axis along which a register holds several elements, and how many."""
    parallel: bool = False
    site: Site | None = None
    packs: tuple[tuple[int, Depth], ...] = ()
    """The reads that go through a copy laid out in register tiles, and where each is made."""

    @staticmethod
    def plain(rank: int, reduced_rank: int) -> "Tiling":
        ones, reduced = (1,) * rank, (1,) * reduced_rank
        return Tiling(ones, tuple(range(rank)), reduced, ones, reduced, ones)

    @property
    def lengths(self) -> list[int]:
        """Of the register tile, in elements."""
        lengths = list(self.registers)
        if lengths:
            lengths[self.vector[0]] *= self.vector[1]
        return lengths


_LISTS = Tiling._fields[: Tiling._fields.index("parallel")]


def sketch_knobs(outline: Outline, tilings: Mapping[str, Tiling]) -> Knobs:
    knobs: dict[str, Value] = {SKETCH: VERSION}
    knobs |= {n: v for n, v in (("inline", outline.inlined), ("fuse", outline.fused)) if v}
    knobs |= {f"s{f.stage}.{f.kind}": (f.axis, f.length) for f in outline.factors}
    for label, tiling in tilings.items():
        plain = Tiling.plain(len(tiling.tasks), len(tiling.passes))
        for position, name in enumerate(_LISTS):
            if tiling[position] != plain[position]:
                knobs[f"{label}.{name}"] = getattr(tiling, name)
        if tiling.parallel:
            knobs[f"{label}.parallel"] = 1
        if tiling.site is not None:
            knobs[f"{label}.at"] = f"{tiling.site.host}.{tiling.site.depth.name.lower()}"
        knobs |= {f"{label}.pack{read}": depth.name.lower() for read, depth in tiling.packs}
    return knobs


def refusal(name: str, value: Value, expected: str) -> ScheduleError:
    return ScheduleError(f"knob '{name}' cannot be {format_value(value)}; expected {expected}")


class KnobReader:
    """Checks each knob's form as it is read. Whether it suits the kernel is for its user to say."""

    def __init__(self, knobs: Knobs) -> None:
        if (version := knobs.get(SKETCH, "missing")) != VERSION:
            raise refusal(SKETCH, version, f"{VERSION}; a later version needs a later Stepwell")
        self._knobs, self._asked = knobs, {SKETCH}

    def _take(self, name: str) -> Value | None:
        self._asked.add(name)
        return self._knobs.get(name)

    def _numbers(self, name: str, default: Numbers, least: int, count: int | None) -> Numbers:
        if (value := self._take(name)) is None:
            return default
        numbers = (value,) if isinstance(value, int) else value
        if isinstance(numbers, str) or count not in (None, len(numbers)):
            raise refusal(name, value, f"{'some' if count is None else count} whole numbers")
        if numbers and min(numbers) < least:
            raise refusal(name, value, f"numbers from {least} up")
        return numbers

    def _axis_and_length(self, name: str, default: tuple[int, int]) -> tuple[int, int]:
        axis, length = self._numbers(name, default, 0, 2)
        if length < 1:
            raise refusal(name, (axis, length), "an axis, and a length of at least 1")
        return axis, length

    def outline(self) -> Outline:
        inlined, fused = (sorted({*self._numbers(n, (), 0, None)}) for n in ("inline", "fuse"))
        factors = [
            Factor(int(match[1]), match[2], *self._axis_and_length(name, (0, 1)))
            for name in self._knobs
            if (match := _FACTOR.fullmatch(name))
        ]
        return Outline(tuple(inlined), tuple(fused), tuple(sorted(factors)))

    def tiling(self, label: str, rank: int, reduced_rank: int, packable: Numbers) -> Tiling:
        def counts(name: str, count: int) -> Numbers:
            return self._numbers(f"{label}.{name}", (1,) * count, 1, count)

        order = self._numbers(f"{label}.order", tuple(range(rank)), 0, rank)
        if sorted(order) != list(range(rank)):
            raise refusal(f"{label}.order", order, f"each of the {rank} axes once")
        vector = self._axis_and_length(f"{label}.vector", (0, 1))
        if vector != (0, 1) and vector[0] >= rank:
            raise refusal(f"{label}.vector", vector, f"one of the {rank} spatial axes first")
        if (parallel := self._take(f"{label}.parallel") or 0) not in (0, 1):
            raise refusal(f"{label}.parallel", parallel, "0 or 1")
        packs = []
        for read in packable:
            if (word := self._take(f"{label}.pack{read}")) is not None:
                if not isinstance(word, str) or word not in _DEPTHS:
                    raise refusal(f"{label}.pack{read}", word, f"one of: {' '.join(_DEPTHS)}")
                packs.append((read, _DEPTHS[word]))
        return Tiling(
            counts("tasks", rank),
            order,
            counts("passes", reduced_rank),
            counts("block", rank),
            counts("unroll", reduced_rank),
            counts("registers", rank),
            vector,
            bool(parallel),
            self._site(f"{label}.at"),
            tuple(packs),
        )

    def _site(self, name: str) -> Site | None:
        if (word := self._take(name)) is None:
            return None
        host, _, depth = str(word).partition(".")
        if not _DEPTHS.get(depth):
            raise refusal(name, word, "a stage and its task, tile or pass, as in s2.tile")
        return Site(host, _DEPTHS[depth])

    def refuse_the_rest(self) -> None:
        for name in sorted(self._knobs.keys() - self._asked):
            hint = suggest(name, sorted(self._asked))
            raise ScheduleError(f"its sketch has no knob '{name}'{hint}")
