"""Turn what `relay-calibrate` marked into int8 tensors and integer layers.

Each layer ends in a `relay.dequantize`, so the rewrite is local and the rest of the graph still
sees floats. `relay-sink-dequantize` then removes most of the conversions.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.module import functions
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.graphs import erase_unused
from stepwell.passes.relay.quantize.integer_layers import integer_layer
from stepwell.passes.relay.quantize.layers import Layer, find_layers
from stepwell.passes.relay.quantize.selection import obstacle
from stepwell.passes.relay.weight_only import WeightOnly
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import IRError


def marked_layers(module: ModuleOp) -> dict[relay.CalibratedOp, Layer]:
    """The layers that are to run in integers, by the marker that follows each."""
    weight_only, marked = WeightOnly(), {}
    for function in functions(module):
        block = function.body.block
        layers = {layer.result: layer for layer in find_layers(block, weight_only)}
        for op in block.ops:
            if isinstance(op, relay.CalibratedOp) and op.layer:
                layer = layers.get(op.input)
                why = "no layer ends here" if layer is None else obstacle(layer, weight_only)
                if layer is None or why:
                    raise IRError(f"{describe(op)}: cannot quantise the layer: {why}")
                marked[op] = layer
    return marked


@dataclass
class Realize(RewritePattern):
    """calibrated(x) -> dequantize(quantize(x)), and for a layer dequantize(requantize(...))"""

    layers: dict[relay.CalibratedOp, Layer]
    results: dict[Operation, SSAValue]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.CalibratedOp, rewriter: PatternRewriter) -> None:
        if op in self.layers:
            integers = integer_layer(rewriter, self.layers[op], op.step)
        else:
            integers = Tensor(rewriter, op.input).apply(relay.QuantizeOp, op.step)
        self.results[op] = integers.value
        rewriter.replace(op, relay.DequantizeOp(integers.value, op.step))


def realize(module: ModuleOp) -> dict[Operation, SSAValue]:
    """Rewrite the module, and return the int8 value that each marker became."""
    pattern = Realize(marked_layers(module), {})
    rewrite(module, pattern, repeat=False)
    for function in functions(module):
        erase_unused(function.body.block)
    return pattern.results


@dataclass(frozen=True)
class QuantizePass(ModulePass):
    """Replace calibrated layers with int8 ones, whose weights are quantised by ops."""

    name = "relay-quantize"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        realize(op)
