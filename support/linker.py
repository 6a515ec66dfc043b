"""Linking with a C compiler: the system's, or a cross compiler."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from stepwell.support import host
from stepwell.support.errors import StepwellError

_DEBIAN_TOOLCHAINS = {
    "x86_64": ("x86_64-linux-gnu", "amd64"),
    "aarch64": ("aarch64-linux-gnu", "arm64"),
    "armv7": ("arm-linux-gnueabihf", "armhf"),
    "riscv64": ("riscv64-linux-gnu", "riscv64"),
}
"""For each architecture, the prefix of its cross compiler, and Debian's name for it."""


def split_words(text: str) -> tuple[str, ...]:
    """A command or its options, split as a shell would."""
    try:
        return tuple(shlex.split(text))
    except ValueError as error:
        raise StepwellError(f"cannot split '{text}' into words: {str(error).lower()}") from None


def usual_cross_compiler(architecture: str) -> str:
    return f"{_DEBIAN_TOOLCHAINS[architecture][0]}-gcc"


def cross_packages(architecture: str) -> str:
    prefix, debian = _DEBIAN_TOOLCHAINS[architecture]
    compiler = f"gcc-{prefix.replace('_', '-')}"
    return f"on Debian or Ubuntu, install {compiler} and libc6-dev-{debian}-cross"


def what_to_install(architecture: str, system: str) -> str:
    if system == "darwin":
        return "on a Mac, run `xcode-select --install`"
    if (architecture, system) == (host.architecture(), host.system()):
        return "on Debian or Ubuntu, install gcc and libc6-dev"
    return cross_packages(architecture)


@dataclass(frozen=True)
class Linker:
    compiler: str | None = None
    """A command. By default `$CC` or `cc`, or what `for_platform` finds."""
    options: Sequence[str] = ()

    @property
    def command(self) -> list[str]:
        return list(split_words(self.compiler or os.environ.get("CC", ""))) or ["cc"]

    def for_platform(self, architecture: str, system: str) -> Self:
        """This linker, with a compiler that exists. One that was named is never replaced."""
        chosen, advice = self, what_to_install(architecture, system)
        if not self.compiler and (architecture, system) != (host.architecture(), host.system()):
            usual = usual_cross_compiler(architecture)
            if system != "linux" or not shutil.which(usual):
                raise StepwellError(
                    f"no C compiler here can link for {architecture} {system}; name one with "
                    f"--cross-compiler, or {advice}"
                )
            chosen = replace(self, compiler=usual)
        if not shutil.which(name := chosen.command[0]):
            raise StepwellError(f"cannot find the C compiler '{name}'; {advice}")
        return chosen

    def link_shared(self, arguments: Sequence[str]) -> bytes:
        """A shared library. `arguments` are objects, sources and flags."""
        with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
            self._write_shared(library := Path(folder, "mod.so"), arguments)
            if not library.is_file():
                raise StepwellError(f"{self.command[0]} reported success, but wrote no library")
            return library.read_bytes()

    def link_objects(
        self, objects: Sequence[bytes], architecture: str, system: str, flags: Sequence[str] = ()
    ) -> bytes:
        """A shared library of objects for that platform. `flags` follow them, as `-l` must."""
        linker = self.for_platform(architecture, system)
        with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
            paths = [Path(folder, f"{number}.o") for number in range(len(objects))]
            for path, code in zip(paths, objects, strict=True):
                path.write_bytes(code)
            try:
                return linker.link_shared([*map(str, paths), *flags])
            except StepwellError:
                linker.check_architecture(architecture, system)
                raise

    def check_architecture(self, architecture: str, system: str) -> None:
        """Explains a failed link, if the compiler says that it is for another machine."""
        triple = self._run(["-dumpmachine", *self.options]).stdout.strip()
        if "-" in triple and host.canonical_architecture(triple.split("-")[0]) != architecture:
            raise StepwellError(
                f"the C compiler '{self.command[0]}' is for {triple}, and the code is for "
                f"{architecture}; {what_to_install(architecture, system)}"
            )

    def _write_shared(self, library: Path, arguments: Sequence[str]) -> None:
        flags = ["-shared", "-fPIC", "-o", str(library)]
        linked = self._run([*flags, *arguments, *self.options, "-lm", "-pthread"])
        if linked.returncode:
            raise StepwellError(
                f"{self.command[0]} could not link the library:\n{linked.stderr.strip()[-1000:]}"
            )

    def _run(self, arguments: Sequence[str]) -> subprocess.CompletedProcess[str]:
        command = [*self.command, *arguments]
        try:
            return subprocess.run(
                command, capture_output=True, text=True, errors="replace", check=False
            )
        except OSError as error:
            raise StepwellError(
                f"cannot run the C compiler '{command[0]}': {error.strerror}"
            ) from None
