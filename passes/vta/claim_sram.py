"""Buffers whose scope is one of VTA's SRAMs become `vta.sram`."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir, vta
from stepwell.passes.rewriting import rewrite
from stepwell.passes.vta.nests import refuse, verify_for


class ClaimBuffer(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.AllocOp, rewriter: PatternRewriter) -> None:
        if op.scope is None or (memory := vta.SCOPES.get(op.scope.data)) is None:
            return
        type_, config = op.result.type, vta.config_of(op)
        if type_.symbols:
            refuse(op, op.result, f"its size depends on {type_.symbols[0]}; compute it in tiles")
        if (needed := type_.static_bytes // config.element_bytes(memory)) > config.depth(memory):
            refuse(
                op,
                op.result,
                f"it needs {needed} elements of {memory.name}, which has {config.depth(memory)}; "
                "use compute_at to compute it in smaller tiles",
            )
        buffer = vta.SramOp(memory, type_)
        buffer.attributes = op.attributes
        rewriter.replace(op, buffer)
        verify_for(buffer.result, buffer)


@dataclass(frozen=True)
class ClaimSramPass(ModulePass):
    """Turn each buffer with an SRAM scope into a `vta.sram`, if it has whole tiles and fits."""

    name = "vta-claim-sram"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, ClaimBuffer(), repeat=False)
