"""Knobs: the named choices that make one schedule out of many. As text, `tile=6,2 order=pixels`."""

import re
from collections.abc import Mapping
from typing import TypeAlias

Value: TypeAlias = int | str | tuple[int, ...]
Knobs: TypeAlias = Mapping[str, Value]

_NUMBER = re.compile(r"-?[0-9]+")
_NUMBERS = re.compile(r"(-?[0-9]+,)+(-?[0-9]+)?")


def format_value(value: Value) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value)) + "," * (len(value) == 1)
    return str(value)


def format_knobs(knobs: Knobs) -> str:
    """Equal knobs give equal text, whatever their order."""
    return " ".join(f"{name}={format_value(knobs[name])}" for name in sorted(knobs))


def parse_knobs(text: str) -> dict[str, Value]:
    """Raises ValueError."""
    knobs: dict[str, Value] = {}
    for word in text.split():
        name, _, value = word.partition("=")
        if not name or not value:
            raise ValueError(f"'{word}' is not NAME=VALUE")
        if name in knobs:
            raise ValueError(f"'{name}' is given twice")
        if _NUMBERS.fullmatch(value):
            knobs[name] = tuple(map(int, value.rstrip(",").split(",")))
        else:
            knobs[name] = int(value) if _NUMBER.fullmatch(value) else value
    return knobs
