"""Expand float32 `exp`, `log`, `tanh` and `erf` into arithmetic that vectorises.

Each is within 4 units in the last place, and treats infinities, NaN and subnormals as libm does.
Other widths use libm's. The polynomials are interpolated at Chebyshev nodes, which comes within a
small factor of the best possible error.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects import math as math_ops
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir
from stepwell.dialects.tir.builder import Scalar, ScalarBuilder, constant_of
from stepwell.dialects.types import element_of
from stepwell.passes.rewriting import rewrite

_FLOAT, _INT = np.dtype("float32"), np.dtype("int32")
_MANTISSA_BITS, _EXPONENT_BIAS = 23, 127
_LN2_HIGH = round(math.log(2) * 2**12) / 2**12
"""Short enough that its product with any exponent is exact."""
_LN2_LOW = math.log(2) - _LN2_HIGH


def _polynomial(
    x: Scalar, function: Callable[[float], float], degree: int, low: float, high: float
) -> Scalar:
    """`function(x)` for `low <= x <= high`, by Horner's rule."""
    fit = np.polynomial.Chebyshev.interpolate(np.vectorize(function), degree, [low, high])
    *lower, leading = map(float, fit.convert(kind=np.polynomial.Polynomial).coef.real)
    return functools.reduce(lambda p, c: p.apply(tir.MulAddOp, x, c), lower[::-1], x.like(leading))


def _bits(number: float) -> int:
    return int(np.float32(number).view(np.int32))


def _at_least(x: Scalar, low: float) -> Scalar:
    """Keeps NaN, and is one instruction where `arith.maximumf` is several."""
    return (x < low).select(x.like(low), x)


def _at_most(x: Scalar, high: float) -> Scalar:
    return (x > high).select(x.like(high), x)


def _exp(x: Scalar) -> Scalar:
    """`2**n * exp(r)`, with `x == n * ln 2 + r`."""
    x = _at_most(_at_least(x, -104), 89)
    rounder = 1.5 * 2**_MANTISSA_BITS  # adding this leaves a whole number in the low bits
    shifted = x.apply(tir.MulAddOp, 1 / math.log(2), rounder)
    n, power = shifted - rounder, shifted.reinterpret(_INT) - _bits(rounder)
    r = n.apply(tir.MulAddOp, -_LN2_LOW, n.apply(tir.MulAddOp, -_LN2_HIGH, x))
    result = _polynomial(r, lambda t: math.expm1(t) / t, 5, -0.35, 0.35).apply(tir.MulAddOp, r, 1)
    half = power >> 1  # scaling in two steps reaches both infinity and the subnormals
    for part in (half, power - half):
        result *= ((part + _EXPONENT_BIAS) << _MANTISSA_BITS).reinterpret(_FLOAT)
    return result


def _log(x: Scalar) -> Scalar:
    """`n * ln 2 + 2 * atanh((m - 1) / (m + 1))`, with `x == m * 2**n` and `m` near 1."""
    subnormal = x < 2.0 ** (1 - _EXPONENT_BIAS)
    bits = subnormal.select(x * 2.0**_MANTISSA_BITS, x).reinterpret(_INT)
    power = (bits - _bits(math.sqrt(0.5))) >> _MANTISSA_BITS
    m = (bits - (power << _MANTISSA_BITS)).reinterpret(_FLOAT)
    n = subnormal.select(power - _MANTISSA_BITS, power).astype(_FLOAT)
    s = (m - 1) / (m + 1)
    series = _polynomial(s * s, lambda t: 2 * math.atanh(t**0.5) / t**0.5, 3, 0, 0.03) * s
    result = n.apply(tir.MulAddOp, _LN2_HIGH, n.apply(tir.MulAddOp, _LN2_LOW, series))
    special = (x < 0).select(x.like(math.nan), x.equals(0).select(x.like(-math.inf), x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def _odd(x: Scalar, function: Callable[[float], float], limit: float, large: Scalar) -> Scalar:
    """An odd function: a polynomial within `limit` of zero, and `large` for `|x|` beyond."""
    square = x * x
    small = _polynomial(square, lambda t: function(t**0.5) / t**0.5, 6, 0, limit**2) * x
    return (square < limit**2).select(small, (x < 0).select(-large, large))


def _tanh(x: Scalar) -> Scalar:
    return _odd(x, math.tanh, 0.7, 1 - 2 / (_exp(x.apply(math_ops.AbsFOp) * 2) + 1))


def _erf(x: Scalar) -> Scalar:
    beyond = _at_most(x.apply(math_ops.AbsFOp), 4) - 1
    exponent = _polynomial(beyond, lambda t: math.log(math.erfc(t + 1)), 8, 0, 3)
    return _odd(x, math.erf, 1, 1 - _exp(exponent))


_EXPANSIONS: dict[type[Operation], Callable[[Scalar], Scalar]] = {
    math_ops.ExpOp: _exp,
    math_ops.LogOp: _log,
    math_ops.TanhOp: _tanh,
    math_ops.ErfOp: _erf,
}


class ExpandFunction(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter) -> None:
        if (expand := _EXPANSIONS.get(type(op))) and element_of(op.results[0].type) == f32:
            result = expand(Scalar(ScalarBuilder(rewriter), op.operands[0], _FLOAT))
            rewriter.replace(op, [], [result.value])


class ExpandExtreme(RewritePattern):
    """Write a float maximum or minimum as comparisons, with no test for NaN in a constant."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: arith.MaximumfOp | arith.MinimumfOp, rewriter: PatternRewriter
    ) -> None:
        ops = ScalarBuilder(rewriter)
        operands = (op.rhs, op.lhs) if constant_of(op.lhs) is not None else (op.lhs, op.rhs)
        dtype = np.dtype(str(element_of(op.result.type)).replace("f", "float"))
        a, b = (Scalar(ops, operand, dtype) for operand in operands)
        result = (a < b if isinstance(op, arith.MaximumfOp) else b < a).select(b, a)
        if (constant := constant_of(b.value)) is None or math.isnan(constant):
            result = b.differs(b).select(b, result)
        rewriter.replace(op, [], [result.value])


@dataclass(frozen=True)
class ExpandMathPass(ModulePass):
    """Replace transcendental functions, maxima and minima with inline arithmetic."""

    name = "tir-expand-math"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, ExpandFunction(), ExpandExtreme(), repeat=False)
