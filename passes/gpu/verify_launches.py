"""Refuse a kernel that the device could not launch."""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import target_of
from stepwell.dialects.tir.gpu import Grid, gpu_kernels
from stepwell.dialects.tir.memory import root_of
from stepwell.passes.gpu.statements import scope_of
from stepwell.support.errors import IRError, ScheduleError
from stepwell.support.memory import align
from stepwell.targets.gpu import LONGEST_AXES, MOST_LOCAL_BYTES, MOST_THREADS, VECTOR_BYTES, Gpu


def _verify_kernel(kernel: func.FuncOp, gpu: Gpu) -> None:
    grid = Grid.of(kernel)
    for axis, loop in grid.loops.items():
        if isinstance(size := grid.size(axis), int) and size > LONGEST_AXES[axis]:
            raise ScheduleError(
                f"{describe(loop)}: {size:,} iterations are bound to {axis}, which can take "
                f"{LONGEST_AXES[axis]:,}; split the loop, or use another axis"
            )
    if (threads := math.prod(grid.block_shape)) > MOST_THREADS:
        raise ScheduleError(
            f"{describe(grid.root)}: a block of {' x '.join(map(str, grid.block_shape))} has "
            f"{threads:,} threads, and a GPU allows {MOST_THREADS:,}; bind shorter loops"
        )
    allocs = [op for op in kernel.walk() if isinstance(op, tir.AllocOp)]
    for scope, owner, most in (
        ("shared", "block", gpu.shared_bytes),
        ("local", "thread", MOST_LOCAL_BYTES),
    ):
        sizes = {
            op: align(op.result.type.static_bytes, VECTOR_BYTES)
            for op in allocs
            if scope_of(op.result) == scope
        }
        if (total := sum(sizes.values())) > most:
            largest = max(sizes, key=sizes.__getitem__)
            raise ScheduleError(
                f"{describe(largest)}: a {owner} needs {total:,} bytes of {scope} memory, "
                f"{sizes[largest]:,} of them for %{largest.result.name_hint or 'buffer'}, and "
                f"{gpu.architecture} allows {most:,}; use smaller tiles"
            )
    for op in kernel.walk():
        if isinstance(op, tir.ShuffleOp) and op.bits.data >= gpu.warp_size:
            raise IRError(
                f"{describe(op)}: a warp of {gpu.architecture} has {gpu.warp_size} threads"
            )


def verify_launches(module: ModuleOp, gpu: Gpu) -> None:
    for kernel in gpu_kernels(module):
        _verify_kernel(kernel, gpu)
    for op in module.walk():
        for value in (
            op.operands if isinstance(op, func.CallOp | tir.CallOp | tir.LaunchGridOp) else ()
        ):
            if root_of(value)[1] % VECTOR_BYTES != 0:
                raise IRError(
                    f"{describe(op)}: a buffer that is passed on must start at a multiple of "
                    f"{VECTOR_BYTES} bytes, not at {root_of(value)[1]}"
                )


@dataclass(frozen=True)
class VerifyLaunchesPass(ModulePass):
    """Check each kernel's grid, block and memory against the GPU's limits."""

    name = "gpu-verify-launches"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (gpu := target_of(op).gpu) is None:
            raise IRError(f"{self.name} needs a GPU as the target, not '{target_of(op).text}'")
        verify_launches(op, gpu)
