"""Converters for the trigonometric and hyperbolic functions, Log1p and Expm1.

They are written with the few functions that Relay has, in forms that neither cancel nor overflow.
"""

import math
from collections.abc import Callable

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.elementwise import AtanOp
from stepwell.frontend.onnx.node import Node, converts

_TINY, _HUGE = 2.0**-60, 2.0**30
"""Even in float64, the square of the first vanishes beside it, and 1 beside that of the second."""


def _one_minus(x: Tensor) -> Tensor:
    return x.constant(1) - x


def _odd(x: Tensor, of_magnitude: Callable[[Tensor], Tensor]) -> Tensor:
    """An odd function whose slope at zero is 1."""
    magnitude = x.apply(relay.AbsOp)
    y = of_magnitude(magnitude)
    return (magnitude < _TINY).where(x, (x < 0).where(-y, y))


def log1p(x: Tensor) -> Tensor:
    """`log(u) * x / (u - 1)` with `u = 1 + x` cancels the rounding of `u`."""
    whole = x + 1
    logarithm, step = whole.apply(relay.LogOp), whole - 1
    corrected = step.apply(relay.EqualOp, x).where(logarithm, logarithm * (x / step))
    return step.apply(relay.EqualOp, x.constant(0)).where(x, corrected)


def expm1_below_one(x: Tensor) -> Tensor:
    """Through tanh, which unlike `exp(x) - 1` keeps its precision near zero."""
    half = (x * 0.5).apply(relay.TanhOp)
    return half * 2 / _one_minus(half)


def _expm1(x: Tensor) -> Tensor:
    y = (x < 1).where(expm1_below_one(x), x.apply(relay.ExpOp) - 1)
    return (x.apply(relay.AbsOp) < _TINY).where(x, y)


def _half_exponentials(magnitude: Tensor) -> tuple[Tensor, Tensor]:
    """`exp(x) / 2` and `exp(-x) / 2`. The first is finite for a while after `exp(x)` is not."""
    root = (magnitude * 0.5).apply(relay.ExpOp)
    rising = root * 0.5 * root
    return rising, rising.constant(0.25) / rising


def _sinh(magnitude: Tensor) -> Tensor:
    (rising, falling), half = _half_exponentials(magnitude), (magnitude * 0.5).apply(relay.TanhOp)
    return (magnitude < 1).where(half * 2 / _one_minus(half * half), rising - falling)


def _cosh(x: Tensor) -> Tensor:
    rising, falling = _half_exponentials(x.apply(relay.AbsOp))
    return rising + falling


def _log_of_sum(x: Tensor, excess: Tensor) -> Tensor:
    """`log(1 + excess)`, where for a huge `x` that sum is `2 * x`, and may overflow."""
    huge = x > _HUGE
    return log1p(huge.where(x - 1, excess)) + huge.where(x.constant(math.log(2)), 0)


def _asinh(magnitude: Tensor) -> Tensor:
    square = magnitude * magnitude
    return _log_of_sum(magnitude, magnitude + square / ((square + 1).apply(relay.SqrtOp) + 1))


def _acosh(x: Tensor) -> Tensor:
    return _log_of_sum(x, x - 1 + (x - 1).apply(relay.SqrtOp) * (x + 1).apply(relay.SqrtOp))


def _atanh(magnitude: Tensor) -> Tensor:
    return log1p(magnitude * 2 / _one_minus(magnitude)) * 0.5


_FUNCTIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "Log1p": log1p,
    "Expm1": _expm1,
    "Tan": lambda x: x.apply(relay.SinOp) / x.apply(relay.CosOp),
    "Atan": lambda x: x.apply(AtanOp),
    "Asin": lambda x: (x / (_one_minus(x) * (x + 1)).apply(relay.SqrtOp)).apply(AtanOp),
    "Acos": lambda x: (_one_minus(x) / (x + 1)).apply(relay.SqrtOp).apply(AtanOp) * 2,
    "Sinh": lambda x: _odd(x, _sinh),
    "Cosh": _cosh,
    "Asinh": lambda x: _odd(x, _asinh),
    "Acosh": _acosh,
    "Atanh": lambda x: _odd(x, _atanh),
}


@converts(*_FUNCTIONS)
def _transcendental(node: Node, x: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        node.refuse(f"does not take {x.dtype} elements")
    return _FUNCTIONS[node.op_type](x)
