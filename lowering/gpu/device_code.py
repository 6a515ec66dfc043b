"""A module's kernels as source for its GPU, and that source compiled into the host's object."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import TARGET, target_of
from stepwell.dialects.text import print_module
from stepwell.dialects.tir.gpu import Grid, gpu_kernels
from stepwell.lowering.gpu import cuda_source, llvm_kernels
from stepwell.lowering.gpu.kernels import MOST_ARGUMENTS
from stepwell.support.errors import IRError
from stepwell.support.gpu_abi import DEVICE_CODE_SYMBOL, DeviceCode
from stepwell.targets.gpu import Gpu


class Generator(NamedTuple):
    language: str
    source: Callable[[Sequence[func.FuncOp], Gpu, list[str]], str]
    assembly: Callable[[str, Gpu], str]
    binary: Callable[[str, Gpu], bytes]


_LLVM = Generator("llvm", llvm_kernels.source, llvm_kernels.assembly, llvm_kernels.binary)
GENERATORS = {
    "cuda": Generator("cuda", cuda_source.source, cuda_source.assembly, cuda_source.binary),
    "nvptx": _LLVM,
    "rocm": _LLVM,
}


def emit_device_code(module: ModuleOp, gpu: Gpu, failures: list[str]) -> list[tir.DeviceCodeOp]:
    """The source, and the TIR that it came from. The messages of checks join `failures`."""
    kernels, generator = gpu_kernels(module), GENERATORS[gpu.kind]
    for kernel in kernels:
        if len(kernel.args) > MOST_ARGUMENTS:
            raise IRError(
                f"{describe(Grid.of(kernel).root)}: a kernel would take {len(kernel.args)} tensors "
                f"and sizes, and a GPU allows {MOST_ARGUMENTS}; divide the operation into several"
            )
    alone = ModuleOp([kernel.clone() for kernel in kernels], {TARGET: module.attributes[TARGET]})
    return [
        tir.DeviceCodeOp(generator.language, generator.source(kernels, gpu, failures)),
        tir.DeviceCodeOp("tir", print_module(alone, locations=True)),
    ]


def _text(module: ModuleOp, language: str) -> str:
    for op in module.ops:
        if isinstance(op, tir.DeviceCodeOp) and op.language.data == language:
            return op.text.data
    raise IRError(f'a module of LLVM IR for this GPU needs a tir.device_code "{language}"')


class DeviceSource(NamedTuple):
    text: str
    gpu: Gpu

    @classmethod
    def of(cls, module: ModuleOp) -> "DeviceSource":
        """The module is LLVM IR for a GPU."""
        gpu = target_of(module).gpu
        assert gpu is not None
        return cls(_text(module, GENERATORS[gpu.kind].language), gpu)

    def assembly(self) -> str:
        return GENERATORS[self.gpu.kind].assembly(self.text, self.gpu)

    def binary(self) -> bytes:
        return GENERATORS[self.gpu.kind].binary(self.text, self.gpu)


def device_constant(module: ModuleOp) -> str:
    """LLVM IR for the host's object, so that its device code goes wherever it is saved or sent."""
    if target_of(module).gpu is None:
        return ""
    content = DeviceCode.of(DeviceSource.of(module).binary(), _text(module, "tir")).packed()
    escaped = "\\" + content.hex("\\")
    return f'\n@{DEVICE_CODE_SYMBOL} = constant [{len(content)} x i8] c"{escaped}"\n'
