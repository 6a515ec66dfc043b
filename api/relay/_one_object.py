"""A model's code as one object file, though its kernels may have been compiled apart."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from stepwell._building import Build
from stepwell._sources import Snapshots
from stepwell.lowering.llvm.emit import native_object, native_op
from stepwell.runtime.archive import Code, write_archive
from stepwell.support.errors import InternalError, StepwellError
from stepwell.support.files import PathLike
from stepwell.support.linker import Linker


def save_object(path: PathLike, built: Build, levels: Snapshots) -> None:
    """The object is followed by an archive, whose code is what Stepwell loads.

    That holds the kernels' own objects, because LLVM's JIT linker gives wrong results for one that
    `ld -r` has joined.
    """
    if built.external is not None:
        raise StepwellError(
            "a model with a back end's code is not one object file; use export_library"
        )
    interface, objects, joined = built.interface, built.objects, None
    if len(objects) > 1 and (joined := _joined(built)) is None:
        interface, objects = _compiled_whole(built, levels)
    write_archive(path, interface, Code(objects, False), built.params, as_library=True, head=joined)


def _compiled_whole(built: Build, levels: Snapshots) -> tuple[dict[str, Any], list[bytes]]:
    """Slow, but it needs no linker."""
    native = native_op(levels.native())
    whole = json.loads(native.interface.data)
    if whole["params"] != built.interface["params"]:
        raise InternalError("compiling the model whole moved its parameters")
    return built.interface | whole, [native_object(levels.native())]


def _joined(built: Build) -> bytes | None:
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        paths = [Path(folder, f"{number}.o") for number in range(len(built.objects))]
        for path, code in zip(paths, built.objects, strict=True):
            path.write_bytes(code)
        try:
            linker = Linker().for_platform(built.target.architecture, built.target.system)
            flags = ["-r", "-nostdlib", "-o", joined := f"{folder}/joined.o"]
            subprocess.run([*linker.command, *flags, *paths], capture_output=True, check=True)
            return Path(joined).read_bytes()
        except (StepwellError, OSError, subprocess.CalledProcessError):
            return None
