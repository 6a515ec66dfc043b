"""A layer's arithmetic in integers, which multiplies only in its products and ends in a shift."""

import math

import numpy as np
from xdsl.builder import Builder

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.relay.quantize.layers import Layer
from stepwell.support.errors import IRError

LEVELS = 127
"""The steps from zero to the end of a range."""
_MAX_SHIFT = relay.RequantizeOp.MAX_SHIFT
_LARGEST_BIAS = 2**30
_LARGEST_SUM = 2**30 - 2**23
"""So bias and sum fit int32 together, and a bias that was cut still saturates the result."""
MOST_TERMS = _LARGEST_SUM // (128 * 15)
"""Longer sums would leave weights fewer than 15 levels."""
_MOST_BALANCED_TAPS = 64
"""In a larger filter, one tap can undo little of the others' errors."""


def weight_levels(layer: Layer) -> int:
    """The largest integer weight with which no input can overflow the layer's sum."""
    return min(LEVELS, _LARGEST_SUM // (128 * layer.terms))


def add_factors(first: float, second: float, scale: float) -> tuple[int, int, int]:
    """`a`, `b` and `shift`, where `a >> shift` is about `first / scale`, and likewise `b`."""
    for shift in range(_MAX_SHIFT, -1, -1):
        a, b = (round(step / scale * 2**shift) for step in (first, second))
        if max(a, b) <= LEVELS:
            break
    return a, b, shift


def integer_layer(builder: Builder, layer: Layer, scale: float) -> Tensor:
    """The layer's result as int8 at `scale`. Its inputs must be calibrated or dequantised."""
    inputs = [_integer_input(builder, layer, k) for k in range(len(layer.inputs))]
    if layer.weight is None:
        acc, bias, shift = _sum(layer, inputs, scale)
    else:
        acc, bias, shift = _product(layer, *inputs[0], Tensor(builder, layer.weight), scale)
    low, high = (int(np.clip(np.rint(x / scale), -128, 127)) for x in (layer.low, layer.high))
    result = relay.RequantizeOp(acc.value, bias.value, shift.value, low, high)
    result.location = layer.location
    return Tensor.of(builder, result)


def _integer_input(builder: Builder, layer: Layer, position: int) -> tuple[Tensor, float]:
    op = layer.inputs[position].owner
    if isinstance(op, relay.DequantizeOp) and op.input_types[0].dtype == "int8":
        return Tensor(builder, op.input), op.step
    if isinstance(op, relay.CalibratedOp):
        return Tensor(builder, op.input).apply(relay.QuantizeOp, op.step), op.step
    raise IRError(
        f"{describe(layer.anchor)}: its input has no scale; mark it with relay.calibrated"
    )


def _sum(
    layer: Layer, inputs: list[tuple[Tensor, float]], scale: float
) -> tuple[Tensor, Tensor, Tensor]:
    (x, x_scale), (y, y_scale) = inputs
    a, b, shift = add_factors(x_scale, y_scale, scale)
    if max(a, b) > LEVELS:
        raise IRError(
            f"{describe(layer.anchor)}: its scale is less than 1/{LEVELS} of an operand's; raise it"
        )
    acc = x.astype("int32") * a + y.astype("int32") * b
    return acc, acc.constant(2**shift // 2), acc.constant(shift)


def _product(
    layer: Layer, x: Tensor, x_scale: float, weight: Tensor, scale: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Each channel's weights are scaled by the largest power of two that they have room for."""
    anchor, levels = layer.anchor, weight_levels(layer)
    is_conv = isinstance(anchor, relay.ConvOp)
    summed = range(1, weight.rank) if is_conv else [0]
    peak = weight.apply(relay.AbsOp).reduce("max", summed).astype("float64") * (x_scale / scale)
    room = peak.constant(levels) / peak  # infinite for a dead channel, which takes any shift
    exponent = (room.apply(relay.LogOp) / math.log(2)).apply(relay.FloorOp)
    shift = exponent.maximum(0).minimum(_MAX_SHIFT)
    power = shift.constant(2).apply(relay.PowerOp, shift)
    factor = (power * (x_scale / scale)).astype(weight.dtype)
    integers = _clipped(_rounded_weights(weight * factor), levels).astype("int8")

    channels = (peak.type.size, *[1] * (weight.rank - 2))
    power = power.reshape(channels)
    bias = (power / 2).apply(relay.FloorOp)
    if layer.bias is not None:
        given = Tensor(x.builder, layer.bias)
        given = given.reshape(channels if given.type.size != 1 else ()).astype("float64")
        bias = _clipped((given / scale * power + bias).apply(relay.RoundOp), _LARGEST_BIAS)
    bias, shift = bias.astype("int32"), shift.reshape(channels).astype("int32")

    if isinstance(anchor, relay.ConvOp):
        acc = x.apply(relay.ConvOp, integers, anchor.windows, anchor.groups.data, widen=True)
    else:
        acc = x.apply(relay.MatmulOp, integers, widen=True)
    return acc, bias, shift


def _rounded_weights(weight: Tensor) -> Tensor:
    """To the nearest, but one tap of a filter goes the other way if that helps the filter's sum.

    Neighbouring pixels are alike, so the error of that sum is most of what reaches the result.
    """
    if not 1 < (taps := math.prod(weight.dims[2:])) <= _MOST_BALANCED_TAPS:
        return weight.apply(relay.RoundOp)
    exact = weight.reshape((*weight.dims[:2], taps))
    nearest = exact.apply(relay.RoundOp)
    error = exact - nearest
    direction = _clipped(error.reduce("sum", [2]), 1).apply(relay.RoundOp)
    furthest = (error * direction).apply(relay.ArgReduceOp, "max", 2)
    chosen = furthest.apply(relay.EqualOp, furthest.constant(range(taps)))
    return (nearest + chosen.where(direction, 0)).reshape(weight.shape)


def _clipped(x: Tensor, limit: int) -> Tensor:
    return x.maximum(-limit).minimum(limit)
