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
from pathlib import Path

import llvmlite.binding as llvm
import numpy as np
import pytest

from stepwell.dialects import tir
from stepwell.dialects.module import entry_of
from stepwell.dialects.tir.gpu import Grid, gpu_kernels
from stepwell.lowering.gpu import cuda_source, llvm_kernels
from stepwell.lowering.gpu.kernels import kernel_symbol
from stepwell.lowering.gpu.llvm_devices import device_machine
from stepwell.lowering.llvm.codegen import optimise, parse
from stepwell.lowering.llvm.platforms import target_machine
from stepwell.support.index import substitute
from stepwell.targets.target import parse_target

_HERE = Path(__file__).parent
_MOST_ARGUMENTS = 128
_FOR_CUDA = ["-include", _HERE / "cuda.h", "-ffp-contract=off", "-fno-strict-aliasing"]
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
        r"@llvm\.nvvm\.read\.ptx\.sreg\.laneid": "@gpu_laneid",
        r"@llvm\.nvvm\.barrier[\w.]+": "@gpu_barrier",
        r"@llvm\.nvvm\.shfl[\w.]+": "@gpu_shuffle",
        r"@__nv_": "@",
        r"^(attributes #\d+ = ).*": r"\1{ nounwind }",  # here a call runs other threads
        r"(llvm\.mem\w+)(\.p\d)+": r"\1.p0.p0",
    }.items():
        text = re.sub(pattern, replacement, text, flags=re.M)
    return target_machine(parse_target("llvm")).emit_object(parse(text, llvm.create_context()))


class CpuKernels:
    """`source` is what the generator for `gpu` wrote."""

    def __init__(self, source, gpu):
        linked = [_threads()._name, "-Wl,--no-undefined"]
        if gpu.kind == "cuda":
            code = source.replace("#include <cuda_fp16.h>", "").encode()
            self._library = _load(".cpp", code, *_FOR_CUDA, *_SANITIZED, *linked)
        else:
            self._library = _load(".o", _for_this_cpu(source, gpu), *linked)

    def launch(self, symbol, grid, block, arguments):
        """The sizes are along x, y and z. The last argument is the address of the status."""
        sizes = [(ctypes.c_int * 3)(*shape) for shape in (grid, block)]
        values = (ctypes.c_int64 * _MOST_ARGUMENTS)(*arguments)
        outcome = _threads().gpu_launch(self._library[symbol], *sizes, values)
        assert outcome != -1, f"the threads of {symbol} wait for each other for ever"
        assert outcome == 0, f"{symbol} stopped with {signal.Signals(outcome).name}"


def run_generated(module, gpu, arguments):
    """Run a module of low TIR whose entry only launches kernels, on these arrays and sizes.

    Returns the message of the check that failed, if any did.
    """
    generator, failures = cuda_source if gpu.kind == "cuda" else llvm_kernels, []
    code = CpuKernels(generator.source(gpu_kernels(module), gpu, failures), gpu)
    entry, status = entry_of(module), np.zeros(1, np.int32)
    numbers = [a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments]
    values = dict(zip(entry.args, numbers, strict=False))
    for op in list(entry.body.block.ops)[:-1]:
        kernel, actual = op.kernel, [values[operand] for operand in op.operands]
        grid, formal = Grid.of(kernel), dict(zip(kernel.args, actual, strict=True))
        blocks = [substitute(grid.size(axis), formal) for axis in reversed(tir.BLOCK_AXES)]
        code.launch(kernel_symbol(kernel), blocks, grid.block_shape, [*actual, status.ctypes.data])
    return failures[status[0] - 1] if status[0] else None
