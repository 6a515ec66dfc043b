"""Choosing each tensor's scale, in program order, from its range and what the integers allow."""

import math
from collections.abc import Mapping, Sequence

from xdsl.ir import Block, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.relay.quantized import LARGEST_SCALE, SMALLEST_SCALE
from stepwell.passes.relay.quantize.integer_layers import LEVELS, add_factors, weight_levels
from stepwell.passes.relay.quantize.layers import Layer
from stepwell.passes.relay.quantize.sink_dequantize import selected_operands

_SCALE_BITS = 16
"""An int8 times such a scale is exact in float32, so a fused multiply-add changes nothing."""
_NEAR = (0.9, 1.6)
"""A scale within these multiples of the best one is worth keeping, to avoid rounding twice."""
_TYPICAL_LEVEL = 32


def _representable(scale: float) -> float:
    """The nearest scale that is no smaller."""
    fraction, exponent = math.frexp(min(max(scale, SMALLEST_SCALE), LARGEST_SCALE))
    return math.ldexp(math.ceil(fraction * 2**_SCALE_BITS), exponent - _SCALE_BITS)


def choose_scales(
    block: Block,
    layers: Sequence[Layer],
    ranges: Mapping[SSAValue, float],
) -> tuple[list[Layer], dict[SSAValue, float]]:
    """The layers that are worth quantising, and the scales of their inputs and results.

    `ranges` holds the magnitude that each of them, and each weight, should reach.
    """
    chooser, by_anchor = _Chooser(ranges), {layer.anchor.result: layer for layer in layers}
    read_as_int8 = {layer.inputs[0] for layer in layers if layer.weight is not None}
    for op in block.ops:
        if not isinstance(op, relay.RelayOp):
            continue
        layer = by_anchor.get(op.result)
        if layer is None:
            chooser.follow(op)
        elif layer.weight is not None:
            chooser.scale_product(layer, ranges[layer.weight])
        elif any(x in chooser.held for x in layer.inputs):
            # Elsewhere a sum in integers would only add conversions.
            if all(x in chooser.held or x in read_as_int8 for x in layer.inputs):
                chooser.scale_sum(layer)
    return chooser.layers, chooser.chosen


class _Chooser:
    def __init__(self, ranges: Mapping[SSAValue, float]) -> None:
        self._ranges = ranges
        self.layers: list[Layer] = []
        self.chosen: dict[SSAValue, float] = {}
        self.held: dict[SSAValue, float] = {}
        """The values that will be int8 whoever reads them, and their scales."""
        self._partly: dict[SSAValue, float] = {}
        """For the values with some such elements, the largest of their scales."""

    def follow(self, op: relay.RelayOp) -> None:
        if op.result in self.held:
            return
        selected = selected_operands(op)
        scales = {self.held.get(operand) for operand in selected}
        if len(scales) == 1 and (scale := scales.pop()) is not None:
            self.held[op.result] = scale
        passed_on = op.operands[1:] if isinstance(op, relay.WhereOp) else selected
        if known := [self._partly[x] for x in passed_on if x in self._partly]:
            self._partly[op.result] = max(known)

    def _input_scale(self, value: SSAValue) -> float:
        if value not in self.chosen:
            best = _representable((self._ranges[value] or 1) / LEVELS)
            inherited = self._partly.get(value, best)
            near = _NEAR[0] <= inherited / best <= _NEAR[1]
            self.chosen[value] = self.held.get(value, inherited if near else best)
        return self.chosen[value]

    def _hold(self, layer: Layer, scale: float) -> None:
        self.layers.append(layer)
        self.chosen[layer.result] = self.held[layer.result] = self._partly[layer.result] = scale

    def scale_product(self, layer: Layer, largest_weight: float) -> None:
        term = self._input_scale(layer.inputs[0]) * largest_weight
        wanted = self._ranges[layer.result] / LEVELS or term or 1 / LEVELS
        # With a finer scale, the weights would not fit int8 even at a shift of zero.
        self._hold(layer, _representable(max(wanted, term / weight_levels(layer))))

    def scale_sum(self, layer: Layer) -> None:
        """Of the scales that make the larger factor exact, take the one with the least error."""
        small, large = sorted(map(self._input_scale, layer.inputs))
        wanted = max(self._ranges[layer.result] / LEVELS or large, large / LEVELS)
        _, factor, shift = add_factors(small, large, wanted)

        def error(scale: float) -> float:
            *factors, shift = add_factors(small, large, scale)
            misses = (
                x - f * scale / 2**shift for x, f in zip((small, large), factors, strict=True)
            )
            return scale**2 / 12 + sum((_TYPICAL_LEVEL * miss) ** 2 for miss in misses)

        exact = (large * 2**shift / f for f in range(factor, factor // 2, -1))
        candidates = [wanted, *(scale for scale in exact if scale >= wanted)]
        self._hold(layer, min(map(_representable, candidates), key=error))
