"""Converters for the normalisations and masks of transformers.

They write plain arithmetic, as older exporters do, so that one set of passes recognises both.
"""

from onnx import TensorProto

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.node import Node, converts


def _normalised_axes(node: Node, x: Tensor, *parameters: Tensor | None) -> range:
    if node.get("stash_type") != TensorProto.FLOAT:
        node.refuse("stash_type must be 1, for float32")
    for shape in (parameter.shape for parameter in parameters if parameter):
        if relay.broadcast_shapes([x.shape, shape]) != x.shape:
            node.refuse(f"cannot apply {format_shape(shape)} to {format_shape(x.shape)}")
    return range(node.axis(node.get("axis"), x.rank), x.rank)


def _root_mean_square(node: Node, x: Tensor, axes: range) -> Tensor:
    return ((x * x).mean(axes) + float(node.get("epsilon"))).apply(relay.SqrtOp)


@converts("LayerNormalization")
def _layer_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> list[Tensor]:
    axes = _normalised_axes(node, x, scale, bias)
    mean = x.mean(axes)
    centred = x - mean
    deviation = _root_mean_square(node, centred, axes)
    y = centred / deviation * scale
    statistics = [mean, x.constant(1) / deviation]
    return [y + bias if bias else y, *(statistic.astype("float32") for statistic in statistics)]


@converts("RMSNormalization")
def _rms_norm(node: Node, x: Tensor, scale: Tensor) -> Tensor:
    axes = _normalised_axes(node, x, scale)
    return (x / _root_mean_square(node, x, axes)).astype(scale.dtype) * scale


@converts("Trilu")
def _trilu(node: Node, x: Tensor, k: Tensor | None = None) -> Tensor:
    if x.rank < 2:
        node.refuse(f"needs at least two axes, not {format_shape(x.shape)}")
    *_, rows, columns = x.shape
    diagonals = x.iota(columns) - x.iota(rows).reshape((rows, 1))
    edge = k.reshape(()) if k else diagonals.constant(0)
    dropped = diagonals < edge if node.get("upper") else diagonals > edge
    return dropped.where(x.constant(0), x)
