"""Reading shapes as Python numbers."""

from collections.abc import Iterable
from typing import Any

from stepwell.te._expr import public_size, size_of
from stepwell.topi._arguments import located, whole

__all__ = ["get_const_int", "get_const_tuple"]


@located
def get_const_int(expr: Any) -> int:
    return whole(expr, "the expression")


@located
def get_const_tuple(in_tuple: Iterable[Any]) -> tuple[Any, ...]:
    """Each constant size as an `int`; a symbolic one stays an expression."""
    sizes = map(size_of, in_tuple)
    return tuple(size if isinstance(size, int) else public_size(size) for size in sizes)
