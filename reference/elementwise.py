"""The meaning of the element-wise ops."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from stepwell.dialects import relay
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
from stepwell.dialects.types import Array, computing_dtype
from stepwell.reference.evaluate import meaning


def _divide(a: Array, b: Array) -> Any:
    if a.dtype.kind == "f":
        return a / b
    divisor = np.where(b == 0, np.ones_like(b), b)
    floored, remainder = np.divmod(a, divisor)
    return np.where(b == 0, 0, floored + ((remainder != 0) & ((a < 0) != (b < 0))))


def _power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind != "i":
        return np.power(base, exponent)
    inverse = np.where(np.abs(base) == 1, np.power(base, exponent & 1), 0)
    return np.where(exponent < 0, inverse, np.power(base, np.maximum(exponent, 0)))


_FUNCTIONS: dict[type[relay.RelayOp], Callable[..., Any]] = {
    relay.CopyOp: np.copy,
    relay.NegativeOp: np.negative,
    relay.AbsOp: np.abs,
    relay.ReluOp: lambda x: np.maximum(x, 0),
    relay.LogicalNotOp: np.logical_not,
    relay.ExpOp: np.exp,
    relay.LogOp: np.log,
    relay.SqrtOp: np.sqrt,
    relay.TanhOp: np.tanh,
    relay.SigmoidOp: lambda x: 1 / (1 + np.exp(-x.astype(np.float64))),
    relay.ErfOp: np.vectorize(math.erf, otypes=[np.float64]),
    SinOp: np.sin,
    CosOp: np.cos,
    AtanOp: np.arctan,
    relay.FloorOp: np.floor,
    relay.CeilOp: np.ceil,
    relay.RoundOp: np.rint,
    relay.AddOp: np.add,
    relay.SubtractOp: np.subtract,
    relay.MultiplyOp: np.multiply,
    relay.DivideOp: _divide,
    FmodOp: np.fmod,
    relay.PowerOp: _power,
    relay.MaximumOp: np.maximum,
    relay.MinimumOp: np.minimum,
    relay.LogicalAndOp: np.logical_and,
    relay.LogicalOrOp: np.logical_or,
    BitwiseAndOp: np.bitwise_and,
    BitwiseOrOp: np.bitwise_or,
    BitwiseXorOp: np.bitwise_xor,
    LeftShiftOp: np.left_shift,
    RightShiftOp: np.right_shift,
    relay.EqualOp: np.equal,
    relay.LessOp: np.less,
    relay.LessEqualOp: np.less_equal,
    relay.WhereOp: np.where,
}


@meaning(*_FUNCTIONS)
def _apply(op: relay.RelayOp, *operands: Array) -> Any:
    return _FUNCTIONS[type(op)](*operands)


@meaning(ReinterpretOp)
def _reinterpret(op: ReinterpretOp, x: Array) -> Array:
    return x.view(op.type.dtype)


@meaning(relay.CastOp)
def _cast(op: relay.CastOp, x: Array) -> Array:
    dtype = op.type.dtype
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits, x = np.iinfo(dtype), x.astype(computing_dtype(x.dtype))
    too_high, too_low = x >= float(limits.max + 1), x <= float(limits.min)
    result = np.where(too_high | too_low | np.isnan(x), 0, x).astype(dtype)
    result[too_high], result[too_low] = limits.max, limits.min
    return result
