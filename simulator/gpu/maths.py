"""Floating-point functions that NumPy lacks or defines differently, and those of C's library."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from stepwell.dialects.types import Array, DType

Function: TypeAlias = Callable[..., Array]


def unsigned(values: Array) -> Array:
    """The same bits."""
    return values.view(f"u{values.itemsize}")


def maximum(a: Array, b: Array) -> Array:
    """NaN wins, and 0.0 is greater than -0.0."""
    return np.where(a == b, (unsigned(a) & unsigned(b)).view(a.dtype), np.maximum(a, b))


def minimum(a: Array, b: Array) -> Array:
    return np.where(a == b, (unsigned(a) | unsigned(b)).view(a.dtype), np.minimum(a, b))


def _halves(x: Array) -> tuple[Array, Array]:
    """Veltkamp's split, into parts whose products are exact."""
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def multiply_add(a: Array, b: Array, c: Array) -> Array:
    """The product is not rounded."""
    total: Array
    if a.dtype != np.float64:
        total = a.astype(np.float64) * b.astype(np.float64) + c
        return total.astype(a.dtype)
    (a_high, a_low), (b_high, b_low), product = _halves(a), _halves(b), a * b
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total = product + c
    share = total - product
    lost = lost + ((product - (total - share)) + (c - share))
    fused: Array = np.where(np.isfinite(lost) & (lost != 0), total + lost, total)
    return fused


def saturated(values: Array, dtype: DType) -> Array:
    """Floats as integers: towards zero, the nearest that there is, and 0 for NaN."""
    limits, wide = np.iinfo(dtype), values.astype(np.float64)
    too_large = wide >= float(limits.max + 1)
    within = np.where(too_large | np.isnan(wide), 0, np.maximum(wide, float(limits.min)))
    return np.where(too_large, dtype.type(limits.max), within.astype(dtype))


def _each(function: Callable[[float], float]) -> Function:
    return np.vectorize(function, otypes=[np.float64])


def _round_away(x: Array) -> Array:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.sign(x), whole)


_SAME_NAMES = (
    "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt "
    "floor ceil trunc rint fabs asin acos atan asinh acosh atanh"
)
_UNARY: dict[str, Function] = {
    **{name: getattr(np, name) for name in _SAME_NAMES.split()},
    "erf": _each(math.erf),
    "erfc": _each(math.erfc),
    "exp10": lambda x: np.power(10.0, x),
    "nearbyint": np.rint,
    "round": _round_away,
    "rsqrt": lambda x: 1 / np.sqrt(x),
}
_BINARY: dict[str, Function] = {
    name: getattr(np, name)
    for name in ("pow", "atan2", "hypot", "fmod", "fmin", "fmax", "copysign")
}


def in_float64(name: str) -> Function:
    """C's function of that name, rounded once to the type of its arguments."""
    function = (_UNARY | _BINARY)[name]
    return lambda *xs: function(*(x.astype(np.float64) for x in xs)).astype(xs[0].dtype)


def c_function(symbol: str, arguments: list[DType], result: DType) -> Function | None:
    """For `cos`, `cosf`, or CUDA's fast `__cosf`, if these are its types."""
    name = symbol.removeprefix("__nv_").removeprefix("__")
    if result.kind == "i" and name in ("popc", "popcll"):
        wanted = np.dtype("int32" if name == "popc" else "int64")
        fits = arguments == [wanted] and result == np.int32
        return (lambda x: np.bitwise_count(unsigned(x)).astype(np.int32)) if fits else None
    if result == np.float32 and name.endswith("f"):
        name = name[:-1]
    elif result != np.float64:
        return None
    if name == "fma" and arguments == [result] * 3:
        return multiply_add
    arity = 1 if name in _UNARY else 2 if name in _BINARY else 0
    return in_float64(name) if arity and arguments == [result] * arity else None
