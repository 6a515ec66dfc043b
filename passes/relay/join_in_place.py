"""Let kernels write straight into their part of a concatenation, so that nothing is copied."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.module import ancestors, is_private, target_of
from stepwell.dialects.relay.calls import obstacle_to_joining
from stepwell.passes.rewriting import rewrite


@dataclass
class JoinInPlace(RewritePattern):
    module: ModuleOp

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.ConcatOp, rewriter: PatternRewriter) -> None:
        function = next(outer for outer in ancestors(op) if not isinstance(outer, relay.RegionOp))
        if not isinstance(function, func.FuncOp) or is_private(function):
            return
        for part in op.operands:
            # A kernel that reads the concatenation can do such a move on its way in.
            if isinstance(source := part.owner, relay.RelayOp):
                if source.FUSION is relay.FusionKind.MOVEMENT:
                    return
        alignment = target_of(self.module).alignment
        if not obstacle_to_joining(op.operands, op.axis.data, op):
            if all(type_.static_bytes % alignment == 0 for type_ in op.input_types[:-1]):
                rewriter.replace(op, relay.JoinOp(op.operands, op.axis.data))


@dataclass(frozen=True)
class JoinInPlacePass(ModulePass):
    """Turn a concatenation of computed tensors along their first long axis into `relay.join`."""

    name = "relay-join-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, JoinInPlace(op), repeat=False)
