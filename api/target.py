"""The machine to compile for."""

from __future__ import annotations

from typing import NamedTuple

from stepwell._scopes import Scoped
from stepwell.support.errors import TargetError
from stepwell.targets.target import parse_target

__all__ = ["Target"]


class TargetKind(NamedTuple):
    name: str


class Target(Scoped):
    """A checked target string. Inside `with target:`, it is the default for `relay.build`."""

    def __init__(self, target: str | Target, host: str | Target | None = None) -> None:
        for given in (target, host or "llvm"):
            if not isinstance(given, str | Target):
                raise TargetError(
                    f"a target is a string such as 'llvm', not a {type(given).__name__}"
                )
        self._text = parse_target(str(target)).text
        # A CPU model is all host code, so a second, different CPU could only be ignored.
        if host is not None and parse_target(str(host)).text not in ("llvm", self._text):
            raise TargetError(f"target '{target}' is its own host, so it cannot have host '{host}'")

    @property
    def kind(self) -> TargetKind:
        return TargetKind(self._text.split()[0])

    @property
    def device_name(self) -> str:
        """The accelerator that the target drives; a CPU has none."""
        return ""

    @property
    def vector_bytes(self) -> int:
        """The width of the vector registers, for schedules to size their tiles by."""
        return parse_target(self._text).vector_bytes

    @property
    def vector_registers(self) -> int:
        return parse_target(self._text).vector_registers

    @classmethod
    def current(cls) -> Target | None:
        return cls._innermost()

    def __str__(self) -> str:
        return self._text

    def __repr__(self) -> str:
        return f"Target({self._text!r})"
