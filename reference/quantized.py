"""The meaning of the ops between float32 and integers."""

from typing import Any

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.relay.linear import DequantizeLinearOp, QuantizeLinearOp, ValueRangeOp
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import meaning
from stepwell.support.errors import IRError


@meaning(relay.QuantizeOp)
def _quantize(op: relay.QuantizeOp, x: Array) -> Any:
    return np.where(np.isnan(x), 0, np.clip(np.rint(x / np.float32(op.step)), -128, 127))


@meaning(relay.DequantizeOp)
def _dequantize(op: relay.DequantizeOp, x: Array) -> Any:
    return x.astype(np.float32) * np.float32(op.step)


@meaning(relay.CalibratedOp)
def _calibrated(op: relay.CalibratedOp, x: Array) -> Array:
    return x


@meaning(relay.RequantizeOp)
def _requantize(op: relay.RequantizeOp, acc: Array, bias: Array, shift: Array) -> Any:
    if (wrong := shift[(shift < 0) | (shift > op.MAX_SHIFT)]).size:
        raise IRError(f"{describe(op)}: shifts must be from 0 to {op.MAX_SHIFT}, not {wrong[0]}")
    return np.clip((acc + bias) >> shift, op.low.data, op.high.data)


@meaning(QuantizeLinearOp)
def _quantize_linear(op: QuantizeLinearOp, x: Array, scale: Array, zero: Array) -> Any:
    limits = np.iinfo(zero.dtype)
    return np.fmin(np.fmax(np.rint(x / scale) + zero, limits.min), limits.max)


@meaning(DequantizeLinearOp)
def _dequantize_linear(op: DequantizeLinearOp, q: Array, scale: Array, zero: Array) -> Any:
    return (q.astype(np.int32) - zero).astype(np.float32) * scale


@meaning(ValueRangeOp)
def _value_range(op: ValueRangeOp, x: Array) -> Any:
    return [np.fmin.reduce(x, initial=0), np.fmax.reduce(x, initial=0)]
