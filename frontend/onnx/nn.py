"""Converters for convolutions, matrix products and softmax."""

from dataclasses import replace

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.transcendental import log1p
from stepwell.frontend.onnx.windows import (
    add_bias,
    fixed_for_padding,
    per_axis,
    stated_windows,
    windows_of,
)
from stepwell.support.index import product

_LOG_OF_A_MAJORITY = -0.5


@converts("Conv")
def _conv(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    y = x.apply(relay.ConvOp, weight, windows_of(node, x, weight), node.get("group"))
    return add_bias(node, y, bias)


@converts("ConvTranspose")
def _conv_transpose(node: Node, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    windows, auto_pad = stated_windows(node, x, weight)
    sizes, wanted = x.shape[2:], node.get("output_shape")
    if wanted is None and auto_pad.startswith("SAME"):
        wanted = [size * window.stride for size, window in zip(sizes, windows, strict=True)]
    for axis, extra in enumerate(per_axis(node, "output_padding", len(sizes), 0, 0)):
        window = windows[axis]
        if wanted is not None:
            full = (sizes[axis] - 1) * window.stride + window.span + extra
            total = fixed_for_padding(node, full - wanted[axis - len(sizes)])
            window = window.with_total_padding(max(total, 0), extra_after=auto_pad == "SAME_UPPER")
            extra -= min(total, 0)
        windows[axis] = replace(window, after=window.after - extra)
    return add_bias(node, x.apply(relay.ConvTransposeOp, weight, windows, node.get("group")), bias)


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


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    """A probability near 1 would round to it, so its logarithm comes from the sum of the others."""
    y = x.apply(relay.SoftmaxOp, axis, log=True)
    others = (y > _LOG_OF_A_MAJORITY).where(y.like(0), y.apply(relay.ExpOp)).reduce("sum", [axis])
    return (y > _LOG_OF_A_MAJORITY).where(log1p(-others.minimum(0.5)), y)


def _softmax(node: Node, x: Tensor, axis: int) -> Tensor:
    return x.apply(relay.SoftmaxOp, axis) if node.op_type == "Softmax" else _log_softmax(x, axis)


@converts("Softmax", "LogSoftmax")
def _softmax_of_trailing_axes(node: Node, x: Tensor) -> Tensor:
    axis = node.axis(node.get("axis"), x.rank)
    rows = x.reshape((*x.shape[:axis], product(x.shape[axis:])))
    return _softmax(node, rows, axis).reshape(x.shape)


@converts("Softmax", "LogSoftmax", since=13)
def _softmax_of_one_axis(node: Node, x: Tensor) -> Tensor:
    return _softmax(node, x, node.axis(node.get("axis"), x.rank))
