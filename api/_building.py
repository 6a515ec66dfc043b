"""From a module at any level to native code and parameters."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from stepwell import reference
from stepwell.dialects import tir
from stepwell.dialects.module import target_of
from stepwell.dialects.types import Array
from stepwell.lowering.llvm import codegen
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.runtime import archive
from stepwell.runtime.executable import Executable
from stepwell.runtime.library import Library, load_object
from stepwell.runtime.machine import check_can_run
from stepwell.runtime.memory import allocate
from stepwell.support.errors import IRError, StepwellError
from stepwell.support.files import PathLike
from stepwell.targets.target import CpuTarget


@dataclass(frozen=True)
class Build:
    target: CpuTarget
    interface: dict[str, Any]
    code: bytes
    params: dict[str, Array]
    """Views of `param_memory`, which is laid out as the code expects."""
    param_memory: Array

    def load_library(self) -> Library:
        check_can_run(self.interface["target"])
        return load_object(self.code)

    def load(self) -> Executable:
        return Executable(self.interface, self.load_library(), self.param_memory)

    def save(self, path: PathLike, *, as_library: bool = False) -> None:
        library = codegen.link_shared_library(self.code, self.target)
        if as_library and library is None:
            raise StepwellError(
                f"cannot write '{path}': no C compiler here can link for {self.target.triple}; "
                "install one, or export a .tar, which needs none"
            )
        name = archive.OBJECT if library is None else archive.SHARED_LIBRARY
        archive.write_archive(
            path, self.interface, name, library or self.code, self.params, as_library=as_library
        )

    def export(self, path: PathLike) -> None:
        if (suffix := Path(path).suffix) not in (".tar", ".so", ".dylib"):
            raise StepwellError(f"cannot export to '{path}': the name must end in .tar or .so")
        self.save(path, as_library=suffix != ".tar")


def native_op(module: ModuleOp) -> tir.LlvmOp:
    return next(op for op in module.ops if isinstance(op, tir.LlvmOp))


def build(module: ModuleOp, weights: reference.Weights, options: Options) -> Build:
    """Lowers `module` in place."""
    lower(module, Level.LLVM, options)
    native, target = native_op(module), target_of(module)
    try:
        interface = json.loads(native.interface.data)
        memory, offsets = allocate(interface["memory"]["params"]), dict(interface["params"])
    except (ValueError, KeyError, TypeError):
        raise IRError("the interface of tir.llvm is not as emit-llvm wrote it") from None
    params = {}
    for name, array in reference.prepared_params(module, weights):
        if (offset := offsets.pop(name, None)) is not None:
            if not 0 <= offset <= len(memory) - array.nbytes:
                raise IRError(f"parameter '{name}' does not fit at byte {offset} of {len(memory)}")
            params[name] = np.ndarray(array.shape, array.dtype, memory.data, offset)
            params[name][...] = array
    if offsets:
        raise IRError(f"relay.prepare does not define parameter '{min(offsets)}'")
    return Build(target, interface, codegen.object_code(native.text.data, target), params, memory)
