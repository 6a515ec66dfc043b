"""What LLVM must be told differently for NVIDIA's GPUs and for AMD's."""

import functools
import math
from abc import abstractmethod
from collections.abc import Sequence

import llvmlite.binding as llvm
from llvmlite import ir
from xdsl.ir import Operation

from stepwell.dialects.locations import describe
from stepwell.lowering.gpu.llvm_libdevice import libdevice_symbol
from stepwell.lowering.llvm.platforms import initialise_targets
from stepwell.lowering.llvm.values import INT32, CodeModule, call_external
from stepwell.support.errors import IRError
from stepwell.targets.gpu import Gpu

GLOBAL, SHARED = ir.PointerType(addrspace=1), ir.PointerType(addrspace=3)
_PTX_VERSIONS = {
    "sm_75": 63,
    "sm_80": 70,
    "sm_86": 71,
    "sm_87": 74,
    "sm_89": 78,
    "sm_90": 78,
    "sm_100": 86,
    "sm_120": 87,
}
"""The first that has each architecture, so that any driver which knows the GPU loads the PTX."""


@functools.cache
def _initialise() -> None:
    initialise_targets()
    llvm.set_option("stepwell", "--nvptx-short-ptr")  # shared memory has 32-bit addresses


def device_machine(gpu: Gpu) -> llvm.TargetMachine:
    _initialise()
    if gpu.kind == "rocm":
        triple, features = "amdgcn-amd-amdhsa", f"+wavefrontsize{gpu.warp_size}"
    else:
        triple, features = "nvptx64-nvidia-cuda", f"+ptx{_PTX_VERSIONS[gpu.architecture]}"
    return llvm.Target.from_triple(triple).create_target_machine(
        cpu=gpu.architecture, features=features, opt=3, codemodel="default"
    )


class DeviceModule(CodeModule):
    converts_halves, multiply_add = True, "fma"
    calling_convention: str
    private: ir.PointerType
    """To a thread's own memory."""
    axis_registers: dict[str, str]

    def __init__(self, gpu: Gpu) -> None:
        super().__init__("stepwell")
        machine = device_machine(gpu)
        self.gpu, self.triple, self.data_layout = gpu, machine.triple, str(machine.target_data)

    def position(self, builder: ir.IRBuilder, axis: str, end: int) -> ir.Value:
        """Of the thread along an axis such as `blockIdx.x`, which is below `end`."""
        group, direction = axis.split(".")
        value = call_external(builder, f"{self.axis_registers[group]}.{direction}", INT32, [])
        return self._below(value, end)

    def position_again(self, builder: ir.IRBuilder, axis: str, end: int) -> ir.Value:
        """The same, as a value that LLVM cannot tell is the same, where that saves registers."""
        return self.position(builder, axis, end)

    def _below(self, value: ir.Instruction, end: int) -> ir.Value:
        value.set_metadata("range", self.add_metadata([INT32(0), INT32(end)]))
        return value

    def _set_flag(self, name: str, value: int) -> None:
        overrides = INT32(4)
        self.add_named_metadata("llvm.module.flags", [overrides, name, INT32(value)])

    @abstractmethod
    def launch_bounds(self, block_shape: Sequence[int]) -> list[str]:
        """The attributes of a kernel that is only launched with such blocks."""

    @abstractmethod
    def barrier(self, builder: ir.IRBuilder) -> None: ...

    @abstractmethod
    def shuffle(
        self, builder: ir.IRBuilder, word: ir.Value, bits: int, whole_warp: bool
    ) -> ir.Value:
        """Exchange an int32. `whole_warp` says that all its threads get here together."""


class _NvidiaModule(DeviceModule):
    calling_convention, private = "ptx_kernel", ir.PointerType()

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu)
        self.axis_registers = {
            "blockIdx": "llvm.nvvm.read.ptx.sreg.ctaid",
            "threadIdx": "llvm.nvvm.read.ptx.sreg.tid",
        }
        self._set_flag("nvvm-reflect-prec-sqrt", 1)  # for libdevice

    def position_again(self, builder: ir.IRBuilder, axis: str, end: int) -> ir.Value:
        register = self.axis_registers[axis[:-2]].rpartition(".")[2] + axis[-2:]
        value = builder.asm(ir.FunctionType(INT32, []), f"mov.u32 $0, %{register};", "=r", [], True)
        return self._below(value, end)

    def launch_bounds(self, block_shape: Sequence[int]) -> list[str]:
        return [f'"nvvm.reqntid"="{",".join(map(str, block_shape))}"']

    def barrier(self, builder: ir.IRBuilder) -> None:
        call_external(builder, "llvm.nvvm.barrier.cta.sync.aligned.all", ir.VoidType(), [INT32(0)])

    def shuffle(
        self, builder: ir.IRBuilder, word: ir.Value, bits: int, whole_warp: bool
    ) -> ir.Value:
        members = INT32(-1)
        if not whole_warp:  # to wait for a thread that took another branch could hang
            lane = call_external(builder, "llvm.nvvm.read.ptx.sreg.laneid", INT32, [])
            pair = (builder.shl(INT32(1), k) for k in (lane, builder.xor(lane, INT32(bits))))
            members = builder.or_(*pair)
        arguments = [members, word, INT32(bits), INT32(self.gpu.warp_size - 1)]
        return call_external(builder, "llvm.nvvm.shfl.sync.bfly.i32", INT32, arguments)

    def c_function(self, op: Operation, name: str, signature: ir.FunctionType) -> ir.Function:
        symbol = libdevice_symbol(op, name, signature)
        return self.globals.get(symbol) or ir.Function(self, signature, symbol)


class _AmdModule(DeviceModule):
    calling_convention, private = "amdgpu_kernel", ir.PointerType(addrspace=5)

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu)
        self.axis_registers = {
            "blockIdx": "llvm.amdgcn.workgroup.id",
            "threadIdx": "llvm.amdgcn.workitem.id",
        }
        self._set_flag("amdhsa_code_object_version", 500)

    def launch_bounds(self, block_shape: Sequence[int]) -> list[str]:
        threads = math.prod(block_shape)
        return [
            f'"amdgpu-flat-work-group-size"="{threads},{threads}"',
            '"uniform-work-group-size"="true"',
        ]

    def barrier(self, builder: ir.IRBuilder) -> None:
        builder.fence("release", "workgroup")  # the instruction alone orders no memory
        call_external(builder, "llvm.amdgcn.s.barrier", ir.VoidType(), [])
        builder.fence("acquire", "workgroup")

    def shuffle(
        self, builder: ir.IRBuilder, word: ir.Value, bits: int, whole_warp: bool
    ) -> ir.Value:
        lane = INT32(0)
        for half in ("lo", "hi")[: self.gpu.warp_size // 32]:
            lane = call_external(builder, f"llvm.amdgcn.mbcnt.{half}", INT32, [INT32(-1), lane])
        byte = builder.shl(builder.xor(lane, INT32(bits)), INT32(2))
        return call_external(builder, "llvm.amdgcn.ds.bpermute", INT32, [byte, word])

    def c_function(self, op: Operation, name: str, signature: ir.FunctionType) -> ir.Function:
        raise IRError(
            f"{describe(op)}: needs {name}, and rocm has no maths library; of such functions it "
            "computes exp, log, tanh and erf, in float32 and float16"
        )


def device_module(gpu: Gpu) -> DeviceModule:
    return _AmdModule(gpu) if gpu.kind == "rocm" else _NvidiaModule(gpu)
