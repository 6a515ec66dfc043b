"""Definitions of the element-wise ops."""

import operator
from collections.abc import Callable

from xdsl.dialects import math

from stepwell.dialects import relay, tir
from stepwell.dialects.relay.elementwise import CosOp, SinOp
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import Stages, Tensor, defines


def _abs(x: Scalar) -> Scalar:
    return x.apply(math.AbsFOp) if x.dtype.kind == "f" else (x < 0).select(-x, x)


def _from_libm(name: str, x: Scalar) -> Scalar:
    symbol = name + "f" * (x.dtype == "float32")
    return x.ops.emit(tir.CallExternOp(symbol, [x.value], [x.value.type]), x.dtype)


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
    relay.FloorOp: lambda x: x.apply(math.FloorOp),
    relay.CeilOp: lambda x: x.apply(math.CeilOp),
    relay.RoundOp: lambda x: x.apply(math.RoundEvenOp),
    relay.AddOp: operator.add,
    relay.SubtractOp: operator.sub,
    relay.MultiplyOp: operator.mul,
    relay.DivideOp: operator.truediv,
    relay.PowerOp: lambda x, y: x.apply(math.PowFOp, y),
    relay.MaximumOp: Scalar.maximum,
    relay.MinimumOp: Scalar.minimum,
    relay.LogicalAndOp: operator.and_,
    relay.LogicalOrOp: operator.or_,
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


@defines(relay.ConstantOp)
def _scalar_constant(stages: Stages, op: relay.ConstantOp) -> Tensor:
    return stages.define(op, lambda _: stages.constant(op.array.item(), op.type.dtype))
