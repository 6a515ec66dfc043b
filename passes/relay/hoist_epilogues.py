"""Move element-wise ops above the reshapes that part them from a matrix product.

Exporters write a dense layer on sequences as a reshape, a Gemm and a reshape back. The activation
or residual that follows can join the product's kernel only if it comes before that last reshape.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.relay.fold_constants import ComposeReshapes
from stepwell.passes.relay.matching import sole_user
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.passes.rewriting import rewrite

_LONGEST_EPILOGUE = 8


def _ends_a_product(value: SSAValue, depth: int = _LONGEST_EPILOGUE) -> bool:
    """Whether `value` is a product, or comes from one through element-wise ops, with one user."""
    if sole_user(value) is None:
        return False
    if isinstance(op := value.owner, relay.ElementwiseOp) and depth > 0:
        return any(o.type == value.type and _ends_a_product(o, depth - 1) for o in op.operands)
    return isinstance(op, relay.MatmulOp)


@dataclass
class TransposeInPlace(RewritePattern):
    """A transpose that moves only axes of length 1, such as a batch of one, is a reshape."""

    weight_only: WeightOnly

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.TransposeOp, rewriter: PatternRewriter) -> None:
        long = [axis for axis in op.axes.data if op.input_types[0].shape[axis] != 1]
        if long == sorted(long) and op.result not in self.weight_only:
            rewriter.replace(op, relay.ReshapeOp(op.input, op.type.shape))


class HoistAboveReshape(RewritePattern):
    """op(reshape(product), y) -> reshape(op(product, reshape(y)))"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.ElementwiseOp, rewriter: PatternRewriter) -> None:
        for operand in op.operands:
            if isinstance(view := operand.owner, relay.ReshapeOp) and sole_user(operand) is op:
                if view.type.shape == op.type.shape and _ends_a_product(view.input):
                    self._hoist(op, view.input_types[0], rewriter)
                    return

    @staticmethod
    def _hoist(op: relay.RelayOp, product: relay.TensorType, rewriter: PatternRewriter) -> None:
        shapes = []
        for type_ in op.input_types:
            if type_.size == op.type.size:
                shapes.append(product.shape)
            elif type_.size == 1:
                shapes.append(())
            elif (type_.size,) == type_.shape[-1:] == product.shape[-1:]:
                shapes.append(product.shape[-1:])
            else:
                return
        pairs = zip(op.operands, shapes, strict=True)
        operands = [Tensor(rewriter, operand).reshape(shape).value for operand, shape in pairs]
        hoisted = op.with_operands(operands, op.type.with_shape(product.shape))
        rewriter.replace(op, [hoisted, relay.ReshapeOp(hoisted.result, op.type.shape)])


@dataclass(frozen=True)
class HoistEpiloguesPass(ModulePass):
    """Bring a matrix product and the element-wise ops after it together."""

    name = "relay-hoist-epilogues"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, TransposeInPlace(WeightOnly()), ComposeReshapes(), HoistAboveReshape())
