"""A build as a folder that a C compiler alone turns into a program."""

import hashlib
import json
import os
import shlex
import struct
import warnings
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from stepwell._building import Build
from stepwell.runtime.c import sources
from stepwell.runtime.c.folder import check_folder, write_folder
from stepwell.runtime.c.static_library import static_library
from stepwell.runtime.c.tables import tables
from stepwell.support.errors import StepwellError, StepwellWarning
from stepwell.support.files import PathLike, check_writable
from stepwell.support.linker import Linker

_WEIGHTS_MAGIC, _WEIGHTS_FORMAT = b"stepwght", 1
_WEIGHTS_HEADER = struct.Struct("<8sIIQ32s8x")
"""The `file_header` of runtime/c/weights.h."""


@dataclass(frozen=True)
class CPackage:
    """Making one checks the name and the folder, before any time is spent on compiling."""

    path: PathLike
    name: str
    linker: Linker | None
    """What the Makefile is to use. It is run here only if a back end gave C."""

    def __post_init__(self) -> None:
        sources.check_name(self.name)
        check_folder(self.path, self._file_names())

    def _file_names(self) -> list[str]:
        return [f"{self.name}.h", f"{self.name}.c", f"lib{self.name}.a", f"{self.name}.weights"]

    def write(self, built: Build) -> None:
        _refuse_unsupported(built)
        objects, params = built.objects_for(self.linker), built.param_memory.data
        identity = _identity(built.interface, objects, params)
        # With the identity in its symbols, a library links only to the source written with it.
        prefix = f"{self.name}_{identity[:4].hex()}_"
        header = _WEIGHTS_HEADER.pack(
            _WEIGHTS_MAGIC, _WEIGHTS_FORMAT, zlib.crc32(params), len(params), identity
        )
        constants = tables(built.interface, self.name, prefix, header)
        contents: list[list[bytes | memoryview]] = [
            [sources.header(self.name).encode()],
            [sources.implementation(self.name, constants).encode()],
            [static_library(objects, prefix)],
            [header, params],
        ]
        examples = {
            "main.c": sources.example(self.name).encode(),
            "Makefile": self._makefile(built).encode(),
        }
        files = dict(zip(self._file_names(), contents, strict=True))
        for name in write_folder(self.path, files, examples):
            message = f"'{self.path}' has your own {name}, which was kept; delete it for a new one"
            warnings.warn(message, StepwellWarning, stacklevel=3)

    def _makefile(self, built: Build) -> str:
        name, linker = self.name, self.linker or Linker()
        compiler = _from_any_folder(linker.command) if linker.compiler else "cc"
        device = ["-lvta"] if built.target.vta else []
        flags = shlex.join([*built.libraries, *linker.options, *device, "-lm", "-pthread"])
        choice = f"CC = {_for_make(compiler)}\n" if linker.compiler else ""
        needs = "".join(f"# {' '.join(n.split())}\n" for n in built.interface.get("needs", ()))
        return (
            f"{needs}# For {built.target.text}. Without make:\n"
            f"#     {compiler} -O2 -o main main.c {name}.c lib{name}.a {flags}\n"
            f"# {name}.h documents the interface, and `./main -h` the example.\n\n"
            f"{choice}CFLAGS ?= -O2\nLDLIBS = {_for_make(flags)}\n\n"
            f"main: main.c {name}.c lib{name}.a {name}.h\n"
            "\t$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter-out %.h,$^) $(LDLIBS)\n\n"
            f"lib{name}.so: {name}.c lib{name}.a {name}.h\n"
            "\t$(CC) $(CFLAGS) $(LDFLAGS) -shared -fPIC -o $@ $(filter-out %.h,$^) $(LDLIBS)\n"
        )


def _from_any_folder(command: Sequence[str]) -> str:
    """`make` runs in the model's folder, where a relative path would mean something else."""
    program, *words = command
    is_here = os.sep in program and os.path.isfile(program)
    return shlex.join([os.path.abspath(program) if is_here else program, *words])


def _for_make(text: str) -> str:
    return text.replace("$", "$$").replace("#", "\\#")


def _refuse_unsupported(built: Build) -> None:
    if built.target.gpu is not None:
        raise StepwellError(
            "the output format c has no launcher for a GPU; write an archive, or take the kernels "
            "from --dump-code gpu"
        )
    if built.target.system != "linux":
        raise StepwellError(
            f"the output format c is for Linux, and the target is {built.target.triple}; "
            "name another with -mtriple, or write an archive"
        )
    if built.interface.get("symbols") and "arguments" in built.interface:
        raise StepwellError(
            f"function {built.interface['name']} has symbolic sizes, so it cannot run as a model; "
            "call it from Python"
        )


def c_package_for(
    output_format: str, path: PathLike, name: str | None, linker: Linker | None
) -> CPackage | None:
    """None if the format is that of an archive. Either way, a hopeless output is refused."""
    if output_format == "c":
        return CPackage(path, sources.DEFAULT_NAME if name is None else name, linker)
    if output_format != "so":
        raise StepwellError(f"output format '{output_format}' is not supported; use 'so' or 'c'")
    if name is not None:
        raise StepwellError("a module name has no effect on an archive; it needs output format c")
    check_writable(path)
    return None


def _identity(interface: Mapping[str, Any], objects: Sequence[bytes], params: memoryview) -> bytes:
    digest = hashlib.sha256(json.dumps(interface, sort_keys=True).encode())
    for code in objects:
        digest.update(code)
    digest.update(params)
    return digest.digest()
