"""Fold an explicit padding with zeros into the window of the op that reads it."""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.passes.rewriting import rewrite


class FoldPad(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: relay.ConvOp | relay.AvgPoolOp, rewriter: PatternRewriter
    ) -> None:
        if not isinstance(pad := op.input.owner, relay.PadOp) or pad.mode.data != "constant":
            return
        if not isinstance(value := pad.value.owner, relay.ConstantOp) or value.array != 0:
            return
        spatial = range(2, 2 + op.spatial_rank)
        if not isinstance(pad.before, relay.IntsAttr) or not isinstance(pad.after, relay.IntsAttr):
            return
        before, after = pad.before.data, pad.after.data
        amounts = [side[axis] for side in (before, after) for axis in spatial]
        if sum(amounts) != sum(before + after) or pad.input_types[0].size == 0:
            return
        windows = [
            replace(w, before=w.before + before[a], after=w.after + after[a])
            for w, a in zip(op.windows, spatial, strict=True)
        ]
        folded: relay.RelayOp
        if isinstance(op, relay.ConvOp):
            folded = relay.ConvOp(pad.input, op.weight, windows, op.groups.data, bool(op.widen))
        elif op.ceil_mode or (any(op.pads.data) and not op.count_pads):
            return  # the explicit zeros count, and would no longer be told from the others
        else:
            folded = relay.AvgPoolOp(pad.input, windows, count_pads=True)
        rewriter.replace(op, folded)


@dataclass(frozen=True)
class FoldPadsPass(ModulePass):
    """Move zero padding into the convolution or average pool after it."""

    name = "relay-fold-pads"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, FoldPad())
