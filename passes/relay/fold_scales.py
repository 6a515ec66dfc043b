"""Fold a constant per-channel scale into the weights of the product before it.

`(conv(x, w) + b) * s + t` becomes `conv(x, w * s) + (b * s + t)`. This reassociates float
arithmetic, so it is confined to what follows a convolution or matrix product, where the order of
rounding is already unspecified.
"""

from abc import ABC
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.locations import fused
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.passes.rewriting import rewrite

Product = relay.ConvOp | relay.ConvTransposeOp | relay.MatmulOp


def _channel_axis(product: Product) -> int:
    return product.type.rank - 1 if isinstance(product, relay.MatmulOp) else 1


def is_per_channel(value: SSAValue, product: Product) -> bool:
    shape, rank = relay.tensor_type(value).shape, product.type.rank
    return len(shape) <= rank and all(
        extent == 1 or (axis == _channel_axis(product) and extent == product.type.shape[axis])
        for axis, extent in enumerate(shape, rank - len(shape))
    )


def _scaled_weight(product: Product, weight: Tensor, scale: Tensor) -> Tensor:
    count, spatial = scale.type.size, (1,) * (weight.rank - 2)
    if isinstance(product, relay.MatmulOp):
        return weight * scale.reshape((count,))
    if isinstance(product, relay.ConvOp) or count == 1:
        return weight * scale.reshape((count, 1, *spatial))
    groups = product.groups.data
    grouped = weight.reshape((groups, weight.shape[0] // groups, *weight.shape[1:]))
    return (grouped * scale.reshape((groups, 1, count // groups, *spatial))).reshape(weight.shape)


@dataclass
class _ScalePattern(RewritePattern, ABC):
    weight_only: WeightOnly

    def split(self, op: relay.BinaryOp) -> tuple[SSAValue, SSAValue] | None:
        """The operand that only this op uses, and the constant one."""
        for data, constant in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
            if constant in self.weight_only and data not in self.weight_only and data.has_one_use():
                return data, constant
        return None

    def product(self, value: SSAValue, *constants: SSAValue) -> Product | None:
        """The product with constant weights that gives `value`, if `constants` are per-channel."""
        op = value.owner
        if (
            isinstance(op, Product)
            and op.type.dtype.kind == "f"
            and op.operands[1] in self.weight_only
        ):
            if all(is_per_channel(constant, op) for constant in constants):
                return op
        return None


class ScaleWeights(_ScalePattern):
    """product(x, w) * s -> product(x, w * s)"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.MultiplyOp, rewriter: PatternRewriter) -> None:
        if (parts := self.split(op)) and (product := self.product(*parts)):
            x, weight = product.operands
            scaled = _scaled_weight(product, Tensor(rewriter, weight), Tensor(rewriter, parts[1]))
            folded = product.with_operands([x, scaled.value])
            folded.location = fused([product.location, op.location])
            rewriter.replace(op, folded)


class AbsorbIntoBias(_ScalePattern):
    """(p + b) * s -> p * s + b * s, and (p + b) + t -> p + (b + t)"""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: relay.MultiplyOp | relay.AddOp, rewriter: PatternRewriter
    ) -> None:
        if not (outer := self.split(op)) or not isinstance(add := outer[0].owner, relay.AddOp):
            return
        if not (inner := self.split(add)) or not self.product(*inner, outer[1]):
            return
        product, bias, constant = (Tensor(rewriter, value) for value in (*inner, outer[1]))
        if isinstance(op, relay.MultiplyOp):
            result = product * constant + bias * constant
        else:
            result = product + (bias + constant)
        rewriter.replace(op, [], [result.value])
        rewriter.erase(add)


@dataclass(frozen=True)
class FoldScalesPass(ModulePass):
    """Fold per-channel scales and shifts into the weights and bias before them."""

    name = "relay-fold-scales"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        weight_only = WeightOnly()
        rewrite(op, ScaleWeights(weight_only), AbsorbIntoBias(weight_only))
