"""Index expressions as text. `*`, `floordiv` and `mod` bind equally, from the left."""

from collections.abc import Callable
from typing import Any

from stepwell.support.index.expr import (
    Atom,
    Expr,
    FloorDiv,
    Index,
    Max,
    Min,
    Mod,
    Variable,
    as_atom,
    linear,
)

Namer = Callable[[Any], str]


def format_index(index: Index, name: Namer = str) -> str:
    """Terms run from the largest stride to the smallest, as a person writes an address."""
    if isinstance(index, int):
        return str(index)
    parts: list[tuple[bool, str]] = []
    for atom, coefficient in sorted(index.terms.items(), key=lambda t: (t[1] < 0, -abs(t[1]))):
        text = _format_atom(atom, name)
        if isinstance(atom, FloorDiv | Mod) and as_atom(index) is None:
            text = f"({text})"
        scale = "" if abs(coefficient) == 1 else f" * {abs(coefficient)}"
        parts.append((coefficient < 0, text + scale))
    if index.constant:
        leads = index.constant > 0 and parts[0][0]
        parts.insert(0 if leads else len(parts), (index.constant < 0, str(abs(index.constant))))
    (negative, first), *rest = parts
    tail = "".join(f" {'-' if minus else '+'} {text}" for minus, text in rest)
    return ("-" if negative else "") + first + tail


def format_condition(condition: Index, name: Namer = str) -> str:
    """`condition >= 0`, as a comparison with no negative terms."""
    if isinstance(condition, int):
        return f"{condition} >= 0"
    gains = linear({atom: c for atom, c in condition.terms.items() if c > 0})
    losses = linear({atom: -c for atom, c in condition.terms.items() if c < 0})
    if losses == 0:
        return f"{format_index(gains, name)} >= {-condition.constant}"
    return f"{format_index(losses, name)} < {format_index(gains + condition.constant + 1, name)}"


def _format_atom(atom: Atom, name: Namer) -> str:
    if isinstance(atom, Variable):
        return name(atom.key)
    if isinstance(atom, Min | Max):
        operands = ", ".join(format_index(operand, name) for operand in atom.operands)
        return f"{'min' if isinstance(atom, Min) else 'max'}({operands})"
    operator = {FloorDiv: " floordiv ", Mod: " mod "}.get(type(atom), " * ")
    return operator.join(_format_operand(operand, name) for operand in atom.operands)


def _format_operand(index: Index, name: Namer) -> str:
    compound = isinstance(index, Expr) and not isinstance(as_atom(index), Variable | Min | Max)
    return f"({format_index(index, name)})" if compound else format_index(index, name)
