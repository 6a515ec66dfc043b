"""Find layer and RMS normalisation over trailing axes.

The scale and bias that follow stay element-wise ops, which fusion adds to the kernel.
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.transformer import NormalizeOp
from stepwell.passes.relay.matching import is_empty, number_of
from stepwell.passes.rewriting import rewrite
from stepwell.support.index import product


def _mean(value: SSAValue) -> relay.ReduceOp | None:
    """The sum, if `value` is a mean over trailing axes."""
    if not isinstance(op := value.owner, relay.DivideOp):
        return None
    if not isinstance(total := op.lhs.owner, relay.ReduceOp) or total.kind.data != "sum":
        return None
    shape, axes = total.input_types[0].shape, total.axes.data
    first = len(shape) - len(axes)
    trailing = axes and sorted(axes) == list(range(first, len(shape)))
    return total if trailing and number_of(op.rhs) == product(shape[first:]) else None


def _under_root(value: SSAValue) -> SSAValue | None:
    return value.owner.input if isinstance(value.owner, relay.SqrtOp) else None


def _under_inverse_root(value: SSAValue) -> SSAValue | None:
    if isinstance(op := value.owner, relay.DivideOp) and number_of(op.lhs) == 1:
        return _under_root(op.rhs)
    return op.lhs if isinstance(op, relay.PowerOp) and number_of(op.rhs) == -0.5 else None


def _statistics(x: SSAValue, radicand: SSAValue | None) -> tuple[relay.ReduceOp, float] | None:
    """The sum and epsilon, if `radicand` is `mean(x * x) + epsilon`."""
    if radicand is None or not isinstance(op := radicand.owner, relay.AddOp):
        return None
    for mean, constant in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
        total, epsilon = _mean(mean), number_of(constant)
        if total is not None and epsilon is not None and math.isfinite(epsilon):
            if isinstance(square := total.input.owner, relay.MultiplyOp):
                return (total, epsilon) if square.lhs is square.rhs is x else None
    return None


def _uncentred(x: SSAValue, axes: tuple[int, ...]) -> SSAValue:
    """`y` if `x` is `y - mean(y)` over these axes, and otherwise `x`."""
    if isinstance(op := x.owner, relay.SubtractOp) and (total := _mean(op.rhs)) is not None:
        if total.input is op.lhs and total.axes.data == axes and op.lhs.type == x.type:
            return op.lhs
    return x


class RecognizeNorm(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: relay.DivideOp | relay.MultiplyOp, rewriter: PatternRewriter
    ) -> None:
        if isinstance(op, relay.DivideOp):
            forms = [(op.lhs, _under_root(op.rhs))]
        else:
            forms = [(x, _under_inverse_root(y)) for x, y in ((op.lhs, op.rhs), (op.rhs, op.lhs))]
        for x, radicand in forms:
            if (found := _statistics(x, radicand)) and x.type == op.type and not is_empty(op):
                (total, epsilon), shape = found, op.type.shape
                source, first = _uncentred(x, total.axes.data), min(total.axes.data)
                rows = Tensor(rewriter, source).reshape([*shape[:first], product(shape[first:])])
                result = rows.apply(NormalizeOp, epsilon, centre=source is not x)
                rewriter.replace(op, [], [result.reshape(shape).value])
                return


@dataclass(frozen=True)
class RecognizeNormsPass(ModulePass):
    """Replace the decomposed forms of layer and RMS normalisation with `relay.normalize`."""

    name = "relay-recognize-norms"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, RecognizeNorm())
