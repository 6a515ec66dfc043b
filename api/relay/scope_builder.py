"""Writing bindings and branches as statements."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from stepwell._callers import at_caller
from stepwell._relay_expr import Expr, Var, lazily
from stepwell._relay_types import Type
from stepwell.relay._control import If, Let
from stepwell.support.errors import IRError

__all__ = ["ScopeBuilder"]


@dataclass
class _Scope:
    bindings: list[tuple[Var, Any]] = field(default_factory=list)
    result: Any = None
    open_if: tuple[Expr, Expr] | None = None
    """The condition and the result of an `if_scope` that awaits its `else_scope`."""

    def close(self) -> Any:
        if self.open_if is not None:
            raise IRError("an if_scope needs an else_scope")
        if self.result is None:
            raise IRError("the scope has no result; call ret")
        body = self.result
        for variable, value in reversed(self.bindings):
            body = Let(variable, value, body)
        return body

    def require_open(self) -> None:
        if self.result is not None or self.open_if is not None:
            raise IRError("the scope already has its result, from ret or an if_scope")


class ScopeBuilder:
    """Each scope has any number of `let`s, and then a `ret`, or an `if_scope` and `else_scope`."""

    def __init__(self) -> None:
        self._scopes = [_Scope()]

    def let(self, var: Var | str | tuple[str, Type], value: Any) -> Any:
        """Name a value, and return what to use for it from now on."""
        with at_caller("ScopeBuilder.let"):
            self._scopes[-1].require_open()
            if isinstance(var, str):
                return lazily(value)
            variable = Var(*var) if isinstance(var, tuple | list) else var
            if not isinstance(variable, Var):
                raise IRError(f"takes a name, a relay.var or (name, type), not {var!r}")
            self._scopes[-1].bindings.append((variable, value))
            if not variable._is_typed():
                Let(variable, value, variable)  # which gives the variable the value's type
            return variable if variable._is_typed() else value

    def ret(self, value: Any) -> None:
        with at_caller("ScopeBuilder.ret"):
            self._scopes[-1].require_open()
            self._scopes[-1].result = lazily(value)

    @contextlib.contextmanager
    def if_scope(self, cond: Expr) -> Iterator[None]:
        with at_caller("ScopeBuilder.if_scope"):
            (outer := self._scopes[-1]).require_open()
        self._scopes.append(_Scope())
        yield
        with at_caller("ScopeBuilder.if_scope"):
            outer.open_if = (cond, self._scopes.pop().close())

    @contextlib.contextmanager
    def else_scope(self) -> Iterator[None]:
        with at_caller("ScopeBuilder.else_scope"):
            if (opened := (outer := self._scopes[-1]).open_if) is None:
                raise IRError("must follow an if_scope")
        self._scopes.append(_Scope())
        yield
        with at_caller("ScopeBuilder.else_scope"):
            outer.result, outer.open_if = If(*opened, self._scopes.pop().close()), None

    def get(self) -> Any:
        with at_caller("ScopeBuilder.get"):
            if len(self._scopes) > 1:
                raise IRError("must be called outside every if_scope and else_scope")
            return self._scopes[0].close()
