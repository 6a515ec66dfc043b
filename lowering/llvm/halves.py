"""float16, which LLVM sees as 16-bit integers.

LLVM's own `half` calls helpers such as `__truncdfhf2` wherever the target has no instruction, and
neither the JIT nor every C library has them. So conversions are spelt out in integer arithmetic,
except between float16 and float32 on a target that has instructions for that.
"""

import numpy as np
from llvmlite import ir

from stepwell.lowering.llvm.values import HALF, call_intrinsic, constant, vector_of

_FRACTION_BITS, _BIAS = 10, 15
_SIGN, _INFINITY, _QUIET_NAN, _LEAST_NORMAL = 0x8000, 0x7C00, 0x7E00, 0x0400


def half_constant(number: float) -> ir.Constant:
    with np.errstate(over="ignore"):
        return HALF(int(np.float16(number).view(np.uint16)))


def _like(value: ir.Value, element: ir.Type) -> ir.Type:
    return vector_of(element, getattr(value.type, "count", None))


class _Format:
    """A wider float, with as many lanes as `value`."""

    def __init__(self, value: ir.Value, element: ir.Type) -> None:
        self._numpy = np.dtype("float32" if element == ir.FloatType() else "float64")
        self.width, self.fraction_bits = self._numpy.itemsize * 8, np.finfo(self._numpy).nmant
        self.floats, self.integers = _like(value, element), _like(value, ir.IntType(self.width))
        self.extra_bits = self.fraction_bits - _FRACTION_BITS
        self.rebias = (np.finfo(self._numpy).maxexp - 1 - _BIAS) << self.fraction_bits
        """What its exponent field has more than that of an equal float16."""

    def integer(self, number: int) -> ir.Constant:
        return constant(self.integers, number)

    def bits_of(self, number: float) -> ir.Constant:
        return self.integer(int(np.array(number, self._numpy).view(f"u{self.width // 8}")))


def widen(builder: ir.IRBuilder, half: ir.Value) -> ir.Value:
    """The same number as a float32."""
    wide = _Format(half, ir.FloatType())
    if builder.module.converts_halves:
        return builder.fpext(builder.bitcast(half, _like(half, ir.HalfType())), wide.floats)
    bits, integer = builder.zext(half, wide.integers), wide.integer
    magnitude = builder.and_(bits, integer(_SIGN - 1))
    moved = builder.shl(magnitude, integer(wide.extra_bits))
    subnormal = builder.fmul(builder.sitofp(magnitude, wide.floats), constant(wide.floats, 2**-24))
    result = builder.or_(moved, wide.bits_of(np.inf))
    for limit, below in (
        (_INFINITY, builder.add(moved, integer(wide.rebias))),
        (_LEAST_NORMAL, builder.bitcast(subnormal, wide.integers)),
    ):
        result = builder.select(builder.icmp_signed("<", magnitude, integer(limit)), below, result)
    sign = builder.shl(builder.and_(bits, integer(_SIGN)), integer(wide.width - HALF.width))
    return builder.bitcast(builder.or_(result, sign), wide.floats)


def narrow(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """The float16 nearest to a float32 or float64, with ties to even."""
    wide, halves = _Format(value, getattr(value.type, "element", value.type)), _like(value, HALF)
    if wide.width == 32 and builder.module.converts_halves:
        return builder.bitcast(builder.fptrunc(value, _like(value, ir.HalfType())), halves)
    positive, integer = call_intrinsic(builder, "fabs", [value]), wide.integer
    magnitude, dropped = builder.bitcast(positive, wide.integers), integer(wide.extra_bits)

    # Adding just under half a unit, and one more to an odd number, rounds ties to even.
    odd = builder.and_(builder.lshr(magnitude, dropped), integer(1))
    offset = integer((1 << wide.extra_bits - 1) - 1 - wide.rebias)
    normal = builder.lshr(builder.add(builder.add(magnitude, offset), odd), dropped)
    # This float's last place is worth the least subnormal, so the addition does the rounding.
    rounder = 2.0 ** (wide.fraction_bits - 24)
    rounded = builder.fadd(positive, constant(wide.floats, rounder))
    subnormal = builder.sub(builder.bitcast(rounded, wide.integers), wide.bits_of(rounder))

    result = integer(_QUIET_NAN)
    for limit, up_to in ((np.inf, integer(_INFINITY)), (2.0**16, normal), (2.0**-14, subnormal)):
        within = builder.icmp_signed("<=", magnitude, wide.bits_of(limit))
        result = builder.select(within, up_to, result)
    top = builder.lshr(builder.bitcast(value, wide.integers), integer(wide.width - HALF.width))
    return builder.trunc(builder.or_(result, builder.and_(top, integer(_SIGN))), halves)
