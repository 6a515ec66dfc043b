"""Index expressions over symbols as JSON: a number, a symbol, or `[operator, operand, ...]`."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from stepwell.support.index.expr import (
    Atom,
    FloorDiv,
    Index,
    Max,
    Min,
    Mod,
    Product,
    Variable,
    as_atom,
    maximum,
    minimum,
    variable,
)

_NAMES: dict[type[Atom], str] = {FloorDiv: "//", Mod: "%", Min: "min", Max: "max", Product: "*"}
_OPERATORS: dict[str, Callable[[Any, Any], Index]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": minimum,
    "max": maximum,
}


def _encode_atom(atom: Atom) -> Any:
    return (
        atom.key
        if isinstance(atom, Variable)
        else [_NAMES[type(atom)], *map(to_json, atom.operands)]
    )


def to_json(index: Index) -> Any:
    if isinstance(index, int):
        return index
    if (atom := as_atom(index)) is not None:
        return _encode_atom(atom)
    return ["+", index.constant, *(["*", c, _encode_atom(a)] for a, c in index.terms.items())]


def from_json(encoded: Any) -> Index:
    if isinstance(encoded, list):
        return reduce(_OPERATORS[encoded[0]], map(from_json, encoded[1:]))
    return variable(encoded) if isinstance(encoded, str) else int(encoded)
