"""A GPU's code for people to read: all of it, or some kernels'."""

import json
import re
from collections.abc import Collection
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from stepwell._kernels import belongs
from stepwell.lowering.gpu.device_code import DeviceSource
from stepwell.lowering.llvm.emit import native_op
from stepwell.support.errors import StepwellError, suggest
from stepwell.support.files import PathLike, atomic_write, write_text

SOURCE, ASSEMBLY, BINARY = FORMATS = ("gpu", "gpu-asm", "gpu-obj")


def device_text(module: ModuleOp, fmt: str) -> str:
    source = DeviceSource.of(module)
    return source.text if fmt == SOURCE else source.assembly()


def cut_device_text(module: ModuleOp, text: str, kernels: Collection[str]) -> str:
    """The functions that these kernels launch. In any language, a blank line precedes each."""
    parts = []
    for kernel in json.loads(native_op(module).interface.data)["gpu_kernels"]:
        definition = rf'\b{kernel["symbol"]}"?[(:].*?^(}}|\.Lfunc_end\d+:)$'
        if belongs(kernel["name"], kernels) and (found := re.search(definition, text, re.M | re.S)):
            parts.append(text[text.rfind("\n\n", 0, found.start()) + 1 : found.end()].strip())
    return "\n\n".join(parts) + "\n"


def write_binary(module: ModuleOp, path: PathLike) -> None:
    content = DeviceSource.of(module).binary()
    with atomic_write(path) as stream:
        stream.write(content)


class DeviceModule:
    """The one item of a build's `imported_modules`: its GPU's kernels."""

    def __init__(self, module: ModuleOp) -> None:
        self._module, self._gpu = module, DeviceSource.of(module).gpu
        self.type_key = "hip" if self._gpu.kind == "rocm" else "cuda"

    def _format(self, name: str) -> str:
        known = {"cu" if self._gpu.kind == "cuda" else "ll": SOURCE, "asm": ASSEMBLY, "s": ASSEMBLY}
        known |= {"o": BINARY} if self._gpu.kind == "rocm" else {"ptx": ASSEMBLY}
        known |= {"fatbin": BINARY} if self._gpu.kind == "cuda" else {}
        if name not in known:
            raise StepwellError(
                f"code for {self._gpu.kind} has no format '{name}'" + suggest(name, known)
            )
        return known[name]

    def get_source(self, fmt: str = "") -> str:
        """By default CUDA C for `cuda` and LLVM IR for the others; "asm" is PTX or AMDGPU's."""
        if (chosen := self._format(fmt) if fmt else SOURCE) == BINARY:
            raise StepwellError(f"the format '{fmt}' is not text; write it with save")
        return device_text(self._module, chosen)

    def save(self, file_name: PathLike, fmt: str = "") -> None:
        """Write a .cu, .ll, .ptx, .s, .fatbin or AMDGPU .o, whichever the target has."""
        if (chosen := self._format(fmt or Path(file_name).suffix[1:])) == BINARY:
            write_binary(self._module, file_name)
        else:
            write_text(file_name, device_text(self._module, chosen))
