"""Find `softmax(f(Q @ K)) @ V`, where `f` is any element-wise work: scales, masks, caps.

The scores are computed transposed, as `f(K' @ Q')`, and go to `relay.attend`. Fusion then makes one
kernel of all three. Nothing is assumed about where Q, K and V come from.
"""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from stepwell.dialects import relay
from stepwell.dialects.module import target_of
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.transformer import AttendOp
from stepwell.dialects.types import Shape
from stepwell.passes.relay.matching import is_empty, number_of, sole_user
from stepwell.passes.relay.pack_layouts import batch_matmul, panel_width, with_batch
from stepwell.passes.rewriting import rewrite
from stepwell.targets.target import CpuTarget


class _Attention(NamedTuple):
    steps: list[relay.RelayOp]
    """From the first product to the softmax, neither included."""
    nan_to_zero: bool
    silenced: SSAValue | None
    """Which queries have all their weights replaced with 0."""
    second: relay.MatmulOp


def _regroups_batch(op: object) -> bool:
    return isinstance(op, relay.ReshapeOp) and op.type.shape[-2:] == op.input_types[0].shape[-2:]


def _after_nan_guard(weights: SSAValue) -> SSAValue:
    """`where(weights != weights, 0, weights)`, if that is their only use; else `weights`."""
    users = {use.operation for use in weights.uses}
    for op in users:
        if isinstance(op, relay.WhereOp) and op.if_false is weights and number_of(op.if_true) == 0:
            if isinstance(negation := op.condition.owner, relay.LogicalNotOp):
                test = negation.input.owner
                if isinstance(test, relay.EqualOp) and test.lhs is test.rhs is weights:
                    private = test.result.has_one_use() and negation.result.has_one_use()
                    if private and users == {op, test} and op.type == weights.type:
                        return op.result
    return weights


def _zeroes_rows(op: relay.WhereOp, weights: SSAValue) -> bool:
    by_row = op.input_types[0].shape[-1:] == (1,) and op.type == weights.type
    return by_row and op.if_false is weights and number_of(op.if_true) == 0


def _match(first: relay.MatmulOp) -> _Attention | None:
    """Nothing else may use the scores or the weights, which the kernel never stores."""
    steps: list[relay.RelayOp] = []
    value: SSAValue = first.result
    while not isinstance(op := sole_user(value), relay.SoftmaxOp):
        pointwise = isinstance(op, relay.ElementwiseOp) and op.type == value.type
        if not isinstance(op, relay.RelayOp) or not (pointwise or _regroups_batch(op)):
            return None
        steps.append(op)
        value = op.result
    if op.log or op.axis.data != op.type.rank - 1:
        return None
    value = guarded = _after_nan_guard(op.result)
    second, silenced = sole_user(value), None
    if isinstance(second, relay.WhereOp) and _zeroes_rows(second, value):
        silenced, value = second.condition, second.result
        second = sole_user(value)
    elif isinstance(second, relay.ReshapeOp) and _regroups_batch(second):
        second = sole_user(value := second.result)
    if not isinstance(second, relay.MatmulOp) or second.rhs is value or is_empty(second):
        return None
    if second.type.shape[:-1] != second.input_types[0].shape[:-1]:
        return None  # one matrix of weights would serve several of values
    return _Attention(steps, guarded is not op.result, silenced, second)


def _swapped(x: Tensor) -> Tensor:
    *batch, rows, columns = x.shape
    if 1 in (rows, columns):
        return x.reshape([*batch, columns, rows])
    return x.transpose([*range(len(batch)), x.rank - 1, x.rank - 2])


def _regrouped(x: Tensor, old: Shape, new: Shape) -> Tensor:
    """An operand that broadcasts over the batch `old`, made to broadcast over `new`."""
    if old == new:
        return x
    if set(x.shape[:-2]) <= {1}:
        return x.reshape(x.shape[-2:])
    return with_batch(x, old).reshape([*new, *x.shape[-2:]])


@dataclass
class RecognizeAttention(RewritePattern):
    target: CpuTarget

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.MatmulOp, rewriter: PatternRewriter) -> None:
        if op.type.dtype.kind != "f" or is_empty(op) or (found := _match(op)) is None:
            return
        rewriter.insertion_point = InsertPoint.before(found.second)
        batch = found.second.type.shape[:-2]
        queries, keys = (
            _regrouped(_swapped(Tensor(rewriter, operand)), op.type.shape[:-2], batch)
            for operand in op.operands
        )
        scores = batch_matmul(with_batch(keys, batch), with_batch(queries, batch), self.target)
        for before, step in zip([op, *found.steps], found.steps, strict=False):
            if isinstance(step, relay.ElementwiseOp):
                operands = [
                    scores.value if o is before.result else self._operand(o, step, scores)
                    for o in step.operands
                ]
                scores = Tensor.of(rewriter, step.with_operands(operands, scores.type))
        self._attend(scores, found, rewriter)

    def _attend(self, scores: Tensor, found: _Attention, rewriter: PatternRewriter) -> None:
        last: relay.RelayOp = found.second
        axes = tuple(range(scores.rank))
        if isinstance(user := sole_user(last.result), relay.TransposeOp):
            if user.axes.data[-1] == axes[-1]:  # the heads go where the next layer wants them
                last, axes = user, user.axes.data
        values = with_batch(Tensor(rewriter, found.second.rhs), scores.shape[:-2])
        width = panel_width(scores, self.target)
        result = scores.apply(AttendOp, values, width, axes, found.nan_to_zero)
        if found.silenced is not None:
            silenced = Tensor(rewriter, found.silenced).with_rank(result.rank).transpose(axes)
            result = silenced.where(result.constant(0), result)
        rewriter.replace(last, [], [result.value])

    @staticmethod
    def _operand(value: SSAValue, step: relay.RelayOp, scores: Tensor) -> SSAValue:
        x = Tensor(scores.builder, value)
        if x.type.size == 1:
            return x.reshape(()).value
        return _regrouped(_swapped(x.with_rank(2)), step.type.shape[:-2], scores.shape[:-2]).value


@dataclass(frozen=True)
class RecognizeAttentionPass(ModulePass):
    """Replace attention's two products and softmax with `relay.batch_matmul` and `relay.attend`."""

    name = "relay-recognize-attention"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, RecognizeAttention(target_of(op)))
