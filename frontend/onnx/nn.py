"""Converters for convolutions, pools, matrix products and normalisations."""

from collections.abc import Sequence
from dataclasses import replace

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.node import Node, converts
from stepwell.support.index import product
from stepwell.support.window import Window

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "")


def _per_axis(node: Node, name: str, count: int, default: int, least: int) -> list[int]:
    values: list[int] = node.get(name) or [default] * count
    if len(values) != count or min(values) < least:
        node.refuse(f"{name} must list {count} numbers of at least {least}, but is {values}")
    return values


def _stated_windows(
    node: Node, x: Tensor, weight: Tensor | None = None
) -> tuple[list[Window], str]:
    """The windows with their explicit padding, and the auto_pad mode if one replaces that."""
    rank = x.rank - 2
    if rank < 1 or (weight and weight.rank != x.rank):
        shapes = " and ".join(format_shape(tensor.shape) for tensor in (x, weight) if tensor)
        node.refuse(f"needs a batch, a channel and the same spatial axes, but has {shapes}")
    if weight is None:
        kernel = _per_axis(node, "kernel_shape", rank, 0, 1)
    elif (stated := node.get("kernel_shape")) not in (None, kernel := list(weight.dims[2:])):
        node.refuse(f"kernel_shape is {stated}, but the weight's kernel is {kernel}")
    strides, dilations = (_per_axis(node, name, rank, 1, 1) for name in ("strides", "dilations"))
    pads = _per_axis(node, "pads", 2 * rank, 0, 0)
    auto_pad = node.choice("auto_pad", _AUTO_PADS).removeprefix("NOTSET")
    if auto_pad and any(pads):
        node.refuse(f"has both auto_pad {auto_pad} and pads {pads}")
    axes = zip(kernel, strides, dilations, pads[:rank], pads[rank:], strict=True)
    # With auto_pad, the specification's output size is the same in both rounding modes.
    ceil_mode = bool(node.get("ceil_mode")) and not auto_pad
    return [Window(*axis, ceil_mode=ceil_mode) for axis in axes], auto_pad


def _windows(node: Node, x: Tensor, weight: Tensor | None = None) -> Sequence[Window]:
    windows, auto_pad = _stated_windows(node, x, weight)
    if not auto_pad.startswith("SAME"):
        return windows
    return [
        window.with_same_padding(size, extra_after=auto_pad == "SAME_UPPER")
        for window, size in zip(windows, x.dims[2:], strict=True)
    ]


def _add_bias(node: Node, y: Tensor, bias: Tensor | None) -> Tensor:
    if bias and bias.shape != y.shape[1:2]:
        node.refuse(f"has {y.shape[1]} output channels, but a bias of {format_shape(bias.shape)}")
    return y + bias.along_channels(y.rank) if bias else y


@converts("Conv")
def _conv(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = x.apply(relay.ConvOp, weight, _windows(node, x, weight), node.get("group"))
    return _add_bias(node, y, bias)


@converts("ConvTranspose")
def _conv_transpose(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    windows, auto_pad = _stated_windows(node, x, weight)
    sizes, wanted = x.dims[2:], node.get("output_shape")
    if wanted is None and auto_pad.startswith("SAME"):
        wanted = [size * window.stride for size, window in zip(sizes, windows, strict=True)]
    for axis, extra in enumerate(_per_axis(node, "output_padding", len(sizes), 0, 0)):
        window = windows[axis]
        if wanted is not None:
            full = (sizes[axis] - 1) * window.stride + window.span + extra
            total = full - wanted[axis - len(sizes)]
            window = window.with_total_padding(max(total, 0), extra_after=auto_pad == "SAME_UPPER")
            extra -= min(total, 0)
        windows[axis] = replace(window, after=window.after - extra)
    return _add_bias(node, x.apply(relay.ConvTransposeOp, weight, windows, node.get("group")), bias)


@converts("MaxPool")
def _max_pool(node: Node, x: Tensor) -> Tensor:
    node.ignore("storage_order")  # it concerns only the Indices output, whose use is refused
    return x.apply(relay.MaxPoolOp, _windows(node, x))


@converts("AveragePool")
def _average_pool(node: Node, x: Tensor) -> Tensor:
    return x.apply(relay.AvgPoolOp, _windows(node, x), bool(node.get("count_include_pad")))


@converts("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(node: Node, x: Tensor) -> Tensor:
    spatial = range(2, x.rank)
    return x.reduce("max", spatial) if node.op_type == "GlobalMaxPool" else x.mean(spatial)


@converts("MatMul")
def _matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    lhs = a.with_rank(2) if a.rank == 1 else a
    y = lhs.apply(relay.MatmulOp, b.reshape((*b.shape, 1)) if b.rank == 1 else b)
    *batch, rows, columns = y.shape
    return y.reshape([*batch, *[rows] * (a.rank > 1), *[columns] * (b.rank > 1)])


@converts("Gemm")
def _gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    if b.rank != 2 or a.rank == 0 or (a.rank != 2 and node.version < 29):
        node.refuse(f"needs matrices, not {format_shape(a.shape)} and {format_shape(b.shape)}")
    alpha, beta = node.get("alpha"), node.get("beta")
    if a.dtype.kind != "f" and (alpha % 1 or beta % 1):
        node.refuse("alpha and beta must be whole numbers for integer matrices")
    if node.get("transA") and a.rank > 1:
        a = a.transpose([*range(a.rank - 2), a.rank - 1, a.rank - 2])
    y = _matmul(node, a, b.transpose([1, 0]) if node.get("transB") else b)
    y = y if alpha == 1 else y * alpha
    if c is None or beta == 0:
        return y
    if relay.broadcast_shapes([y.shape, c.shape]) != y.shape:
        node.refuse(f"cannot add {format_shape(c.shape)} to a product of {format_shape(y.shape)}")
    return y + (c if beta == 1 else c * beta)


@converts("BatchNormalization")
def _batch_norm(node: Node, x: Tensor, *statistics: Tensor) -> Tensor:
    node.ignore("momentum")
    if node.get("training_mode") or any(node.outputs[1:]):
        node.refuse("training mode is not supported; export the model for inference")
    data = x.reshape((*x.shape, 1)) if x.rank == 1 else x
    if not node.get("spatial", 1) and statistics[0].rank > 1:  # statistics for every position
        data = x.reshape((x.shape[0], product(x.shape[1:])))
        statistics = tuple(statistic.reshape((statistic.type.size,)) for statistic in statistics)
    values = [statistic.astype(x.dtype).value for statistic in statistics]
    return data.apply(relay.BatchNormOp, values, node.get("epsilon")).reshape(x.shape)


@converts("InstanceNormalization")
def _instance_norm(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    spatial = range(2, x.rank)
    centred = x - x.mean(spatial)
    deviation = ((centred * centred).mean(spatial) + node.get("epsilon")).apply(relay.SqrtOp)
    return _add_bias(node, centred * (scale.along_channels(x.rank) / deviation), bias)


@converts("LRN")
def _lrn(node: Node, x: Tensor) -> Tensor:
    return x.apply(relay.LrnOp, *map(node.get, ("size", "alpha", "beta", "bias")))


@converts("Softmax", "LogSoftmax")
def _softmax_of_trailing_axes(node: Node, x: Tensor) -> Tensor:
    axis = node.axis(node.get("axis"), x.rank)
    rows = x.reshape((*x.shape[:axis], product(x.shape[axis:])))
    return rows.apply(relay.SoftmaxOp, axis, node.op_type == "LogSoftmax").reshape(x.shape)


@converts("Softmax", "LogSoftmax", since=13)
def _softmax_of_one_axis(node: Node, x: Tensor) -> Tensor:
    axis = node.axis(node.get("axis"), x.rank)
    return x.apply(relay.SoftmaxOp, axis, node.op_type == "LogSoftmax")
