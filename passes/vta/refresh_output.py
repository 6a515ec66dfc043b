"""Make what a store reads the same in the simulator and in the hardware.

The hardware stores from a separate SRAM, which only ALU steps and products keep right. So
accumulators that were merely loaded or reset are first shifted by zero.
"""

from collections.abc import Hashable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from stepwell.dialects import tir, vta
from stepwell.dialects.tir.ranges import extremes
from stepwell.passes.rewriting import rewrite
from stepwell.targets.vta.config import AluOpcode


def _guards(op: Operation) -> set[Hashable]:
    """What must hold for the op to run: each condition, and that no loop around it is empty."""
    guards: set[Hashable] = set()
    while (outer := op.parent_op()) is not None:
        if isinstance(outer, tir.ForOp) and outer.parent is not None:
            if extremes(spare := outer.indices[1] - outer.indices[0] - 1, outer.parent)[0] < 0:
                guards.add(spare)
        elif isinstance(outer, tir.IfOp):
            test, taken = outer.condition.owner, op.parent_region() is outer.regions[0]
            guards.update(test.indices if taken and isinstance(test, tir.TestOp) else [op.parent])
        op = outer
    return guards


def _is_stored_as_it_is(op: vta.LoadOp | vta.ResetOp) -> bool:
    home = vta.sram_of(op.written).parent
    assert home is not None
    ops = [inner for inner in home.walk() if isinstance(inner, vta.InstructionOp)]
    for later in ops[ops.index(op) + 1 :]:
        if isinstance(later, vta.StoreOp) and later.sram is op.written:
            return True
        computes = later.written is op.written and not isinstance(later, vta.LoadOp | vta.ResetOp)
        if computes and _guards(later) <= _guards(op):  # a sum may have no terms
            return False
    return False


class Refresh(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: vta.LoadOp | vta.ResetOp, rewriter: PatternRewriter) -> None:
        if not _is_stored_as_it_is(op):
            return
        levels = op.levels if isinstance(op, vta.ResetOp) else [vta.Level(op.block.footprint, (1,))]
        settings = vta.AluImmediateOp.settings(AluOpcode.SHR, 0)
        shift = vta.AluImmediateOp.of([op.written], op.indices[:1], levels, settings)
        rewriter.insert(shift, InsertPoint.after(op))


@dataclass(frozen=True)
class RefreshOutputPass(ModulePass):
    """Pass accumulators through the ALU if they would be stored straight after a load or reset."""

    name = "vta-refresh-output"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, Refresh(), repeat=False)
