"""The linker that the arguments of `export_library` ask for."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike, atomic_write
from stepwell.support.linker import Linker, split_words

LinkFunction = Callable[..., object]
"""Called as `create_shared` is: with the output, the objects, and any `options` and `cc`."""


def create_shared(
    output: PathLike,
    objects: PathLike | Sequence[PathLike],
    options: Sequence[str] | None = None,
    cc: str | None = None,
) -> None:
    """Link objects, such as a built function's `save("f.o")`, and C sources into a library."""
    paths = [objects] if isinstance(objects, str | os.PathLike) else objects
    library = Linker(cc, tuple(options or ())).link_shared(list(map(str, paths)))
    with atomic_write(output) as stream:
        stream.write(library)


@dataclass(frozen=True, kw_only=True)
class _FunctionLinker(Linker):
    function: LinkFunction

    @property
    def command(self) -> list[str]:
        return ["fcompile"]

    def for_platform(self, architecture: str, system: str) -> Self:
        return self

    def check_architecture(self, architecture: str, system: str) -> None:
        """A function cannot be asked."""

    def _write_shared(self, library: Path, arguments: Sequence[str]) -> None:
        files = [word for word in arguments if not word.startswith("-")]
        flags = [*(word for word in arguments if word.startswith("-")), *self.options]
        keywords = {"options": flags, "cc": self.compiler}
        self.function(str(library), files, **{k: value for k, value in keywords.items() if value})


def export_linker(
    fcompile: LinkFunction | None, cc: str | None, options: str | Sequence[str] | None
) -> Linker | None:
    flags = split_words(options) if isinstance(options, str) else tuple(options or ())
    if isinstance(fcompile, functools.partial) and not fcompile.args:  # from `cross_compiler`
        bound = dict(fcompile.keywords)
        cc, flags = cc or bound.get("cc"), (*(bound.get("options") or ()), *flags)
        others = {key: value for key, value in bound.items() if key not in ("cc", "options")}
        fcompile = functools.partial(fcompile.func, **others) if others else fcompile.func
    if fcompile is None:
        return Linker(cc, flags) if cc or flags else None
    if fcompile is create_shared:
        return Linker(cc, flags)
    if not callable(fcompile):
        raise StepwellError(
            f"fcompile must be a function, such as contrib.cc.cross_compiler({fcompile!r})"
        )
    return _FunctionLinker(cc, flags, function=fcompile)
