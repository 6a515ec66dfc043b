"""The system's C compiler, and cross compilers."""

import functools
from collections.abc import Callable, Sequence

from stepwell._exporting import create_shared

__all__ = ["create_shared", "cross_compiler"]


def cross_compiler(
    compile_func: str | Callable[..., object], options: Sequence[str] | None = None
) -> Callable[..., object]:
    """An `fcompile` for `export_library`, from a compiler's name or a function that links."""
    if isinstance(compile_func, str):
        return functools.partial(create_shared, cc=compile_func, options=options)
    return functools.partial(compile_func, options=options)
