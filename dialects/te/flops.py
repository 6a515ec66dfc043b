"""Counting a kernel's floating-point operations, from its tensor expressions."""

import math

from xdsl.dialects import arith
from xdsl.dialects.builtin import AnyFloat
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, Region

from stepwell.dialects import te, tir


def _cost(op: Operation) -> int:
    if op.regions:
        return max(map(_region_cost, op.regions))  # of two branches, the dearer
    if isinstance(op, tir.MulAddOp):
        return 2
    computes = op.dialect_name() in ("arith", "math") and not isinstance(op, arith.ConstantOp)
    return int(computes and isinstance(op.results[0].type, AnyFloat))


def _region_cost(region: Region) -> int:
    return sum(_cost(op) for block in region.blocks for op in block.ops)


def count_flops(kernel: FuncOp) -> int | None:
    """None if the kernel has a stage whose work its shape does not tell."""
    total = 0
    for stage in kernel.body.block.ops:
        if not isinstance(stage, te.StageOp):
            continue
        sizes = [extent for extent in stage.extents if isinstance(extent, int)]
        if not isinstance(stage, te.ComputeOp) or len(sizes) < len(stage.extents):
            return None
        total += math.prod(sizes) * sum(map(_region_cost, stage.regions))
    return total
