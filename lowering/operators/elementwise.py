"""Definitions of the element-wise ops."""

import operator
from collections.abc import Callable

import numpy as np
from xdsl.dialects import math

from stepwell.dialects import relay, tir
from stepwell.dialects.relay.elementwise import (
    AtanOp,
    BitwiseAndOp,
    BitwiseOrOp,
    BitwiseXorOp,
    CosOp,
    FmodOp,
    LeftShiftOp,
    ReinterpretOp,
    RightShiftOp,
    SinOp,
)
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import Stages, Tensor, defines


def _abs(x: Scalar) -> Scalar:
    return x.apply(math.AbsFOp) if x.dtype.kind == "f" else (x < 0).select(-x, x)


def _from_libm(name: str, x: Scalar, *others: Scalar) -> Scalar:
    symbol, values = name + "f" * (x.dtype == "float32"), [a.value for a in (x, *others)]
    return x.ops.emit(tir.CallExternOp(symbol, values, [x.value.type]), x.dtype)


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    if base.dtype.kind == "f":
        return base.apply(math.PowFOp, exponent)
    result, square = base.like(1), base
    for bit in range(base.dtype.itemsize * 8 - (base.dtype.kind == "i")):
        square = square * square if bit else square
        result = (exponent & 1 << bit).equals(0).select(result, result * square)
    if base.dtype.kind == "u":
        return result
    return ((exponent < 0) & _abs(base).differs(1)).select(base.like(0), result)


def _shift(x: Scalar, places: Scalar, shift: Callable[[Scalar, Scalar | int], Scalar]) -> Scalar:
    """The machine's shift is undefined beyond the width, so that takes two."""
    most, unsigned = x.dtype.itemsize * 8 - 1, places.astype(np.dtype(f"u{x.dtype.itemsize}"))
    shifted = shift(x, unsigned.minimum(most))
    return (unsigned > most).select(shift(shifted, 1), shifted)


_ELEMENTS: dict[type[relay.RelayOp], Callable[..., Scalar]] = {
    relay.CopyOp: lambda x: x,
    relay.NegativeOp: operator.neg,
    relay.AbsOp: _abs,
    relay.ReluOp: lambda x: x.maximum(0),
    relay.LogicalNotOp: operator.invert,
    relay.ExpOp: lambda x: x.apply(math.ExpOp),
    relay.LogOp: lambda x: x.apply(math.LogOp),
    relay.SqrtOp: lambda x: x.apply(math.SqrtOp),
    relay.TanhOp: lambda x: x.apply(math.TanhOp),
    relay.SigmoidOp: lambda x: 1 / ((-x).apply(math.ExpOp) + 1),
    relay.ErfOp: lambda x: x.apply(math.ErfOp),
    SinOp: lambda x: _from_libm("sin", x),
    CosOp: lambda x: _from_libm("cos", x),
    AtanOp: lambda x: _from_libm("atan", x),
    relay.FloorOp: lambda x: x.apply(math.FloorOp),
    relay.CeilOp: lambda x: x.apply(math.CeilOp),
    relay.RoundOp: lambda x: x.apply(math.RoundEvenOp),
    relay.AddOp: operator.add,
    relay.SubtractOp: operator.sub,
    relay.MultiplyOp: operator.mul,
    relay.DivideOp: operator.truediv,
    FmodOp: lambda x, y: _from_libm("fmod", x, y),
    relay.PowerOp: _power,
    relay.MaximumOp: Scalar.maximum,
    relay.MinimumOp: Scalar.minimum,
    relay.LogicalAndOp: operator.and_,
    relay.LogicalOrOp: operator.or_,
    BitwiseAndOp: operator.and_,
    BitwiseOrOp: operator.or_,
    BitwiseXorOp: operator.xor,
    LeftShiftOp: lambda x, places: _shift(x, places, operator.lshift),
    RightShiftOp: lambda x, places: _shift(x, places, operator.rshift),
    relay.EqualOp: Scalar.equals,
    relay.LessOp: operator.lt,
    relay.LessEqualOp: operator.le,
    relay.WhereOp: Scalar.select,
}


@defines(*_ELEMENTS)
def _elementwise(stages: Stages, op: relay.RelayOp, *inputs: Tensor) -> Tensor:
    return stages.define(op, lambda at: _ELEMENTS[type(op)](*(x.broadcast_at(at) for x in inputs)))


@defines(relay.CastOp)
def _cast(stages: Stages, op: relay.CastOp, x: Tensor) -> Tensor:
    return stages.define(op, lambda at: x[at].astype(op.type.dtype))


@defines(ReinterpretOp)
def _reinterpret(stages: Stages, op: ReinterpretOp, x: Tensor) -> Tensor:
    return stages.define(op, lambda at: x[at].reinterpret(op.type.dtype))


@defines(relay.ConstantOp)
def _scalar_constant(stages: Stages, op: relay.ConstantOp) -> Tensor:
    return stages.define(op, lambda _: stages.constant(op.array.item(), op.type.dtype))
