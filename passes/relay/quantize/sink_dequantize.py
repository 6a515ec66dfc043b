"""Sink each `relay.dequantize` below the ops that can work on int8, until it meets a quantize.

Sums are taken before scaling, where their order cannot matter. That may move the last bit of an
average; no other rewrite here changes a result.
"""

import math
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.transforms.common_subexpression_elimination import cse

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.rewriting import rewrite

_MOST_SUMMED = 2**24 // 128
"""A sum of this many int8 values is exact in float32."""


def selected_operands(op: object) -> tuple[SSAValue, ...]:
    """If each element of `op`'s result is zero or one of these operands', those; else none."""
    if not isinstance(op, relay.RelayOp) or any(t.symbols or t.size == 0 for t in op.input_types):
        return ()
    if isinstance(op, relay.ConcatOp):
        return tuple(op.operands)
    if isinstance(op, relay.PadOp):
        fill = op.value.owner
        selects = isinstance(fill, relay.ConstantOp) and not any(fill.array.tobytes())
    elif isinstance(op, relay.MaxPoolOp):
        selects = _windows_meet_input(op)
    elif isinstance(op, relay.ReduceOp):
        selects = op.kind.data in ("max", "min")
    else:
        selects = op.FUSION is relay.FusionKind.MOVEMENT or isinstance(op, relay.ReluOp)
    return tuple(op.operands[:1]) if selects else ()


def _windows_meet_input(op: relay.MaxPoolOp) -> bool:
    """A window wholly in the padding gives -inf, which no int8 stands for."""
    axes = zip(op.windows, op.input_types[0].shape[2:], op.type.static_shape[2:], strict=False)
    return all(w.taps_within(i, 0, size) != 0 for w, size, count in axes for i in range(count))


def _from_int8(value: SSAValue) -> relay.DequantizeOp | None:
    op = value.owner
    return op if isinstance(op, relay.DequantizeOp) and op.input_types[0].dtype == "int8" else None


def _as_int8(op: relay.RelayOp) -> relay.TensorType:
    return relay.TensorType(op.type.shape, "int8")


class CancelQuantize(RewritePattern):
    """quantize(dequantize(q, s), s) -> q"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.QuantizeOp, rewriter: PatternRewriter) -> None:
        if (source := _from_int8(op.input)) and source.step == op.step:
            rewriter.replace(op, [], [source.input])


class SinkDequantize(RewritePattern):
    """op(dequantize(q, s), ...) -> dequantize(op(q, ...), s)"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.RelayOp, rewriter: PatternRewriter) -> None:
        selected = selected_operands(op)
        sources = [source for source in map(_from_int8, selected) if source]
        if len(sources) != len(selected) or len({source.step for source in sources}) != 1:
            return
        operands = [*(source.input for source in sources), *op.operands[len(sources) :]]
        if isinstance(op, relay.PadOp):
            operands[1] = Tensor(rewriter, operands[0]).constant(0).value
        moved = op.with_operands(operands, _as_int8(op))
        rewriter.replace(op, [moved, relay.DequantizeOp(moved.result, sources[0].step)])


class HoistQuantize(RewritePattern):
    """quantize(move(x, ...)) -> move(quantize(x), ...), as for a concat of several scales"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.QuantizeOp, rewriter: PatternRewriter) -> None:
        move = op.input.owner
        if not isinstance(move, relay.RelayOp) or move.FUSION is not relay.FusionKind.MOVEMENT:
            return
        if not op.input.has_one_use() or _shrinks(move):
            return
        operands = [
            rewriter.insert(relay.QuantizeOp(operand, op.step)).result
            if type_.dtype.kind == "f"
            else operand
            for operand, type_ in zip(move.operands, move.input_types, strict=True)
        ]
        rewriter.replace(op, move.with_operands(operands, _as_int8(move)))
        rewriter.erase(move)


def _shrinks(op: relay.RelayOp) -> bool:
    before, after = op.input_types[0].size, op.type.size
    return not (isinstance(before, int) and isinstance(after, int) and before <= after)


class SumIntegers(RewritePattern):
    """sum(dequantize(q, s)) -> dequantize(sum(int32(q)), s)"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.ReduceOp, rewriter: PatternRewriter) -> None:
        if op.kind.data == "sum" and (source := _from_int8(op.input)) and not source.type.symbols:
            if math.prod(source.type.static_shape[axis] for axis in op.axes.data) <= _MOST_SUMMED:
                total = Tensor(rewriter, source.input).astype("int32").reduce("sum", op.axes.data)
                rewriter.replace(op, relay.DequantizeOp(total.value, source.step))


class AverageIntegers(RewritePattern):
    """avg_pool(dequantize(q, s)) -> avg_pool(float(q)) * s"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.AvgPoolOp, rewriter: PatternRewriter) -> None:
        if source := _from_int8(op.input):
            whole = Tensor(rewriter, source.input).astype(op.type.dtype)
            mean = Tensor.of(rewriter, op.with_operands([whole.value]))
            rewriter.replace(op, [], [(mean * source.step).value])


@dataclass(frozen=True)
class SinkDequantizePass(ModulePass):
    """Keep tensors in int8 between the ops that can take them so."""

    name = "relay-sink-dequantize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, CancelQuantize(), SinkDequantize(), SumIntegers(), AverageIntegers())
        cse(op)  # so that a move which is quantised twice at one scale has one use
        rewrite(op, CancelQuantize(), HoistQuantize(), SinkDequantize())
        cse(op)
