"""Optimising LLVM IR, and making object code, assembly or a shared library of it."""

import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import llvmlite.binding as llvm

from stepwell.support.errors import IRError
from stepwell.targets.cpus import BASELINE
from stepwell.targets.target import CpuTarget


@functools.cache
def _initialise() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def _optimised(text: str, target: CpuTarget) -> tuple[llvm.TargetMachine, llvm.ModuleRef]:
    _initialise()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=BASELINE[target.architecture],
        features=",".join(f"+{feature}" for feature in sorted(target.features)),
        opt=3,
        reloc="pic",
        codemodel="small",
    )
    try:
        module = llvm.parse_assembly(text, llvm.create_context())
        module.verify()
    except RuntimeError as error:
        raise IRError(f"the LLVM IR is not valid: {str(error).strip()[:600]}") from None
    module.data_layout = str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # The schedule has already said what is a vector.
    options.loop_vectorization = options.slp_vectorization = options.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine, module


def object_code(text: str, target: CpuTarget) -> bytes:
    machine, module = _optimised(text, target)
    return bytes(machine.emit_object(module))


def assembly(text: str, target: CpuTarget) -> str:
    machine, module = _optimised(text, target)
    return str(machine.emit_assembly(module))


def link_shared_library(code: bytes, target: CpuTarget) -> bytes | None:
    """The object as a shared library, or None if this machine has no working linker for it."""
    compiler = os.environ.get("CC", "").split() or ["cc"]
    if not target.is_host_platform or shutil.which(compiler[0]) is None:
        return None
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        Path(folder, "mod.o").write_bytes(code)
        command = [*compiler, "-shared", "-o", "mod.so", "mod.o", "-lm", "-pthread"]
        linked = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        return Path(folder, "mod.so").read_bytes() if linked.returncode == 0 else None
