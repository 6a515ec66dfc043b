"""Activations, normalisations and padding."""

from typing import Any

from stepwell import te
from stepwell.dialects import relay
from stepwell.dialects.relay.base import require_kind
from stepwell.support.errors import IRError
from stepwell.support.index import product
from stepwell.te._broadcast import elementwise
from stepwell.te._expr import Operand, PrimExpr, as_expr
from stepwell.te._math import select
from stepwell.topi._arguments import axis_of, located, type_of, whole, wholes
from stepwell.topi._define import define, scalar, view
from stepwell.topi._movement import reshaped


@located
def relu(x: te.Tensor) -> te.Tensor:
    return define("T_relu", "elemwise", relay.ReluOp, x)


@located
def leaky_relu(x: te.Tensor, alpha: Operand) -> Any:
    require_kind(type_of(x), "f")
    return elementwise("T_leaky_relu", lambda v: select(v > 0, v, v * alpha).astype(x.dtype), x)


@located
def prelu(x: te.Tensor, slope: te.Tensor, axis: int = 1) -> Any:
    along = axis_of(axis, type_of(x).rank)
    if type_of(slope).shape != (x._type.shape[along],):
        raise IRError(f"slope must have shape [{x.shape[along]}], not {list(slope.shape)}")

    def element(*at: PrimExpr) -> PrimExpr:
        value = x(*at)
        return select(value > 0, value, value * slope(at[along]))

    return te.compute(x.shape, element, "T_prelu", "broadcast")


@located
def softmax(x: te.Tensor, axis: int = -1) -> te.Tensor:
    along = axis_of(axis, type_of(x).rank)
    return define("T_softmax", "softmax_output", lambda v: relay.SoftmaxOp(v, along), x)


@located
def log_softmax(x: te.Tensor, axis: int = -1) -> te.Tensor:
    along = axis_of(axis, type_of(x).rank)
    return define(
        "T_log_softmax", "log_softmax_output", lambda v: relay.SoftmaxOp(v, along, True), x
    )


@located
def lrn(
    data: te.Tensor,
    size: int,
    axis: int = 1,
    alpha: float = 0.0001,
    beta: float = 0.75,
    bias: float = 2,
) -> te.Tensor:
    if type_of(data).rank < 2 or (count := whole(size, "size")) % 2 == 0:
        raise IRError(f"needs two or more axes and an odd size, not {list(data.shape)} and {size}")
    order, along = list(range(data.ndim)), axis_of(axis, data.ndim)
    order[1], order[along] = along, 1
    settings = count, float(alpha), float(beta), float(bias)
    return define(
        "T_lrn", "lrn", lambda x: relay.LrnOp(x, *settings), view(data, order), layout=order
    )


@located
def flatten(data: te.Tensor) -> te.Tensor:
    """Keep the first axis, and merge the others."""
    shape = type_of(data).shape
    return reshaped("T_flatten", data, [*shape[:1], product(shape[1:])])


@located
def pad(
    data: te.Tensor,
    pad_before: Any,
    pad_after: Any = None,
    pad_value: Operand = 0.0,
    name: str = "PadInput",
) -> te.Tensor:
    """`pad_after` is by default the same as `pad_before`. `pad_value` is a constant."""
    before = wholes(pad_before, "pad_before", type_of(data).rank)
    after = before if pad_after is None else wholes(pad_after, "pad_after", data.ndim)
    value = scalar(pad_value, data._type.dtype)
    return define(name, "injective,pad", lambda x, v: relay.PadOp(x, v, before, after), data, value)


@located
def dilate(
    data: te.Tensor, strides: Any, dilation_value: Operand = 0.0, name: str = "DilatedInput"
) -> Any:
    """Put `stride - 1` copies of `dilation_value` between neighbours along each axis."""
    steps = wholes(strides, "strides", type_of(data).rank)
    if min(steps, default=0) < 1:
        raise IRError(f"needs a positive stride for each of one or more axes, not {steps}")
    gap = as_expr(dilation_value, data._type.dtype).astype(data.dtype)

    def element(*at: PrimExpr) -> PrimExpr:
        pairs = list(zip(at, steps, strict=True))
        on_data = te.all(*((index % step).equal(0) for index, step in pairs))
        return te.if_then_else(on_data, data(*(index // step for index, step in pairs)), gap)

    shape = [(size - 1) * step + 1 for size, step in zip(data.shape, steps, strict=True)]
    return te.compute(shape, element, name, "injective,dilate")
