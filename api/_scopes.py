"""Settings that apply inside a `with` block, separately for each thread."""

from contextvars import ContextVar
from typing import Any, ClassVar, Self


class Scoped:
    _entered: ClassVar[ContextVar[tuple[Any, ...]]]

    def __init_subclass__(cls) -> None:
        if Scoped in cls.__bases__:
            cls._entered = ContextVar(cls.__name__, default=())

    def __enter__(self) -> Self:
        self._entered.set((*self._entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        self._entered.set(self._entered.get()[:-1])

    @classmethod
    def _innermost(cls) -> Self | None:
        return next(reversed(cls._entered.get()), None)
