"""Compiling the C that back ends gave, and saying what to install when that goes wrong."""

import functools
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from stepwell.dialects.external import ExternalCode
from stepwell.support.errors import StepwellError
from stepwell.support.host import usable_cores
from stepwell.support.linker import Linker
from stepwell.targets.target import CpuTarget

_FLAGS = ("-O2", "-fPIC", "-fvisibility=hidden", "-Werror=implicit-function-declaration")
"""Its functions are hidden, since those of two models in one program have the same names."""


def _needs(codes: Sequence[ExternalCode]) -> list[str]:
    return list(dict.fromkeys(f"back end '{c.backend}' needs {c.needs}" for c in codes if c.needs))


def _compiled(code: ExternalCode, linker: Linker) -> list[bytes]:
    objects = list(map(bytes.fromhex, code.objects))
    if not code.source:
        return objects
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        source, output = Path(folder, f"{code.symbol}.c"), Path(folder, "region.o")
        source.write_text("\n".join(code.source) + "\n", encoding="utf-8")
        flags = [*_FLAGS, *code.compile_flags, *linker.options]
        command = [*linker.command, *flags, "-c", str(source), "-o", str(output)]
        try:
            ran = subprocess.run(command, capture_output=True, errors="replace", check=False)
        except OSError as error:
            raise StepwellError(
                f"cannot run the C compiler '{command[0]}': {error.strerror}"
            ) from None
        if ran.returncode or not output.is_file():
            failure = f"{command[0]} could not compile the code of back end '{code.backend}':"
            said = ran.stderr.replace(f"{folder}/", "").strip()[:1000]
            raise StepwellError("\n".join([f"{code.layers}: {failure}", said, *_needs([code])]))
        return [output.read_bytes(), *objects]


class ExternalObjects:
    """They are compiled when they are first needed, since only then is the compiler known."""

    def __init__(self, codes: Sequence[ExternalCode], target: CpuTarget, jobs: int | None) -> None:
        self._codes, self._target, self._jobs = codes, target, jobs or usable_cores()
        self._objects: dict[tuple[str, ...], list[bytes]] = {}

    def describe(self) -> dict[str, Any]:
        """What an archive's manifest says of them."""
        lists = dict.fromkeys(tuple(code.link_flags) for code in self._codes)
        flags = [flag for flags in lists for flag in flags]
        return {"libraries": flags, "needs": _needs(self._codes)}

    def explain(self, failure: StepwellError) -> str:
        """A failure to link or to load, with the back ends that may be its cause."""
        names = ", ".join(dict.fromkeys(f"'{code.backend}'" for code in self._codes))
        hints = _needs(self._codes) or [f"it has code from back end {names}"]
        return "\n".join([str(failure), *hints])

    def compiled_with(self, linker: Linker) -> list[bytes]:
        if sources := [code for code in self._codes if code.source]:
            try:
                linker = linker.for_platform(self._target.architecture, self._target.system)
            except StepwellError as error:
                raise StepwellError(f"back end '{sources[0].backend}' gives C: {error}") from None
            linker.check_architecture(self._target.architecture, self._target.system)
        if (key := (*linker.command, *linker.options)) not in self._objects:
            with ThreadPoolExecutor(self._jobs) as pool:
                results = pool.map(functools.partial(_compiled, linker=linker), self._codes)
                self._objects[key] = [content for objects in results for content in objects]
        return self._objects[key]
