"""Checking an operator's arguments."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from stepwell._callers import at_caller
from stepwell.dialects import relay
from stepwell.support.errors import IRError, suggest
from stepwell.te._expr import size_of
from stepwell.te._tensor import Tensor

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def located(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make the function's errors start with the user's line and the function's name."""

    @functools.wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        with at_caller(function.__name__):
            return function(*args, **kwargs)

    return wrapper


def type_of(tensor: object, rank: int | None = None) -> relay.TensorType:
    if not isinstance(tensor, Tensor):
        raise IRError(f"expected a te.Tensor, such as a placeholder, not {type(tensor).__name__}")
    if rank is not None and tensor.ndim != rank:
        raise IRError(f"{tensor.name} must have {rank} axes, but has shape {list(tensor.shape)}")
    return tensor._type


def whole(value: Any, what: str) -> int:
    try:
        number = size_of(value)
    except IRError:
        number = None
    if not isinstance(number, int):
        raise IRError(f"{what} must be a constant whole number, not {value!r}")
    return number


def wholes(values: Any, what: str, count: int | None = None) -> list[int]:
    """One number stands for `count` of them."""
    values = values.tolist() if isinstance(values, np.ndarray) else values
    if not isinstance(values, tuple | list | range):
        return [whole(values, what)] * (1 if count is None else count)
    if count is not None and len(values) != count:
        raise IRError(f"{what} must have {count} entries, not {list(values)}")
    return [whole(value, what) for value in values]


def axis_of(axis: Any, rank: int) -> int:
    """A negative axis counts from the end."""
    if not -rank <= (number := whole(axis, "an axis")) < rank:
        raise IRError(f"axis {number} is out of range for {rank} axes")
    return number % rank


def axes_of(axes: Any, rank: int) -> list[int]:
    """One axis, several, or with None all of them."""
    found = [axis_of(a, rank) for a in wholes(range(rank) if axes is None else axes, "an axis")]
    if len(set(found)) < len(found):
        raise IRError(f"{axes} names an axis twice")
    return found


def one_of(value: str, what: str, choices: Sequence[str]) -> str:
    if value not in choices:
        raise IRError(f"{what} '{value}' is not supported" + suggest(str(value), choices))
    return value


def layout_of(layout: str, plain: str) -> list[int]:
    """Where each letter of `layout` is in `plain`."""
    if sorted(str(layout)) != sorted(plain):
        raise IRError(f"layout '{layout}' is not supported; use the letters {plain} in any order")
    return [plain.index(letter) for letter in layout]


def common_dtype(a: Tensor, b: Tensor, out_dtype: object) -> object:
    """The type in which to multiply two tensors."""
    if type_of(a).dtype != type_of(b).dtype and not out_dtype:
        raise IRError(f"{a.name} is {a.dtype}, but {b.name} is {b.dtype}; pass out_dtype")
    return out_dtype or a.dtype
