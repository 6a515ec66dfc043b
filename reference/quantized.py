"""The meaning of the ops between float32 and int8."""

from typing import Any

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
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
