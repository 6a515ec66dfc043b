"""Element-wise operators. Operands broadcast, and Python's numbers take the other's type."""

from collections.abc import Callable
from typing import Any

from stepwell._relay_expr import Expr, Operand, alike, tensor
from stepwell._relay_operators import builds
from stepwell._relay_types import element_type
from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor


def _named(name: str, operator: Callable[..., Any]) -> Callable[..., Expr]:
    operator.__name__ = operator.__qualname__ = name
    return operator


def unary(name: str, build: type[relay.UnaryOp]) -> Callable[..., Expr]:
    def operator(data: Expr) -> Tensor:
        return tensor(data).apply(build)

    operator.__doc__ = build.__doc__
    return _named(name, builds(operator))


def _binary(name: str, build: type[relay.BinaryOp], swapped: bool = False) -> Callable[..., Expr]:
    def operator(lhs: Operand, rhs: Operand) -> Tensor:
        first, second = alike(rhs, lhs) if swapped else alike(lhs, rhs)
        return first.apply(build, second)

    return _named(name, builds(operator))


abs = unary("abs", relay.AbsOp)
ceil = unary("ceil", relay.CeilOp)
copy = unary("copy", relay.CopyOp)
cos = unary("cos", relay.CosOp)
erf = unary("erf", relay.ErfOp)
exp = unary("exp", relay.ExpOp)
floor = unary("floor", relay.FloorOp)
log = unary("log", relay.LogOp)
logical_not = unary("logical_not", relay.LogicalNotOp)
negative = unary("negative", relay.NegativeOp)
sigmoid = unary("sigmoid", relay.SigmoidOp)
sin = unary("sin", relay.SinOp)
sqrt = unary("sqrt", relay.SqrtOp)
tanh = unary("tanh", relay.TanhOp)

add = _binary("add", relay.AddOp)
divide = _binary("divide", relay.DivideOp)
equal = _binary("equal", relay.EqualOp)
greater = _binary("greater", relay.LessOp, swapped=True)
greater_equal = _binary("greater_equal", relay.LessEqualOp, swapped=True)
less = _binary("less", relay.LessOp)
less_equal = _binary("less_equal", relay.LessEqualOp)
logical_and = _binary("logical_and", relay.LogicalAndOp)
logical_or = _binary("logical_or", relay.LogicalOrOp)
maximum = _binary("maximum", relay.MaximumOp)
minimum = _binary("minimum", relay.MinimumOp)
multiply = _binary("multiply", relay.MultiplyOp)
power = _binary("power", relay.PowerOp)
subtract = _binary("subtract", relay.SubtractOp)


@builds
def not_equal(lhs: Operand, rhs: Operand) -> Tensor:
    first, second = alike(lhs, rhs)
    return first.apply(relay.EqualOp, second).apply(relay.LogicalNotOp)


@builds
def rsqrt(data: Expr) -> Tensor:
    root = tensor(data).apply(relay.SqrtOp)
    return root.constant(1) / root


@builds
def round(data: Expr) -> Tensor:
    """Ties go away from zero, as in TVM; the dialect's own op takes them to even."""
    x = tensor(data)
    magnitude = x.apply(relay.AbsOp)
    whole = magnitude.apply(relay.FloorOp)
    rounded = (magnitude - whole < 0.5).where(whole, whole + 1)
    return (x < 0).where(-rounded, rounded)


@builds
def clip(a: Expr, a_min: float, a_max: float) -> Tensor:
    x, low, high = alike(a, a_min, a_max)
    return x.minimum(high).maximum(low)


@builds
def where(condition: Expr, x: Operand, y: Operand) -> Tensor:
    return tensor(condition).astype(bool).where(*alike(x, y))


@builds
def cast(data: Expr, dtype: str) -> Tensor:
    return tensor(data).astype(element_type(dtype))
