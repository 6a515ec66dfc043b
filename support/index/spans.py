"""The values an index takes while some variables run and the others stand still.

This is the core of bounds inference. A span keeps a length beside a symbolic start, rather than
two symbolic ends, because the length sizes a buffer and so must not depend on outer loops.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from stepwell.support.index.expr import (
    Atom,
    Expr,
    FloorDiv,
    Index,
    Max,
    Min,
    Mod,
    Variable,
    ceildiv,
    maximum,
    of_atom,
    product,
    variables_of,
)


class Span(NamedTuple):
    """`start <= value < start + extent`."""

    start: Index
    extent: Index


def span_of(index: Index, running: Mapping[Any, Span | None]) -> Span | None:
    """A span that covers `index` as each `running` variable covers its own, or None if unknown."""
    if isinstance(index, int):
        return Span(index, 1)
    start: Index = index.constant
    extent: Index = 1
    for atom, coefficient in index.terms.items():
        if (span := _atom_span(atom, running)) is None:
            return None
        start += (span.start if coefficient > 0 else span.start + span.extent - 1) * coefficient
        extent += (span.extent - 1) * abs(coefficient)
    return Span(start, extent)


def union(a: Span | None, b: Span | None) -> Span | None:
    """A span that covers both, or None when their distance varies."""
    if a is None or b is None or not isinstance(distance := b.start - a.start, int):
        return None
    if distance < 0:
        return union(b, a)
    return Span(a.start, maximum(a.extent, b.extent + distance))


def _atom_span(atom: Atom, running: Mapping[Any, Span | None]) -> Span | None:
    if isinstance(atom, Variable):
        return running.get(atom.key, Span(of_atom(atom), 1))
    spans = [span_of(operand, running) for operand in atom.operands]
    known = [span for span in spans if span is not None]
    if len(known) == len(spans) and all(span.extent == 1 for span in known):
        return Span(atom.rebuild(*(span.start for span in known)), 1)
    if isinstance(atom, FloorDiv | Mod):
        dividend, divisor = spans
        if divisor is None or divisor.extent != 1 or not _is_size(divisor.start):
            return None
        if dividend is None:
            return Span(0, divisor.start) if isinstance(atom, Mod) else None
        crossings = _most_crossings(dividend, divisor.start)
        if isinstance(atom, FloorDiv):
            return Span(dividend.start // divisor.start, crossings + 1)
        if crossings == 0:
            return Span(dividend.start % divisor.start, dividend.extent)
        return Span(0, divisor.start)
    if len(known) < len(spans):
        return None
    if isinstance(atom, Min | Max):
        a, b = known
        return Span(atom.rebuild(a.start, b.start), maximum(a.extent, b.extent))
    moving = [span for span in known if span.extent != 1 or not _is_symbol(span.start)]
    if len(moving) != 1:
        return None
    scale = product(span.start for span in known if span is not moving[0])
    return Span(moving[0].start * scale, (moving[0].extent - 1) * scale + 1)


def _most_crossings(span: Span, divisor: Index) -> Index:
    """How many multiples of `divisor` the span can step over, given how its start is aligned."""
    if isinstance(divisor, Expr):
        return ceildiv(span.extent - 1, divisor)
    if isinstance(span.start, int):
        worst_offset = span.start % divisor
    else:
        alignment = math.gcd(divisor, *span.start.terms.values())
        worst_offset = divisor - alignment + span.start.constant % alignment
    return (worst_offset + span.extent - 1) // divisor


def _is_size(index: Index) -> bool:
    return all(isinstance(key, str) for key in variables_of(index))


def _is_symbol(index: Index) -> bool:
    keys = variables_of(index)
    return len(keys) == 1 and _is_size(index) and index == of_atom(Variable(keys[0]))
