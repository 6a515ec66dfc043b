"""Kernels through LLVM: PTX for `nvptx`, and an AMDGPU object for `rocm`."""

from collections.abc import Sequence

import llvmlite.binding as llvm
from xdsl.dialects import func

from stepwell.lowering.gpu.analysis import GridRanges
from stepwell.lowering.gpu.llvm_body import KernelEmitter
from stepwell.lowering.gpu.llvm_devices import device_machine, device_module
from stepwell.lowering.gpu.llvm_libdevice import link_libdevice
from stepwell.lowering.llvm.codegen import optimise, parse
from stepwell.targets.gpu import Gpu


def source(kernels: Sequence[func.FuncOp], gpu: Gpu, failures: list[str]) -> str:
    """LLVM IR, not yet optimised. The messages of the kernels' checks join `failures`."""
    module, ranges = device_module(gpu), GridRanges()
    for kernel in kernels:
        KernelEmitter(module, kernel, failures, ranges).emit()
    return str(module)


def _optimised(source: str, gpu: Gpu) -> llvm.ModuleRef:
    machine, context = device_machine(gpu), llvm.create_context()
    module = parse(source, context)
    link_libdevice(module, context)
    optimise(module, machine)
    return module


def assembly(source: str, gpu: Gpu) -> str:
    """PTX, or AMDGPU assembly."""
    return str(device_machine(gpu).emit_assembly(_optimised(source, gpu)))


def binary(source: str, gpu: Gpu) -> bytes:
    """PTX, which a driver loads as text, or a relocatable AMDGPU ELF object."""
    if gpu.kind == "rocm":
        return bytes(device_machine(gpu).emit_object(_optimised(source, gpu)))
    return assembly(source, gpu).encode()
