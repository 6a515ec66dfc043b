"""Checks of what scripts pass."""

from collections.abc import Iterable
from typing import Any, TypeVar

from stepwell.support.errors import StepwellError

T = TypeVar("T")
FROM_TARGET = "they come from the target, as in 'llvm -num-cores=4'"
EXACT_ONLY = "a record applies only to the shapes that it was tuned for"


def refuse(where: str, **options: tuple[object, str]) -> None:
    """Each option is a value that must be unset, and what to do instead."""
    for name, (value, instead) in options.items():
        if value:
            raise StepwellError(f"{where}: {name} is not supported; {instead}")


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise StepwellError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise StepwellError(f"{name} must be an auto_scheduler.{kind.__name__}, not {value!r}")
    return value


def instances(name: str, values: object, kind: type[T]) -> list[T]:
    listed = values if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    return [] if values is None else [instance(f"each of {name}", v, kind) for v in listed]
