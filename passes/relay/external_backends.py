"""Back ends from outside the package: what one is, and finding it by name."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from importlib import metadata

from stepwell.dialects import relay
from stepwell.dialects.locations import describe_layers
from stepwell.passes.relay.external_patterns import Pattern
from stepwell.passes.relay.external_views import Region
from stepwell.support.errors import StepwellError, TargetError
from stepwell.targets.composite import TARGET_KINDS

ENTRY_POINTS = "stepwell.codegens"
_WORD = r"[a-z][a-z0-9_]*"


@dataclass(frozen=True)
class Code:
    """C source, object files or both, which together define a region's function."""

    source: str = ""
    _: KW_ONLY
    objects: Sequence[bytes] = ()
    workspace: int = 0
    """How many bytes the function's last argument must point to."""
    compile_flags: Sequence[str] = ()
    link_flags: Sequence[str] = ()

    def __post_init__(self) -> None:
        for name, kind in (("objects", bytes), ("compile_flags", str), ("link_flags", str)):
            items = getattr(self, name)
            if not isinstance(items, list | tuple) or not all(isinstance(x, kind) for x in items):
                raise StepwellError(f"{name} must be a list of {kind.__name__}, not {items!r:.80}")
        if not isinstance(self.source, str) or not (self.source or self.objects):
            raise StepwellError("Code needs C source as a string, or objects")
        if not isinstance(self.workspace, int) or self.workspace < 0:
            raise StepwellError(f"workspace must be a number of bytes, not {self.workspace!r}")


@dataclass(frozen=True)
class Backend:
    name: str
    """What a target calls it."""
    patterns: Mapping[str, Pattern]
    """By name. Each takes all that it can before the next is tried."""
    generate: Callable[[Region], Code]
    _: KW_ONLY
    needs: str = ""
    """What to install if its code does not compile, link or load."""

    def __post_init__(self) -> None:
        if not isinstance(self.patterns, Mapping) or not self.patterns:
            raise StepwellError(f"back end {self.name!r} needs a dict of patterns by name")
        for name in (self.name, *self.patterns):
            if not isinstance(name, str) or not re.fullmatch(_WORD, name):
                raise StepwellError(
                    f"back ends and their patterns need names like 'my_blas2', not {name!r}"
                )
        if self.name in TARGET_KINDS:
            raise StepwellError(f"'{self.name}' is a target, so no back end can have that name")
        for name, pattern in self.patterns.items():
            if not isinstance(pattern, Pattern):
                raise StepwellError(f"back end '{self.name}': '{name}' is not a pattern")
        if not callable(self.generate) or not isinstance(self.needs, str):
            raise StepwellError(
                f"back end '{self.name}': generate must be a function, and needs a string"
            )


_known: dict[str, Backend] = {}


def register(backend: Backend) -> Backend:
    """Make it known to this process, in place of any other of its name."""
    if not isinstance(backend, Backend):
        raise StepwellError(f"expected a codegen.Backend, not {backend!r}")
    _known[backend.name] = backend
    return backend


def available() -> list[str]:
    """The names of the registered and the installed back ends. None is loaded for this."""
    return sorted({*_known, *metadata.entry_points(group=ENTRY_POINTS).names})


def find_backend(name: str) -> Backend:
    """Only the package that has it is imported, so a broken one harms no other."""
    return _known.get(name) or register(_installed(name))


def _installed(name: str) -> Backend:
    points = {p.value: p for p in metadata.entry_points(group=ENTRY_POINTS, name=name)}
    if not points:
        known = ", ".join(available()) or "none"
        raise TargetError(
            f"unknown back end '{name}' (known: {known}); install the package that has it, or "
            "call codegen.register"
        )
    if len(points) > 1:
        raise TargetError(f"back end '{name}' is both {' and '.join(points)}; uninstall one")
    ((place, point),) = points.items()
    try:
        backend = point.load()
    except Exception as error:
        raise TargetError(
            f"back end '{name}' cannot be loaded from {place}: {type(error).__name__}: {error}"
        ) from error
    if not isinstance(backend, Backend) or backend.name != name:
        raise TargetError(f"back end '{name}': {place} is not a codegen.Backend of that name")
    return backend


@contextmanager
def blaming(backend: Backend, work: str, ops: Sequence[relay.RelayOp]) -> Iterator[None]:
    """What its own Python raises is no fault of Stepwell's."""
    try:
        yield
    except Exception as error:
        kind = "" if isinstance(error, StepwellError) else f"{type(error).__name__}: "
        raise StepwellError(
            f"{describe_layers(ops)}: back end '{backend.name}' failed to {work}: {kind}{error}"
        ) from error
