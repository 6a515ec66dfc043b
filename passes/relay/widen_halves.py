"""float16 is a type for storage: an op computes in float32, and rounds its result once."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.elementwise import ReinterpretOp
from stepwell.dialects.types import FLOAT16, computing_dtype
from stepwell.passes.rewriting import rewrite

_WITHOUT_ARITHMETIC = relay.CastOp | relay.CopyOp | relay.WhereOp | ReinterpretOp


class WidenOp(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.RelayOp, rewriter: PatternRewriter) -> None:
        if not any(type_.dtype == FLOAT16 for type_ in op.input_types):
            return
        moves = op.FUSION is relay.FusionKind.MOVEMENT or isinstance(op, _WITHOUT_ARITHMETIC)
        if moves or op.dialect_name() != "relay":  # an extension's op defines its own precision
            return
        operands = [Tensor(rewriter, operand) for operand in op.operands]
        widened = [x.astype(computing_dtype(x.dtype)).value for x in operands]
        type_ = relay.TensorType(op.type.shape, computing_dtype(op.type.dtype))
        result = Tensor.of(rewriter, op.with_operands(widened, type_))
        rewriter.replace(op, [], [result.astype(op.type.dtype).value])


@dataclass(frozen=True)
class WidenHalvesPass(ModulePass):
    """Put each op that computes on float16 between casts, so that it computes in float32."""

    name = "relay-widen-halves"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, WidenOp(), repeat=False)
