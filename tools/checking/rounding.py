"""How far rounding may move a quantised model's answer.

A float that is one bit off can round to the next int8, which is a far larger error than floats
make. But where only exactly specified arithmetic leads to a `relay.quantize`, nothing may move.
"""

import numpy as np
from xdsl.dialects.builtin import FloatAttr, ModuleOp, f64
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.module import functions, is_private
from stepwell.passes.relay.weight_only import WeightOnly

_SCALE_NUDGE = 2**-12
_EXACT = (
    relay.AbsOp,
    relay.CastOp,
    relay.CopyOp,
    relay.DequantizeOp,
    relay.DivideOp,
    relay.MaximumOp,
    relay.MaxPoolOp,
    relay.MinimumOp,
    relay.MultiplyOp,
    relay.NegativeOp,
    relay.ReluOp,
    relay.WhereOp,
)


def _is_exact(op: Operation) -> bool:
    """Whether compiled code must give the reference's bits, from the same operands."""
    if not isinstance(op, relay.RelayOp):
        return False
    if isinstance(op, relay.AddOp | relay.SubtractOp) and op.type.dtype.kind == "f":
        return not any(isinstance(operand.owner, relay.MultiplyOp) for operand in op.operands)
    moves = op.FUSION in (relay.FusionKind.MOVEMENT, relay.FusionKind.SOURCE)
    return moves or op.type.dtype.kind != "f" or isinstance(op, _EXACT)


def with_nudged_scales(module: ModuleOp, seed: int) -> ModuleOp:
    """A copy in which each `relay.quantize` of inexact floats rounds a few of them differently."""
    copy, generator, weight_only = module.clone(), np.random.default_rng(seed), WeightOnly()
    for function in functions(copy):
        inexact: set[SSAValue] = set(function.args if is_private(function) else ())
        for op in function.body.block.ops:
            if isinstance(op, relay.QuantizeOp):
                if op.input in inexact:
                    scale = op.step * (1 + _SCALE_NUDGE * generator.uniform(-1, 1))
                    op.scale = FloatAttr(scale, f64)
            elif not _is_exact(op) or inexact.intersection(op.operands):
                inexact.update(result for result in op.results if result not in weight_only)
    return copy
