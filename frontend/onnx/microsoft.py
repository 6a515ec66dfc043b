"""The `com.microsoft` operators that ONNX Runtime's quantiser writes.

The onnx package has no schemas for them, so each converter here declares its own.
"""

from collections.abc import Callable
from typing import Any

import onnx
from onnx.defs import OpSchema

from stepwell.dialects.relay.builder import Tensor
from stepwell.frontend.onnx.integer import as_plain, dequantize, dequantize_bias, quantize
from stepwell.frontend.onnx.node import FOREIGN_SCHEMAS, ConverterT, Node, converts

_DOMAIN = "com.microsoft"
_OPTIONS = {
    "?": OpSchema.FormalParameterOption.Optional,
    "*": OpSchema.FormalParameterOption.Variadic,
}
_UNARY = "X x_scale x_zero_point? y_scale y_zero_point?"
_BINARY = "A A_scale A_zero_point? B B_scale B_zero_point? C_scale C_zero_point?"


def _declares(op_type: str, inputs: str, **attributes: Any) -> Callable[[ConverterT], ConverterT]:
    """An input ends in ? if it is optional, and in * if it repeats.

    An attribute is given as its default, or as its type if it has none.
    """

    def attribute(name: str, given: Any) -> OpSchema.Attribute:
        if isinstance(given, OpSchema.AttrType):
            return OpSchema.Attribute(name, given, required=given != OpSchema.AttrType.INTS)
        return OpSchema.Attribute(name, onnx.helper.make_attribute(name, given))

    def parameter(text: str) -> OpSchema.FormalParameter:
        option = _OPTIONS.get(text[-1], OpSchema.FormalParameterOption.Single)
        return OpSchema.FormalParameter(text.rstrip("?*"), "T", param_option=option)

    FOREIGN_SCHEMAS[_DOMAIN, op_type] = OpSchema(
        op_type,
        _DOMAIN,
        1,
        inputs=list(map(parameter, inputs.split())),
        outputs=[parameter("Y")],
        type_constraints=[("T", ["tensor(uint8)", "tensor(int8)"], "")],
        attributes=[attribute(*item) for item in attributes.items()],
    )
    return converts(op_type)


_INT, _INTS = OpSchema.AttrType.INT, OpSchema.AttrType.INTS


@_declares("QLinearAdd", _BINARY)
@_declares("QLinearMul", _BINARY)
def _binary(node: Node, *inputs: Tensor) -> Tensor:
    a, b = (dequantize(node, inputs[k], inputs[k + 1], inputs[k + 2]) for k in (0, 3))
    scale, zero = inputs[6], next(iter(inputs[7:]), None)
    y = a + b if node.op_type == "QLinearAdd" else a * b
    return quantize(node, y, scale, zero or inputs[0].constant(0))


@_declares("QLinearSigmoid", _UNARY)
@_declares("QLinearLeakyRelu", _UNARY, alpha=0.01)
@_declares("QLinearGlobalAveragePool", _UNARY, channels_last=0)
@_declares(
    "QLinearAveragePool",
    _UNARY,
    kernel_shape=_INTS,
    strides=_INTS,
    pads=_INTS,
    auto_pad="NOTSET",
    ceil_mode=0,
    count_include_pad=0,
    channels_last=0,
)
def _unary(
    node: Node,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    axes = list(range(x.rank))
    if node.get("channels_last"):
        axes.insert(1, axes.pop())
    data = dequantize(node, x.transpose(axes), x_scale, x_zero)
    y = as_plain(node.op_type.removeprefix("QLinear"), node, data)
    y = quantize(node, y, scale, zero or x.constant(0))
    return y.transpose([axes.index(axis) for axis in range(x.rank)])


@_declares("QLinearConcat", "Y_scale Y_zero_point inputs*", axis=_INT)
def _concat(node: Node, scale: Tensor, zero: Tensor, *inputs: Tensor) -> Tensor:
    if len(inputs) % 3:
        node.refuse("each part needs three inputs: its integers, a scale and a zero point")
    triples = zip(inputs[::3], inputs[1::3], inputs[2::3], strict=True)
    parts = [dequantize(node, *triple) for triple in triples]
    return quantize(node, as_plain("Concat", node, *parts), scale, zero)


@_declares(
    "QLinearWhere", "condition X x_scale x_zero_point Y y_scale y_zero_point z_scale z_zero_point"
)
def _where(node: Node, condition: Tensor, *inputs: Tensor) -> Tensor:
    x, y = (dequantize(node, inputs[k], inputs[k + 1], inputs[k + 2]) for k in (0, 3))
    return quantize(node, as_plain("Where", node, condition, x, y), *inputs[6:])


@_declares("QLinearSoftmax", _UNARY, axis=-1, opset=_INT)
def _softmax(
    node: Node,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor | None,
    scale: Tensor,
    zero: Tensor | None = None,
) -> Tensor:
    data = dequantize(node, x, x_scale, x_zero)
    y = as_plain("Softmax", node, data, opset=node.get("opset"))
    return quantize(node, y, scale, zero or x.constant(0))


@_declares(
    "QGemm",
    "A a_scale a_zero_point B b_scale b_zero_point C? y_scale? y_zero_point?",
    alpha=1.0,
    transA=0,
    transB=0,
)
def _gemm(node: Node, *inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero = inputs[:6]
    bias, scale, zero = (*inputs[6:], None, None, None)[:3]
    if a.rank != 2 or b.rank != 2:
        node.refuse(f"needs matrices, not tensors of {a.rank} and {b.rank} axes")
    a, b = (x.transpose([1, 0]) if node.get(k) else x for x, k in ((a, "transA"), (b, "transB")))
    a_scale = a_scale if (alpha := node.get("alpha")) == 1 else a_scale * alpha
    lhs, rhs = dequantize(node, a, a_scale, a_zero), dequantize(node, b, b_scale, b_zero, 1)
    y = as_plain("MatMul", node, lhs, rhs)
    y = y + dequantize_bias(node, bias, a_scale, b_scale) if bias else y
    return quantize(node, y, scale, zero or a.constant(0)) if scale else y
