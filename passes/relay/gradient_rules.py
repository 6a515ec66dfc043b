"""How a gradient passes back through one op, and the rules for element-wise ops.

Every rule is written in ops that have rules themselves, so a gradient can be differentiated again.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Operand, Tensor
from stepwell.dialects.relay.elementwise import AtanOp, FmodOp
from stepwell.dialects.types import Shape

Op = TypeVar("Op", bound=relay.RelayOp)


class Step(NamedTuple, Generic[Op]):
    """An op on the way back."""

    op: Op
    operands: Sequence[Tensor]
    result: Tensor
    seed: Tensor
    """The gradient of the result."""


Rule: TypeAlias = Callable[[Step[Any], int], Tensor | None]
"""The gradient of the operand at a position, or None for zero. It may be as if broadcast."""

RULES: dict[type[relay.RelayOp], Rule] = {}


def gradient_of(*op_types: type[relay.RelayOp]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def filled(like: Tensor, number: float, shape: Shape | None = None) -> Tensor:
    return like.constant(number).broadcast_to(like.shape if shape is None else shape)


def summed_to(gradient: Tensor, shape: Shape) -> Tensor:
    """The transpose of broadcasting from `shape`."""
    aligned = (1,) * (gradient.rank - len(shape)) + tuple(shape)
    axes = [axis for axis, size in enumerate(aligned) if size != gradient.shape[axis]]
    return gradient.reduce("sum", axes).reshape(shape)


def equal(a: Tensor, b: Operand) -> Tensor:
    return a.apply(relay.EqualOp, a.like(b))


def _erf_slope(x: Tensor) -> Tensor:
    return (-(x * x)).apply(relay.ExpOp) * (2 / math.sqrt(math.pi))


_UNARY: dict[type[relay.RelayOp], Callable[[Tensor, Tensor, Tensor], Tensor | None]] = {
    relay.CopyOp: lambda g, x, y: g,
    relay.CastOp: lambda g, x, y: g.astype(x.dtype),
    relay.NegativeOp: lambda g, x, y: -g,
    relay.AbsOp: lambda g, x, y: (x < 0).where(-g, (x > 0).where(g, 0)),
    relay.ReluOp: lambda g, x, y: (y > 0).where(g, 0),  # y, so that x can stay in its kernel
    relay.ExpOp: lambda g, x, y: g * y,
    relay.LogOp: lambda g, x, y: g / x,
    relay.SqrtOp: lambda g, x, y: g / (y * 2),
    relay.TanhOp: lambda g, x, y: g * (y.constant(1) - y * y),
    relay.SigmoidOp: lambda g, x, y: g * y * (y.constant(1) - y),
    relay.ErfOp: lambda g, x, y: g * _erf_slope(x),
    relay.SinOp: lambda g, x, y: g * x.apply(relay.CosOp),
    relay.CosOp: lambda g, x, y: -g * x.apply(relay.SinOp),
    AtanOp: lambda g, x, y: g / (x * x + 1),
    **dict.fromkeys((relay.FloorOp, relay.CeilOp, relay.RoundOp), lambda g, x, y: None),
}


@gradient_of(*_UNARY)
def _unary(step: Step[relay.RelayOp], position: int) -> Tensor | None:
    return _UNARY[type(step.op)](step.seed, step.operands[0], step.result)


@gradient_of(relay.AddOp)
def _add(step: Step[relay.AddOp], position: int) -> Tensor:
    return step.seed


@gradient_of(relay.SubtractOp)
def _subtract(step: Step[relay.SubtractOp], position: int) -> Tensor:
    return -step.seed if position else step.seed


@gradient_of(relay.MultiplyOp)
def _multiply(step: Step[relay.MultiplyOp], position: int) -> Tensor:
    return step.seed * step.operands[1 - position]


@gradient_of(relay.DivideOp)
def _divide(step: Step[relay.DivideOp], position: int) -> Tensor:
    share = step.seed / step.operands[1]
    return -share * step.result if position else share


@gradient_of(FmodOp)
def _fmod(step: Step[FmodOp], position: int) -> Tensor:
    dividend, divisor = step.operands
    return step.seed * ((step.result - dividend) / divisor) if position else step.seed


@gradient_of(relay.PowerOp)
def _power(step: Step[relay.PowerOp], position: int) -> Tensor:
    """At a base of 0 the usual formulas can give 0 * inf, where the slope is 0."""
    base, exponent = step.operands
    at_zero, one = equal(base, 0), base.constant(1)
    if position:
        return step.seed * step.result * at_zero.where(one, base).apply(relay.LogOp)
    flat = at_zero.apply(relay.LogicalAndOp, equal(exponent, 0))
    return step.seed * exponent * flat.where(one, base).apply(relay.PowerOp, exponent - 1)


@gradient_of(relay.MaximumOp, relay.MinimumOp)
def _extreme(step: Step[relay.BinaryOp], position: int) -> Tensor:
    own, other = step.operands[position], step.operands[1 - position]
    share = equal(own, other).where(step.seed * 0.5, step.seed)
    return equal(own, step.result).where(share, 0)


@gradient_of(relay.WhereOp)
def _where(step: Step[relay.WhereOp], position: int) -> Tensor:
    condition, zero = step.operands[0], step.seed.constant(0)
    return condition.where(step.seed, zero) if position == 1 else condition.where(zero, step.seed)


@gradient_of(relay.GeluOp)
def _gelu(step: Step[relay.GeluOp], position: int) -> Tensor:
    (x,) = step.operands
    if step.op.tanh:
        scale, cubic = math.sqrt(2 / math.pi), 0.044715
        curve = ((x + x * x * x * cubic) * scale).apply(relay.TanhOp)
        slope = (x.constant(1) - curve * curve) * (x * x * (3 * cubic) + 1) * scale
    else:
        scaled = x * math.sqrt(0.5)
        curve, slope = scaled.apply(relay.ErfOp), _erf_slope(scaled) * math.sqrt(0.5)
    return step.seed * (curve + x * slope + 1) * 0.5
