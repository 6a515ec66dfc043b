"""Definitions of the ops between float32 and integers."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import i32

from stepwell.dialects import relay, tir
from stepwell.dialects.relay.linear import DequantizeLinearOp, QuantizeLinearOp, ValueRangeOp
from stepwell.dialects.tir.builder import Scalar
from stepwell.dialects.types import DType
from stepwell.lowering.operators.integer import INT32
from stepwell.lowering.operators.stages import Point, Stages, Tensor, defines
from stepwell.support.index import ceildiv

LIMITS = "limits"
"""The tag of a stage that keeps a least and a greatest value in each lane."""
_LIMIT_LANES = 32
_ROUNDER = np.float32(1.5 * 2**23)
"""Added to a float of less than 2^22, it leaves the nearest integer in the low bits."""


def _rounded(x: Scalar, zero: Scalar, dtype: DType) -> Scalar:
    """`round(x) + zero`, saturated. A saturating cast would take one lane at a time on x86."""
    limits = np.iinfo(dtype)
    floor = x.like(limits.min - limits.max)  # low enough for any zero point, and it replaces NaN
    biased = (floor < x).select(x, floor) + float(_ROUNDER)
    # The bits of a positive float grow with it, so a larger one saturates too.
    bits = x.ops.emit(arith.BitcastOp(biased.value, i32), INT32)
    whole = bits + (zero - int(_ROUNDER.view(np.int32)))
    return whole.maximum(limits.min).minimum(limits.max).astype(dtype)


@defines(QuantizeLinearOp)
def _quantize_linear(
    stages: Stages, op: QuantizeLinearOp, x: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    def element(at: Point) -> Scalar:
        ratio = x[at] / scale.broadcast_at(at)
        return _rounded(ratio, zero.broadcast_at(at).astype(INT32), op.type.dtype)

    return stages.define(op, element)


@defines(DequantizeLinearOp)
def _dequantize_linear(
    stages: Stages, op: DequantizeLinearOp, q: Tensor, scale: Tensor, zero: Tensor
) -> Tensor:
    def element(at: Point) -> Scalar:
        centred = q[at].astype(INT32) - zero.broadcast_at(at).astype(INT32)
        # Adding -0 changes nothing, but keeps the product from fusing with a later sum. Its
        # rounding decides ties when that sum is quantised again.
        return centred.astype(op.type.dtype).apply(tir.MulAddOp, scale.broadcast_at(at), -0.0)

    return stages.define(op, element)


@defines(ValueRangeOp)
def _value_range(stages: Stages, op: ValueRangeOp, x: Tensor) -> Tensor:
    (size,), zeros = x.shape, [lambda _: 0.0] * 2

    def element(at: Point, k: Point) -> list[Scalar]:
        index = k[0] * _LIMIT_LANES + at[0]
        value = stages.when(
            [size - 1 - index], lambda: x[[index]], lambda: stages.constant(0, x.dtype)
        )
        return [value, value]

    def widen(old: Sequence[Scalar], new: Sequence[Scalar]) -> list[Scalar]:
        return [(new[0] < old[0]).select(new[0], old[0]), (old[1] < new[1]).select(new[1], old[1])]

    rows = ceildiv(size, _LIMIT_LANES)
    lanes = stages.reduce_together("lanes", [_LIMIT_LANES], [rows], element, zeros, widen, LIMITS)
    low, high = stages.reduce_together(
        "limits", [], [_LIMIT_LANES], lambda _, k: [part[k] for part in lanes], zeros, widen
    )
    return stages.define(op, lambda at: stages.when([-at[0]], lambda: low[()], lambda: high[()]))


@defines(relay.QuantizeOp)
def _quantize(stages: Stages, op: relay.QuantizeOp, x: Tensor) -> Tensor:
    def element(at: Point) -> Scalar:
        ratio = x[at] / op.step
        number = ratio.equals(ratio).select(ratio, ratio.like(0))
        return _rounded(number, stages.constant(0, INT32), op.type.dtype)

    return stages.define(op, element)


@defines(relay.DequantizeOp)
def _dequantize(stages: Stages, op: relay.DequantizeOp, x: Tensor) -> Tensor:
    return stages.define(op, lambda at: x[at].astype(op.type.dtype) * op.step)


@defines(relay.CalibratedOp)
def _calibrated(stages: Stages, op: relay.CalibratedOp, x: Tensor) -> Tensor:
    return stages.define(op, lambda at: x[at])


@defines(relay.RequantizeOp)
def _requantize(
    stages: Stages, op: relay.RequantizeOp, acc: Tensor, bias: Tensor, shift: Tensor
) -> Tensor:
    """Two stages, since an accelerator computes in int32 and narrows as it stores."""

    def element(at: Point) -> Scalar:
        shifted = (acc.broadcast_at(at) + bias.broadcast_at(at)) >> shift.broadcast_at(at)
        return shifted.maximum(op.low.data).minimum(op.high.data)

    scaled = stages.compute("scaled", op.type.shape, element)
    return stages.define(op, lambda at: scaled[at].astype(op.type.dtype))
