"""Replace the Relay ops of each kernel with their definitions from the operator library."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay, te
from stepwell.dialects.locations import describe
from stepwell.dialects.module import is_private, target_of
from stepwell.lowering.operators import DEFINITIONS, Stages, Tensor
from stepwell.passes.relay.weight_only import is_scalar_constant
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import IRError


def _is_in_kernel(op: Operation) -> bool:
    return isinstance(parent := op.parent_op(), func.FuncOp) and is_private(parent)


@dataclass
class DefineOp(RewritePattern):
    for_gpu: bool

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: relay.RelayOp | relay.CallOp, rewriter: PatternRewriter
    ) -> None:
        if not _is_in_kernel(op):
            return
        if isinstance(op, relay.BatchNormOp):
            raise IRError(f"{describe(op)}: must be expanded by relay-simplify-inference first")
        if isinstance(op, relay.CallOp) or (
            op.FUSION is relay.FusionKind.SOURCE and not is_scalar_constant(op.result)
        ):
            raise IRError(
                f"{describe(op)}: cannot be inside a kernel; pass its result as an argument"
            )
        stages = Stages(rewriter)
        stages.for_gpu = self.for_gpu
        result = DEFINITIONS[type(op)](stages, op, *(Tensor(stages, o) for o in op.operands))
        rewriter.replace(op, [], [result.value])


class StoreResults(RewritePattern):
    """End each kernel in a plain stage, so that a reduction before it can stay in registers."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: func.ReturnOp, rewriter: PatternRewriter) -> None:
        for position, value in enumerate(op.operands if _is_in_kernel(op) else ()):
            plain = isinstance(value.owner, te.ComputeOp) and not value.owner.is_reduction
            plain |= isinstance(value.owner, te.ExternOp)
            if isinstance(value.type, relay.TensorType) and (
                not plain or value in op.operands[:position]
            ):
                source = Tensor(Stages(rewriter), value)
                stored = source.stages.compute("stored", source.shape, source.__getitem__)
                op.operands[position] = stored.value


@dataclass(frozen=True)
class RelayToTePass(ModulePass):
    """Lower each kernel from Relay to tensor expressions."""

    name = "relay-to-te"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, DefineOp(target_of(op).gpu is not None), StoreResults(), repeat=False)
