"""A model's code as one object file, though its kernels may have been compiled apart."""

import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from stepwell._building import Build
from stepwell._sources import Snapshots
from stepwell.lowering.llvm.codegen import object_code
from stepwell.lowering.llvm.emit import native_op
from stepwell.support.errors import InternalError, StepwellError
from stepwell.support.linker import Linker


def one_object(built: Build, levels: Snapshots) -> tuple[dict[str, Any], bytes]:
    """Its interface and code. With no linker to join the kernels, they are compiled together."""
    if built.external is not None:
        raise StepwellError(
            "a model with a back end's code is not one object file; use export_library"
        )
    if code := built.objects[0] if len(built.objects) == 1 else _joined(built):
        return built.interface, code
    native = native_op(levels.native())
    whole = json.loads(native.interface.data)
    if whole["params"] != built.interface["params"]:
        raise InternalError("compiling the model whole moved its parameters")
    return built.interface | whole, object_code(native.text.data, built.target)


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
