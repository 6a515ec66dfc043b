"""Evaluate ops on inline constants, and drop reshapes and transposes that cancel.

Work on weights is not folded here; `relay-lift-weights` moves it out of the run instead.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell import reference
from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.rewriting import rewrite


@dataclass
class EvaluateConstants(RewritePattern):
    max_size: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.RelayOp, rewriter: PatternRewriter) -> None:
        constants = [o.owner for o in op.operands if isinstance(o.owner, relay.ConstantOp)]
        if not constants or len(constants) != len(op.operands):
            return
        if isinstance(size := op.type.size, int) and size <= self.max_size and not op.symbols:
            result = reference.evaluate_op(op, [constant.array for constant in constants])
            rewriter.replace(op, relay.ConstantOp(result))


class ComposeReshapes(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.ReshapeOp, rewriter: PatternRewriter) -> None:
        source = inner.input if isinstance(inner := op.input.owner, relay.ReshapeOp) else op.input
        if source is not op.input or source.type == op.type:
            rewriter.replace(op, [], [Tensor(rewriter, source).reshape(op.type.shape).value])


class ComposeTransposes(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.TransposeOp, rewriter: PatternRewriter) -> None:
        if isinstance(inner := op.input.owner, relay.TransposeOp):
            axes = [inner.axes.data[axis] for axis in op.axes.data]
            rewriter.replace(op, [], [Tensor(rewriter, inner.input).transpose(axes).value])


@dataclass(frozen=True)
class FoldConstantsPass(ModulePass):
    """Replace small computations on constants with their results."""

    name = "relay-fold-constants"
    max_size: int = 16
    """The most elements that a folded constant may have."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, EvaluateConstants(self.max_size), ComposeReshapes(), ComposeTransposes())
