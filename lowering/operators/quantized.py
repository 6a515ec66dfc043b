"""Definitions of the ops between float32 and int8."""

from xdsl.dialects import math

from stepwell.dialects import relay
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import Point, Stages, Tensor, defines


@defines(relay.QuantizeOp)
def _quantize(stages: Stages, op: relay.QuantizeOp, x: Tensor) -> Tensor:
    def element(at: Point) -> Scalar:
        return (x[at] / op.step).apply(math.RoundEvenOp).astype(op.type.dtype)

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
