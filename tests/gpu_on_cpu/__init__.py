"""Running generated device code on this CPU. The emulator runs TIR, so it cannot check that code.

CUDA C is compiled by g++, which traps what C leaves undefined, and a misaligned access. The LLVM IR
of `nvptx` is optimised for the GPU, and only then compiled for the CPU.
"""

import ctypes
import functools
import re
import shutil
import signal
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import llvmlite.binding as llvm
import pytest

from stepwell import RunError
from stepwell.dialects import tir
from stepwell.dialects.module import entry_of, target_of
from stepwell.dialects.tir.gpu import Grid, gpu_kernels
from stepwell.lowering.gpu.device_code import GENERATORS
from stepwell.lowering.gpu.kernels import kernel_symbol
from stepwell.lowering.gpu.llvm_devices import device_machine
from stepwell.lowering.llvm.codegen import optimise, parse
from stepwell.lowering.llvm.platforms import target_machine
from stepwell.support.drivers import LOADERS
from stepwell.support.index import substitute
from stepwell.targets.target import parse_target
from tests.harness import parsed

_HERE = Path(__file__).parent
_MOST_ARGUMENTS = 128
_FOR_CUDA = ["-include", _HERE / "cuda.h", "-ffp-contract=off", "-fno-strict-aliasing"]
_STRICT = ["-Werror=narrowing"]  # as nvcc can be
_SANITIZED = ["-fsanitize=undefined,float-cast-overflow", "-fsanitize-undefined-trap-on-error"]


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="stepwell-test-")


def _load(suffix, code, *options):
    if shutil.which("g++") is None:
        pytest.skip("running device code on the CPU needs g++")
    source = Path(tempfile.mkdtemp(dir=_folder().name), "code" + suffix)
    source.write_bytes(code)
    library = source.with_suffix(".so")
    command = ["g++", "-std=c++17", "-shared", "-fPIC", "-o", library, source, *options]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr[:4000]
    return ctypes.CDLL(str(library))


@functools.cache
def _threads():
    return _load(".cpp", (_HERE / "threads.cpp").read_bytes())


def _for_this_cpu(source, gpu):
    module = parse(source, llvm.create_context())
    optimise(module, device_machine(gpu))
    text = str(module)
    for pattern, replacement in {
        r"^target .*| ptx_kernel| addrspace\(\d\)": "",
        r"@llvm\.nvvm\.read\.ptx\.sreg\.(\w+)\.([xyz])": r"@gpu_\1_\2",
        r'asm sideeffect "mov\.u32 \$0, %(\w+)\.([xyz]);", "=r"': r"@gpu_\1_\2",
        r"@llvm\.nvvm\.read\.ptx\.sreg\.laneid": "@gpu_laneid",
        r"@llvm\.nvvm\.barrier[\w.]+": "@gpu_barrier",
        r"@llvm\.nvvm\.shfl[\w.]+": "@gpu_shuffle",
        r"@__nv_": "@",
        r"^(attributes #\d+ = ).*": r"\1{ nounwind }",  # here a call runs other threads
        r"(llvm\.mem\w+)(\.p\d)+": r"\1.p0.p0",
    }.items():
        text = re.sub(pattern, replacement, text, flags=re.M)
    # Several now have one name, and what was assembly has no declaration.
    positions = [f"@gpu_{name}_{axis}" for name in ("tid", "ctaid") for axis in "xyz"]
    declarations = {name: f"declare i32 {name}()" for name in positions}
    pattern = re.compile(r"^declare [^@]*(@[\w.]+).*", re.M)
    declarations |= {found[1]: found[0] for found in pattern.finditer(text)}
    text = "\n".join([pattern.sub("", text), *declarations.values()])
    return target_machine(parse_target("llvm")).emit_object(parse(text, llvm.create_context()))


class CpuKernels:
    """The code that `kind` generates for a module's kernels, with the emulator's interface."""

    def __init__(self, module, kind):
        gpu, self._failures = replace(target_of(module).gpu, kind=kind), []
        self._kernels = {kernel.sym_name.data: kernel for kernel in gpu_kernels(module)}
        source = GENERATORS[kind].source(gpu_kernels(module), gpu, self._failures)
        linked = [_threads()._name, "-Wl,--no-undefined"]
        if kind == "cuda":
            code = source.replace("#include <cuda_fp16.h>", "").encode()
            self._library = _load(".cpp", code, *_FOR_CUDA, *_STRICT, *_SANITIZED, *linked)
        else:
            self._library = _load(".o", _for_this_cpu(source, gpu), *linked)

    def launch(self, name, arguments):
        """Returns the message of the check that failed, if any did."""
        kernel, status = self._kernels[name], ctypes.c_int32()
        grid, formal = Grid.of(kernel), dict(zip(kernel.args, arguments, strict=True))
        blocks = [substitute(grid.size(axis), formal) for axis in reversed(tir.BLOCK_AXES)]
        sizes = [(ctypes.c_int * 3)(*shape) for shape in (blocks, grid.block_shape)]
        values = (ctypes.c_int64 * _MOST_ARGUMENTS)(*arguments, ctypes.addressof(status))
        outcome = _threads().gpu_launch(self._library[kernel_symbol(kernel)], *sizes, values)
        assert outcome != -1, f"the threads of {name} wait for each other for ever"
        assert outcome == 0, f"{name} stopped with {signal.Signals(outcome).name}"
        return self._failures[status.value - 1] if status.value else None


def replace_emulator(monkeypatch, kind):
    """The device `emulate` then runs the code that `kind` generates from a build's kernels."""
    monkeypatch.setitem(LOADERS, "emulate", lambda: lambda text: CpuKernels(parsed(text), kind))


def run_generated(module, kind, arrays):
    """Run a module of low TIR whose entry only launches kernels. It compiles no host code."""
    kernels, entry = CpuKernels(module, kind), entry_of(module)
    addresses = dict(zip(entry.args, (array.ctypes.data for array in arrays), strict=False))
    for op in list(entry.body.block.ops)[:-1]:
        if failure := kernels.launch(op.callee.string_value(), [addresses[v] for v in op.operands]):
            raise RunError(failure)
