"""Converters for ONNX's quantised operators.

A QLinear operator becomes the float one between conversions, as a QDQ model would spell it, so
that passes meet one form. `relay-integer-products` makes integer sums of both.
"""

import copy

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.linear import DequantizeLinearOp, QuantizeLinearOp, ValueRangeOp
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.files import dtype_of
from stepwell.frontend.onnx.graph import NEWEST_OPSET
from stepwell.frontend.onnx.limits import table_size
from stepwell.frontend.onnx.node import Node, converts, find_converter

_LEVELS = 255


def as_plain(op_type: str, node: Node, *inputs: Tensor | None, opset: int = NEWEST_OPSET) -> Tensor:
    """What the plain operator gives for these inputs and the attributes of `node`."""
    if (converter := find_converter(op_type, opset)) is None:
        node.refuse(f"there is no {op_type} in opset {opset}")
    plain = copy.copy(node)  # it shares the record of which attributes were read
    plain.op_type = op_type
    result = converter(plain, *inputs)
    return result if isinstance(result, Tensor) else result[0]


def along(node: Node, setting: Tensor, x: Tensor, axis: int | None) -> Tensor:
    """A scale or zero point, for all of `x` or for each position on `axis`, made to broadcast."""
    if setting.type.size == 1:
        return setting.reshape(())
    if axis is None or setting.shape != (x.shape[axis := node.axis(axis, x.rank)],):
        where = "" if axis is None else f"axis {axis} of "
        node.refuse(
            f"a scale or zero point of shape {format_shape(setting.shape)} does not fit "
            f"{where}{format_shape(x.shape)}"
        )
    return setting.reshape(setting.shape + (1,) * (x.rank - 1 - axis))


def dequantize(
    node: Node, q: Tensor, scale: Tensor, zero: Tensor | None, axis: int | None = None
) -> Tensor:
    settings = (along(node, setting, q, axis) for setting in (scale, zero or q.constant(0)))
    return q.apply(DequantizeLinearOp, *settings)


def quantize(node: Node, x: Tensor, scale: Tensor, zero: Tensor) -> Tensor:
    return x.apply(QuantizeLinearOp, *(along(node, setting, x, None) for setting in (scale, zero)))


def dequantize_bias(node: Node, bias: Tensor, x_scale: Tensor, weight_scale: Tensor) -> Tensor:
    """Its scale is that of the sums which it is added to."""
    if bias.dtype != "int32":
        node.refuse(f"the bias must be int32, not {bias.dtype}")
    scale = x_scale.reshape(()) * weight_scale
    full = bias.broadcast_to(relay.broadcast_shapes([bias.shape, scale.shape]))
    return full.apply(DequantizeLinearOp, scale, bias.constant(0))


def _stated_settings(node: Node, x: Tensor, *settings: Tensor) -> list[Tensor]:
    """Those of QuantizeLinear or DequantizeLinear, made to broadcast."""
    axis, block = node.get("axis"), node.get("block_size", 0)
    if block < 0:
        node.refuse(f"block_size cannot be {block}")
    if block == 0:
        return [along(node, setting, x, axis) for setting in settings]
    axis = node.axis(axis, x.rank)
    if not isinstance(size := x.shape[axis], int):
        node.refuse(f"axis {axis} is cut into blocks, so its size must be fixed, not {size}")
    blocked = (*x.shape[:axis], -(-size // block), *x.shape[axis + 1 :])
    if any(setting.rank and setting.shape != blocked for setting in settings):
        wanted = format_shape(blocked)
        node.refuse(f"with blocks of {block}, scales and zero points must be {wanted}")
    blocks = node.constant(np.arange(table_size(size)) // block)
    return [s.apply(relay.TakeOp, blocks, axis) if s.rank else s for s in settings]


@converts("QuantizeLinear")
def _quantize_linear(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    node.ignore("saturate")  # it concerns only 8-bit floats
    precision = dtype_of(stated) if (stated := node.get("precision")) else scale.dtype
    dtype = dtype_of(stated) if (stated := node.get("output_dtype")) else None
    if zero and dtype not in (None, zero.dtype):
        node.refuse(f"output_dtype is {dtype}, but the zero point is {zero.dtype}")
    zero = zero or x.constant(0, "uint8" if dtype is None else dtype)
    scale, zero = _stated_settings(node, x, scale, zero)
    if precision == "float32":
        return x.astype(precision).apply(QuantizeLinearOp, scale.astype(precision), zero)
    precision = precision if precision.kind == "f" else np.dtype("float64")
    whole = (x.astype(precision) / scale.astype(precision)).apply(relay.RoundOp).astype("float32")
    return whole.apply(QuantizeLinearOp, whole.constant(1), zero)


@converts("DequantizeLinear")
def _dequantize_linear(node: Node, q: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    dtype = dtype_of(stated) if (stated := node.get("output_dtype")) else scale.dtype
    if dtype.name not in ("float16", "float32"):
        node.refuse(f"gives float16 or float32, not {dtype}")
    settings = _stated_settings(node, q, scale.astype("float32"), zero or q.constant(0))
    return q.apply(DequantizeLinearOp, *settings).astype(dtype)


@converts("DynamicQuantizeLinear")
def _dynamic_quantize_linear(node: Node, x: Tensor) -> list[Tensor]:
    limits = x.reshape((x.type.size,)).apply(ValueRangeOp)
    low, high = (limits.slice({0: range(end, end + 1)}) for end in (0, 1))
    scale = (low < high).where((high - low) / _LEVELS, 1).reshape(())
    zero = (-low).reshape(()).apply(QuantizeLinearOp, scale, x.constant(0, "uint8"))
    return [x.apply(QuantizeLinearOp, scale, zero), scale, zero]


@converts("QLinearConv")
def _qlinear_conv(node: Node, *inputs: Tensor) -> Tensor:
    x, x_scale, x_zero, weight, weight_scale, weight_zero, y_scale, y_zero, *rest = inputs
    data = dequantize(node, x, x_scale, x_zero)
    filters = dequantize(node, weight, weight_scale, weight_zero, 0)
    bias = dequantize_bias(node, rest[0], x_scale, weight_scale) if any(rest) else None
    return quantize(node, as_plain("Conv", node, data, filters, bias), y_scale, y_zero)


def _for_matrix(node: Node, setting: Tensor, matrix: Tensor, axis: int) -> Tensor:
    """A scale or zero point for each row or column, which for a batch already broadcasts."""
    if setting.rank < 2 or setting.type.size == 1:
        return along(node, setting, matrix, axis if matrix.rank > 1 else None)
    summed = setting.shape[-1 if axis == -2 else -2]
    if summed != 1 or relay.broadcast_shapes([setting.shape, matrix.shape]) != matrix.shape:
        node.refuse(
            f"a scale or zero point of shape {format_shape(setting.shape)} is not one for each "
            f"{'row' if axis == -2 else 'column'} of {format_shape(matrix.shape)}"
        )
    return setting


@converts("QLinearMatMul")
def _qlinear_matmul(node: Node, *inputs: Tensor) -> Tensor:
    a, b = (
        q.apply(DequantizeLinearOp, *(_for_matrix(node, s, q, axis) for s in settings))
        for (q, *settings), axis in ((inputs[:3], -2), (inputs[3:6], -1))
    )
    return quantize(node, as_plain("MatMul", node, a, b), *inputs[6:])


def _centred(node: Node, q: Tensor, zero: Tensor | None) -> Tensor:
    if q.dtype.name not in ("int8", "uint8") or (zero and zero.dtype != q.dtype):
        found = f"{q.dtype} with a zero point of {zero.dtype}" if zero else q.dtype
        node.refuse(f"takes int8 or uint8, with a zero point of the same type, not {found}")
    return q.astype("int32") - zero.astype("int32") if zero else q.astype("int32")


@converts("ConvInteger")
def _conv_integer(
    node: Node, x: Tensor, weight: Tensor, x_zero: Tensor | None = None, zero: Tensor | None = None
) -> Tensor:
    data = _centred(node, x, x_zero and along(node, x_zero, x, None))
    filters = _centred(node, weight, zero and along(node, zero, weight, 0))
    return as_plain("Conv", node, data, filters)


@converts("MatMulInteger")
def _matmul_integer(
    node: Node, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    lhs = _centred(node, a, a_zero and _for_matrix(node, a_zero, a, -2))
    rhs = _centred(node, b, b_zero and _for_matrix(node, b_zero, b, -1))
    return as_plain("MatMul", node, lhs, rhs)
