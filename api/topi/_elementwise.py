"""Element-wise operators. They broadcast and promote as the operators of `te.Tensor` do."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from stepwell import te
from stepwell._callers import at_caller
from stepwell.support.errors import IRError
from stepwell.te._broadcast import elementwise
from stepwell.te._expr import Operand, PrimExpr, as_expr, binary
from stepwell.te._math import select
from stepwell.topi._arguments import located, type_of


def _unary(name: str, element: Callable[[PrimExpr], PrimExpr]) -> Callable[[Operand], Any]:
    def function(x: Operand) -> Any:
        with at_caller(name):
            return elementwise(f"T_{name}", lambda value: element(as_expr(value)), x)

    function.__name__ = function.__qualname__ = name
    return function


def _binary(name: str, element: str | Callable[..., PrimExpr]) -> Callable[[Operand, Operand], Any]:
    combine = functools.partial(binary, element) if isinstance(element, str) else element

    def function(lhs: Operand, rhs: Operand) -> Any:
        with at_caller(name):
            return elementwise(f"T_{name}", combine, lhs, rhs)

    function.__name__ = function.__qualname__ = name
    return function


def _logical(name: str, symbol: str) -> Callable[[Operand, Operand], Any]:
    return _binary(name, lambda *pair: binary(symbol, *(as_expr(x).astype("bool") for x in pair)))


def _sign(x: PrimExpr) -> PrimExpr:
    """Zero and NaN stay as they are."""
    return select(x > 0, 1, select(x < 0, -1, x)).astype(x.dtype)


def _from_te(*names: str) -> list[Callable[[Operand], Any]]:
    return [_unary(name, getattr(te, name)) for name in names]


add, subtract, multiply = _binary("add", "+"), _binary("subtract", "-"), _binary("multiply", "*")
divide, mod = _binary("divide", te.truncdiv), _binary("mod", te.truncmod)
floor_divide, floor_mod = _binary("floor_divide", "//"), _binary("floor_mod", "%")
maximum, minimum = _binary("maximum", "max"), _binary("minimum", "min")
power = _binary("power", te.power)
left_shift, right_shift = _binary("left_shift", "<<"), _binary("right_shift", ">>")
bitwise_and, bitwise_or = _binary("bitwise_and", "&"), _binary("bitwise_or", "|")
bitwise_xor, bitwise_not = _binary("bitwise_xor", "^"), _unary("bitwise_not", operator.invert)
logical_and, logical_or = _logical("logical_and", "&"), _logical("logical_or", "|")
logical_xor = _logical("logical_xor", "^")
logical_not = _unary("logical_not", lambda x: ~x.astype("bool"))
equal, not_equal = _binary("equal", "=="), _binary("not_equal", "!=")
less, less_equal = _binary("less", "<"), _binary("less_equal", "<=")
greater = _binary("greater", lambda a, b: binary("<", b, a))
greater_equal = _binary("greater_equal", lambda a, b: binary("<=", b, a))

identity, negative = _unary("identity", lambda x: x), _unary("negative", operator.neg)
sign = _unary("sign", _sign)
abs, floor, ceil, trunc, round = _from_te("abs", "floor", "ceil", "trunc", "round")
exp, log, log2, log10, sqrt, rsqrt = _from_te("exp", "log", "log2", "log10", "sqrt", "rsqrt")
sin, cos, tan, asin, acos, atan = _from_te("sin", "cos", "tan", "asin", "acos", "atan")
sinh, cosh, tanh, asinh, acosh, atanh = _from_te("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")
erf, sigmoid, isnan, isinf, isfinite = _from_te("erf", "sigmoid", "isnan", "isinf", "isfinite")


@located
def cast(x: Operand, dtype: object) -> Any:
    return elementwise("T_cast", lambda value: as_expr(value).astype(dtype), x)


@located
def clip(x: te.Tensor, a_min: Operand, a_max: Operand) -> Any:
    """The result has the element type of `x`."""
    dtype = type_of(x).dtype

    def element(value: PrimExpr, low: Operand, high: Operand) -> PrimExpr:
        return binary("max", binary("min", value, high), low).astype(dtype)

    return elementwise("T_clip", element, x, a_min, a_max)


@located
def where(condition: Operand, x: Operand, y: Operand) -> Any:
    return elementwise("T_where", select, condition, x, y)


@located
def elemwise_sum(xs: Sequence[te.Tensor]) -> Any:
    """The sum of tensors of one shape, in one stage."""
    if len({type_of(x).shape for x in xs}) != 1:
        raise IRError(f"needs one or more tensors of one shape, not {[list(x.shape) for x in xs]}")
    return elementwise("T_elemwise_sum", lambda *terms: functools.reduce(operator.add, terms), *xs)


@located
def full(shape: Any, dtype: object, fill_value: Operand) -> Any:
    value = as_expr(fill_value, te.const(0, dtype)._dtype).astype(dtype)
    return te.compute(shape, lambda *_: value, "T_full", "elemwise")


@located
def full_like(x: te.Tensor, fill_value: Operand) -> Any:
    dtype = type_of(x).dtype
    return full(x.shape, dtype, fill_value)
