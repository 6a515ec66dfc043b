"""The machine to compile for."""

from __future__ import annotations

from typing import NamedTuple

from stepwell._scopes import Scoped
from stepwell.support.errors import TargetError
from stepwell.targets.composite import Composite, split_target
from stepwell.targets.target import parse_target, vta_target
from stepwell.targets.vta.config import VtaConfig

__all__ = ["Target"]


class TargetKind(NamedTuple):
    name: str


class _VtaScope(Scoped):
    """Inside it, a target that names no VTA configuration has this one."""

    _config: VtaConfig


def _resolved(text: str) -> str:
    """`ext_dev`, as TVM's scripts write it, and a bare `vta`, as the compiler knows them."""
    kind, *options = text.split() or [""]
    if kind == "ext_dev":
        for option in options:
            if option != "-device=vta" and not option.startswith(("-keys=", "-model=")):
                raise TargetError(
                    f"target ext_dev takes -device=vta, not '{option}'; configure it with "
                    "vta.Environment, and give the host's options in `host`"
                )
    elif kind != "vta" or options:
        return text
    scope = _VtaScope._innermost()
    return vta_target(scope._config if scope else VtaConfig())


def _with_host(text: str, host: str) -> str:
    target, own = parse_target(text), parse_target(host)
    if own.text in ("llvm", target.text):
        return target.text
    if target.gpu is not None and own.vta is None and own.gpu is None:
        if "-host=" in text and own.triple != target.triple:
            raise TargetError(f"target '{text}' names its host, so it cannot have host '{host}'")
        return text if own.triple == target.triple else f"{text} -host={own.triple}"
    if own.vta is not None or own.gpu is not None:
        raise TargetError(f"a host is a CPU, such as 'llvm', not '{host}'")
    if target.vta is None:  # a CPU model is all host code, so a second CPU could only be ignored
        raise TargetError(f"target '{text}' is its own host, so it cannot have host '{host}'")
    joined = vta_target(target.vta, host)
    if vta_target(target.vta, text) not in (joined, vta_target(target.vta)):
        raise TargetError(f"target '{text}' names its host, so it cannot have host '{host}'")
    return joined


class Target(Scoped):
    """A checked target string. Inside `with target:`, it is the default for `relay.build`."""

    _text: str
    _kind: str
    _backends: tuple[str, ...]

    def __init__(self, target: str | Target, host: str | Target | None = None) -> None:
        for given in (target, host or "llvm"):
            if not isinstance(given, str | Target):
                raise TargetError(
                    f"a target is a string such as 'llvm', not a {type(given).__name__}"
                )
        self._backends, cpu = split_target(str(target))
        text = cpu if isinstance(target, Target) else _resolved(cpu)
        self._text = _with_host(text, "llvm" if host is None else str(host))
        self._kind = target._kind if isinstance(target, Target) else cpu.split()[0]

    @property
    def kind(self) -> TargetKind:
        return TargetKind(self._kind)

    @property
    def device_name(self) -> str:
        """The accelerator that the target drives; a CPU has none."""
        return "" if parse_target(self._text).vta is None else "vta"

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
        return str(Composite(self._backends, self._text))

    def __repr__(self) -> str:
        return f"Target({str(self)!r})"
