"""At inference a batch norm's statistics are fixed, so it is one scale and one shift."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.rewriting import rewrite


class ExpandBatchNorm(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.BatchNormOp, rewriter: PatternRewriter) -> None:
        x, gain, bias, mean, variance = (Tensor(rewriter, operand) for operand in op.operands)
        scale = gain / (variance + op.epsilon.value.data).apply(relay.SqrtOp)
        shift = bias - mean * scale
        result = x * scale.along_channels(x.rank) + shift.along_channels(x.rank)
        rewriter.replace(op, [], [result.value])


@dataclass(frozen=True)
class SimplifyInferencePass(ModulePass):
    """Turn each batch norm into a multiplication and an addition."""

    name = "relay-simplify-inference"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, ExpandBatchNorm(), repeat=False)
