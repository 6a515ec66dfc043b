"""Reading shapes as Python numbers."""

from collections.abc import Sequence
from typing import Any

from stepwell.te._expr import public_size
from stepwell.te._tensor import shape_of
from stepwell.topi._arguments import located, whole

__all__ = ["get_const_int", "get_const_tuple"]


@located
def get_const_int(expr: Any) -> int:
    return whole(expr, "the expression")


@located
def get_const_tuple(in_tuple: Sequence[Any]) -> tuple[Any, ...]:
    """Each constant size as an `int`; a symbolic one stays an expression."""
    sizes = shape_of(in_tuple)
    return tuple(size if isinstance(size, int) else public_size(size) for size in sizes)
