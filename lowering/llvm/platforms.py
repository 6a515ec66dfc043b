"""What LLVM must be told about each architecture."""

import dataclasses
import functools

import llvmlite.binding as llvm
from llvmlite import ir

from stepwell.targets.cpus import BASELINE
from stepwell.targets.target import CpuTarget

SPIN_HINTS = {
    "x86_64": ("call void @llvm.x86.sse2.pause()", "declare void @llvm.x86.sse2.pause()"),
    "aarch64": ("call void @llvm.aarch64.isb(i32 15)", "declare void @llvm.aarch64.isb(i32)"),
    "armv7": ("call void @llvm.arm.hint(i32 1)", "declare void @llvm.arm.hint(i32)"),
    "riscv64": ("call void @llvm.riscv.pause()", "declare void @llvm.riscv.pause()"),
}
"""The instruction that a waiting thread runs, and its declaration."""
_HARMLESS_FEATURES = {
    "armv7": {"use-misched"},  # the older scheduler loads far ahead, and spills
    "riscv64": {"zihintpause"},  # a processor without it runs `pause` as a no-op
}
"""These ask nothing of the processor, so an archive does not record them."""


@functools.cache
def initialise_targets() -> None:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()


def target_machine(target: CpuTarget) -> llvm.TargetMachine:
    initialise_targets()
    features = target.features | _HARMLESS_FEATURES.get(target.architecture, set())
    return llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=BASELINE[target.architecture],
        features=",".join(f"+{feature}" for feature in sorted(features)),
        opt=3,
        reloc="pic",
        codemodel="small",
        abiname="lp64d" if target.architecture == "riscv64" else "",
    )


def cost_model(target: CpuTarget) -> llvm.TargetMachine:
    """The machine to optimise for. For scalar RISC-V, LLVM unrolls no loop that has a vector."""
    if target.architecture == "riscv64":
        target = dataclasses.replace(target, features=target.features | {"v"})
    return target_machine(target)


@functools.cache
def data_layout(target: CpuTarget) -> str:
    """Text must state it: the parser gives each access the alignment that the layout implies."""
    return str(target_machine(target).target_data)


def c_integer_attributes(target: CpuTarget, type_: ir.Type) -> list[str]:
    """RISC-V passes a 32-bit integer, signed or not, with its sign extended."""
    return ["signext"] if target.architecture == "riscv64" and type_ == ir.IntType(32) else []
