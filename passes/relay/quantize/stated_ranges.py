"""Taking a model that ONNX's operators quantise back to float, to quantise it in our own scheme.

Its scales and zero points say what range each tensor has, which is all that calibration would find.
"""

import math

from xdsl.builder import Builder
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from stepwell.dialects import relay
from stepwell.dialects.locations import stamp
from stepwell.dialects.module import entry_of
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.graphs import erase_unused
from stepwell.dialects.relay.linear import DequantizeLinearOp, QuantizeLinearOp
from stepwell.passes.relay.quantize.linear import chosen_operands, encoding_of
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.passes.rewriting import rewrite

_Limits = dict[SSAValue, tuple[float, float]]


def take_stated_ranges(module: ModuleOp) -> dict[SSAValue, float]:
    """Replace each activation's rounding with clipping, and return the magnitudes that it allowed.

    A model whose products are in integers already is left alone.
    """
    block = entry_of(module).body.block
    products = (op for op in block.ops if isinstance(op, relay.ConvOp | relay.MatmulOp))
    if not any(map(_reads_dequantized, products)):
        return {}
    rewrite(module, HoistDequantize())
    limits = _remove_rounding(block)
    erase_unused(block)
    return {value: max(-low, high) for value, (low, high) in limits.items()}


def _reads_dequantized(product: relay.RelayOp) -> bool:
    value = product.operands[0]
    while chosen := chosen_operands(value.owner):
        value = chosen[0]
    return isinstance(value.owner, DequantizeLinearOp)


class HoistDequantize(RewritePattern):
    """dequantize(op(q, ...)) -> op(dequantize(q), ...), where `op` only chooses elements"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: DequantizeLinearOp, rewriter: PatternRewriter) -> None:
        source = op.input.owner
        if not (chosen := chosen_operands(source)) or encoding_of(op) is None:
            return
        assert isinstance(source, relay.RelayOp)
        settings = [Tensor(rewriter, value).reshape(()) for value in (op.scale, op.zero)]
        floats = [Tensor(rewriter, q).apply(DequantizeLinearOp, *settings).value for q in chosen]
        operands = [*floats, *source.operands[len(floats) :]]
        rewriter.replace(op, source.with_operands(operands, op.type))


def _remove_rounding(block: Block) -> _Limits:
    limits: _Limits = {}
    weight_only = WeightOnly()
    for op in list(block.ops):
        if not isinstance(op, relay.RelayOp) or op.result in weight_only:
            continue
        if (chosen := chosen_operands(op)) and all(value in limits for value in chosen):
            lows, highs = zip(*(limits[value] for value in chosen), strict=True)
            limits[op.result] = min(lows), max(highs)
        elif isinstance(op, QuantizeLinearOp) and (encoding := encoding_of(op)):
            op.operands[0] = _clipped(op, encoding.limits, limits)
        elif isinstance(op, DequantizeLinearOp) and (encoding := encoding_of(op)):
            source = op.input.owner
            if isinstance(source, QuantizeLinearOp) and encoding_of(source) == encoding:
                op.result.replace_all_uses_with(source.input)
            else:
                limits[op.result] = encoding.limits
    return limits


def _clipped(op: QuantizeLinearOp, allowed: tuple[float, float], limits: _Limits) -> SSAValue:
    """Its input, as it saturates. A quantiser drops a ReLU that this makes needless."""
    builder = Builder(
        InsertPoint.before(op), operation_insertion_handler=[lambda new: stamp(new, op.location)]
    )
    x, (low, high) = Tensor(builder, op.input), limits.get(op.input, (-math.inf, math.inf))
    x = x.maximum(allowed[0]) if low < allowed[0] else x
    x = x.minimum(allowed[1]) if high > allowed[1] else x
    limits[x.value] = max(low, allowed[0]), min(high, allowed[1])
    return x.value
