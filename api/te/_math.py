"""Functions of scalar expressions."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.dialects import math

from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import MAX, MIN
from stepwell.support.errors import IRError
from stepwell.te._expr import (
    Emitter,
    Operand,
    PrimExpr,
    apply,
    as_expr,
    binary,
    call_libm,
    const,
    dtype_of,
    unify,
)


def _of_floats(name: str, element: Callable[..., Scalar]) -> Callable[..., PrimExpr]:
    def function(*operands: Operand) -> PrimExpr:
        exprs = unify(*(float(o) if isinstance(o, int) else o for o in operands))
        if exprs[0]._dtype.kind != "f":
            raise IRError(f"{name} needs a float, but {exprs[0]} is {exprs[0].dtype}; use astype")
        return apply(name, element, *exprs)

    function.__name__ = name
    return function


def _from_op(name: str, op: Any) -> Callable[..., PrimExpr]:
    return _of_floats(name, lambda first, *others: first.apply(op, *others))


def _from_libm(name: str) -> Callable[..., PrimExpr]:
    return _of_floats(name, functools.partial(call_libm, name))


def _rounding(name: str, op: Any) -> Callable[[Operand], PrimExpr]:
    return lambda x: x if (x := as_expr(x))._dtype.kind != "f" else _from_op(name, op)(x)


exp, log = _from_op("exp", math.ExpOp), _from_op("log", math.LogOp)
tanh, erf = _from_op("tanh", math.TanhOp), _from_op("erf", math.ErfOp)
sqrt, power = _from_op("sqrt", math.SqrtOp), _from_op("power", math.PowFOp)
floor, ceil = _rounding("floor", math.FloorOp), _rounding("ceil", math.CeilOp)
trunc, nearbyint = _rounding("trunc", math.TruncOp), _rounding("nearbyint", math.RoundEvenOp)
sin, cos, tan, asin, acos, atan = map(_from_libm, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, asinh, acosh, atanh = map(_from_libm, ("sinh", "cosh", "asinh", "acosh", "atanh"))
log2, log10, fmod = map(_from_libm, ("log2", "log10", "fmod"))


def round(x: Operand) -> PrimExpr:
    """To the nearest whole number, with ties away from zero; `nearbyint` sends them to even."""
    return x if (x := as_expr(x))._dtype.kind != "f" else _from_libm("round")(x)


def rsqrt(x: Operand) -> PrimExpr:
    return 1 / sqrt(x)


def sigmoid(x: Operand) -> PrimExpr:
    return 1 / (1 + exp(-as_expr(x)))


def abs(x: Operand) -> PrimExpr:
    value = as_expr(x)
    return (
        _from_op("abs", math.AbsFOp)(value)
        if value._dtype.kind == "f"
        else binary("max", value, -value)
        if value._dtype.kind == "i"
        else value
    )


def isnan(x: Operand) -> PrimExpr:
    return binary("!=", x, x)


def isinf(x: Operand) -> PrimExpr:
    return binary("==", abs(x), np.inf)


def isfinite(x: Operand) -> PrimExpr:
    return binary("<", abs(x), np.inf)


def floordiv(a: Operand, b: Operand) -> PrimExpr:
    return binary("//", a, b)


def floormod(a: Operand, b: Operand) -> PrimExpr:
    return binary("%", a, b)


def ceildiv(a: Operand, b: Operand) -> PrimExpr:
    return -binary("//", -as_expr(a), b)


def logical_not(a: Operand) -> PrimExpr:
    return ~as_expr(a).astype("bool")


def truncdiv(a: Operand, b: Operand) -> PrimExpr:
    """C's division: integers round towards zero."""
    return apply("div", operator.truediv, *unify(a, b))


def truncmod(a: Operand, b: Operand) -> PrimExpr:
    left, right = unify(a, b)
    return fmod(left, right) if left._dtype.kind == "f" else left - truncdiv(left, right) * right


def min_value(dtype: object) -> PrimExpr:
    kind = dtype_of(dtype)
    return const(float(np.finfo(kind).min) if kind.kind == "f" else MAX.identity(kind), kind)


def max_value(dtype: object) -> PrimExpr:
    kind = dtype_of(dtype)
    return const(float(np.finfo(kind).max) if kind.kind == "f" else MIN.identity(kind), kind)


def _joined(name: str, conditions: Sequence[Operand]) -> PrimExpr:
    """As in Python, a condition that may read memory is evaluated only if it can matter."""
    if not conditions:
        raise IRError(f"{name} needs at least one condition")
    result, *later = (as_expr(condition).astype("bool") for condition in conditions)
    for condition in later:
        if condition._conditions is not None:
            result = binary("&" if name == "all" else "|", result, condition)
        else:
            result = if_then_else(
                result, *((condition, False) if name == "all" else (True, condition))
            )
    return result


def all(*conditions: Operand) -> PrimExpr:
    return _joined("all", conditions)


def any(*conditions: Operand) -> PrimExpr:
    return _joined("any", conditions)


def if_then_else(cond: Operand, t: Operand, f: Operand) -> PrimExpr:
    """Evaluates only the side that is chosen, so it can guard a read."""
    condition, (then, otherwise) = as_expr(cond), unify(t, f)
    if condition._number is not None:
        return then if condition._number else otherwise

    def emit(emitter: Emitter) -> Scalar:
        return emitter.choose(
            condition, lambda: [emitter.value(then)], lambda: [emitter.value(otherwise)]
        )[0]

    return PrimExpr(then._dtype, f"if_then_else({condition}, {then}, {otherwise})", emit)


def select(condition: Operand, true_value: Operand, false_value: Operand) -> PrimExpr:
    """Evaluates both sides."""
    then, otherwise = unify(true_value, false_value)
    return apply(
        "select",
        Scalar.select,
        as_expr(condition).astype("bool"),
        then,
        otherwise,
        dtype=then._dtype,
    )
