"""Converters for the operators on bits."""

from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.elementwise import (
    BitwiseAndOp,
    BitwiseOrOp,
    BitwiseXorOp,
    LeftShiftOp,
    ReinterpretOp,
    RightShiftOp,
)
from stepwell.frontend.onnx.files import dtype_of
from stepwell.frontend.onnx.node import Node, converts

_BINARY = {"BitwiseAnd": BitwiseAndOp, "BitwiseOr": BitwiseOrOp, "BitwiseXor": BitwiseXorOp}
_SHIFTS = {"LEFT": LeftShiftOp, "RIGHT": RightShiftOp}


@converts(*_BINARY)
def _binary(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return a.apply(_BINARY[node.op_type], b)


@converts("BitwiseNot")
def _not(node: Node, x: Tensor) -> Tensor:
    return x.apply(BitwiseXorOp, x.constant(-1))


@converts("BitShift")
def _shift(node: Node, x: Tensor, places: Tensor) -> Tensor:
    return x.apply(_SHIFTS[node.choice("direction", list(_SHIFTS))], places)


@converts("BitCast")
def _bit_cast(node: Node, x: Tensor) -> Tensor:
    if (dtype := dtype_of(node.get("to"))).itemsize != x.dtype.itemsize:
        node.refuse(f"{x.dtype} and {dtype} differ in width")
    if "b" in (x.dtype.kind, dtype.kind):  # a bool's byte is 0 or 1, and nothing else
        return x.astype(dtype)
    return x.apply(ReinterpretOp, dtype)
