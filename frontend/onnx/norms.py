"""Converters for normalisations."""

import math
from collections.abc import Sequence

from onnx import TensorProto

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.windows import add_bias
from stepwell.support.index import product


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, the distances from it, and the variance."""
    mean = x.mean(axes)
    centred = x - mean
    return mean, centred, (centred * centred).mean(axes)


def _deviation(node: Node, variance: Tensor) -> Tensor:
    return (variance + float(node.get("epsilon"))).apply(relay.SqrtOp)


@converts("BatchNormalization")
def _batch_norm(node: Node, x: Tensor, *statistics: Tensor) -> list[Tensor]:
    momentum, training = node.get("momentum"), node.get("training_mode")
    if not training and any(node.outputs[1:]):
        node.refuse("running statistics need training_mode, which came in opset 14")
    data = x.reshape((*x.shape, 1)) if x.rank == 1 else x
    if not node.get("spatial", 1) and statistics[0].rank > 1:  # statistics for every position
        data = x.reshape((x.shape[0], product(x.shape[1:])))
        statistics = tuple(statistic.reshape((statistic.type.size,)) for statistic in statistics)
    running = []
    if training:
        mean, _, variance = _moments(data, [0, *range(2, data.rank)])
        current = [moment.reshape(data.shape[1:2]) for moment in (mean, variance)]
        for old, new in zip(statistics[2:], current, strict=True):
            running.append(
                old * momentum + new.reshape(old.shape).astype(old.dtype) * (1 - momentum)
            )
        statistics = (*statistics[:2], *current)
    values = [statistic.astype(x.dtype).value for statistic in statistics]
    return [data.apply(relay.BatchNormOp, values, node.get("epsilon")).reshape(x.shape), *running]


@converts("InstanceNormalization")
def _instance_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    _, centred, variance = _moments(x, range(2, x.rank))
    factor = scale.along_channels(x.rank) / _deviation(node, variance)
    return add_bias(node, centred * factor, bias)


@converts("GroupNormalization")
def _group_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    groups = node.get("num_groups")
    if x.rank < 2 or groups < 1 or x.shape[1] % groups != 0:
        node.refuse(f"cannot divide the channels of {format_shape(x.shape)} into {groups} groups")
    stash = node.get("stash_type", TensorProto.FLOAT)
    if stash not in (TensorProto.FLOAT, TensorProto.DOUBLE):
        node.refuse("stash_type must be 1 or 11, for float32 or float64")
    rows = x.reshape((x.shape[0], groups, x.shape[1] // groups * product(x.shape[2:])))
    wide = stash == TensorProto.DOUBLE or x.dtype == "float64"
    _, centred, variance = _moments(rows.astype("float64" if wide else "float32"), [2])
    y = (centred / _deviation(node, variance)).astype(x.dtype)
    y = y.reshape(x.shape) if node.version >= 21 else y  # before, a group had one scale and bias
    if not scale.shape == bias.shape == y.shape[1:2]:
        node.refuse(f"scale and bias must each list {y.shape[1]} numbers")
    return add_bias(node, y * scale.along_channels(y.rank), bias).reshape(x.shape)


@converts("MeanVarianceNormalization")
def _mean_variance_norm(node: Node, x: Tensor) -> Tensor:
    _, centred, variance = _moments(x, node.axes(node.get("axes") or range(x.rank), x.rank))
    return centred / (variance.apply(relay.SqrtOp) + float(node.get("epsilon", 1e-9)))


@converts("LRN")
def _lrn(node: Node, x: Tensor) -> Tensor:
    return x.apply(relay.LrnOp, *map(node.get, ("size", "alpha", "beta", "bias")))


def order_of(node: Node) -> int:
    """The `p` of an Lp norm."""
    order: int = node.get("p")
    if order < 1:
        node.refuse(f"p must be positive, not {order}")
    return order


def power(x: Tensor, exponent: float) -> Tensor:
    if exponent in (1, 2):
        return x if exponent == 1 else x * x
    return x.apply(relay.SqrtOp) if exponent == 0.5 else x.apply(relay.PowerOp, x.like(exponent))


def norm(x: Tensor, order: int, axes: Sequence[int]) -> Tensor:
    """It works in units of the largest element, so that no power overflows."""
    peak = x.apply(relay.AbsOp).reduce("max", axes)
    unit = (peak > 0).where((peak < math.inf).where(peak, 1), 1)
    return power(power((x / unit).apply(relay.AbsOp), order).reduce("sum", axes), 1 / order) * unit


@converts("LpNormalization")
def _lp_norm(node: Node, x: Tensor) -> Tensor:
    length = norm(x, order_of(node), [node.axis(node.get("axis"), x.rank)])
    return x / length.apply(relay.EqualOp, length.like(0)).where(length.like(1), length)
