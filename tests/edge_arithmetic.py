"""Every scalar operation of `te` beside its meaning in NumPy, and the values that test it most."""

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from stepwell import te, tir
from stepwell.dialects.types import ELEMENT_TYPES

DTYPES = [dtype.name for dtype in ELEMENT_TYPES]


def edges(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        limits = np.finfo(dtype)
        sizes = [0, limits.smallest_subnormal, limits.tiny, 0.1, 0.5, 1, 1 + limits.eps, 2.5, 3]
        sizes += [11, 88.5, 127.5, 255.9, 2**15, 65519, 65520, limits.max, np.inf]
        sizes += [2**31 - 128, 2**31, 2**32, 2.0**63, 2.0**64]
        sizes += [1 + 2**-11 + 2**-30]  # by way of float32 it would round to the wrong float16
        with np.errstate(over="ignore"):
            sizes = np.unique(np.array(sizes, float).astype(dtype))
        return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])
    limits = np.iinfo(dtype)
    sizes = [0, 1, 2, 3, 7, limits.bits - 1, limits.bits, 100, 255, 2049, 65520, 2**24 + 1, 2**32]
    sizes += [2**60 + 2**36 + 1]  # by way of float64 it would round to the wrong float32
    sizes += [limits.max // 2, limits.max // 2 + 1, limits.max - 1, limits.max, limits.max + 1]
    numbers = {sign * size for size in sizes for sign in (1, -1)}
    return np.array(sorted(n for n in numbers if limits.min <= n <= limits.max), dtype)


def converted(x, dtype):
    """A float becomes the nearest integer towards zero that the type has, and NaN becomes 0."""
    if x.dtype.kind != "f" or np.dtype(dtype).kind not in "iu":
        return x.astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([0 if v != v else int(min(max(v, low), high)) for v in x.tolist()], dtype)


def _truncdiv(a, b):
    return (a - np.fmod(a, b)) // b


def _rounded_away(x):
    return np.trunc(x) + np.copysign(np.abs(x - np.trunc(x)) >= 0.5, x)


def _in_float64(function):
    return lambda *xs: function(*(x.astype(float) for x in xs)).astype(xs[0].dtype)


class Operation(NamedTuple):
    kinds: str
    """Of the dtypes that it takes."""
    arity: int
    in_te: Callable
    in_numpy: Callable
    ulps: int | None = None
    """How far a float may be off. None also demands the right sign on a zero."""


def _operator(kinds, function, arity=2):
    return Operation(kinds, arity, function, function)


def _approximate(name, function, arity=1):
    return Operation("f", arity, getattr(te, name), _in_float64(function), ulps=5)


EXACT = {
    "+": _operator("iuf", operator.add),
    "-": _operator("iuf", operator.sub),
    "*": _operator("iuf", operator.mul),
    "/": _operator("f", operator.truediv),
    "//": _operator("iu", operator.floordiv),
    "%": Operation("iu", 2, operator.mod, lambda a, b: a - a // b * b),
    "truncdiv": Operation("iu", 2, te.truncdiv, _truncdiv),
    "truncmod": Operation("iu", 2, te.truncmod, lambda a, b: a - _truncdiv(a, b) * b),
    "<<": _operator("iu", operator.lshift),
    ">>": _operator("iu", operator.rshift),
    "&": _operator("biu", operator.and_),
    "|": _operator("biu", operator.or_),
    "^": _operator("biu", operator.xor),
    "~": _operator("biu", operator.invert, 1),
    "negative": _operator("iuf", operator.neg, 1),
    **{
        name: _operator("biuf", getattr(operator, name))
        for name in ("lt", "le", "gt", "ge", "eq", "ne")
    },
    "min": Operation("biuf", 2, te.min, np.minimum, ulps=0),
    "max": Operation("biuf", 2, te.max, np.maximum, ulps=0),
    "abs": Operation("if", 1, te.abs, np.abs),
    "select": Operation(
        "biuf", 2, lambda a, b: tir.Select(a <= b, b, a), lambda a, b: np.where(a <= b, b, a)
    ),
    "if_then_else": Operation(
        "biuf", 2, lambda a, b: te.if_then_else(a < b, a, b), lambda a, b: np.where(a < b, a, b)
    ),
    **{
        name: Operation("f", 1, getattr(te, name), getattr(np, name))
        for name in ("sqrt", "floor", "ceil", "trunc", "isnan", "isinf", "isfinite")
    },
    "nearbyint": Operation("f", 1, te.nearbyint, np.rint),
    **{
        f"to {dtype}": Operation(
            "biuf", 1, lambda x, to=dtype: x.astype(to), lambda x, to=dtype: converted(x, to)
        )
        for dtype in DTYPES
    },
}
EXPANDED = {
    **{name: _approximate(name, getattr(np, name)) for name in ("exp", "log", "tanh")},
    "erf": _approximate("erf", np.vectorize(math.erf)),
}
"""In float32 these need no library."""
FROM_LIBRARY = {
    **{
        prefix + name: _approximate(prefix + name, getattr(np, in_numpy + name))
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
        for prefix, in_numpy in (("", ""), ("a", "arc"))
        if prefix + name not in EXPANDED
    },
    **{name: _approximate(name, getattr(np, name)) for name in ("log2", "log10")},
    "power": _approximate("power", np.power, 2),
    "fmod": Operation("f", 2, te.fmod, np.fmod),
    "round": Operation("f", 1, te.round, _rounded_away),
}


class Term(NamedTuple):
    """An expression of the operands' elements, and the value that it must have at each."""

    text: str
    build: Callable
    value: np.ndarray
    ulps: int | None = None


def operand(position, array):
    return Term("abcdefghijklmnop"[position], lambda elements: elements[position], array)


def constant(number, size):
    return Term(repr(number), lambda _: te.const(number), np.full(size, number))


def applied(name, *terms):
    operation = (EXACT | EXPANDED | FROM_LIBRARY)[name]
    with np.errstate(all="ignore"):
        value = operation.in_numpy(*(term.value for term in terms))
    return Term(
        f"{name}({', '.join(term.text for term in terms)})",
        lambda elements: operation.in_te(*(term.build(elements) for term in terms)),
        value,
        operation.ulps,
    )


def differences(term, actual):
    """The positions at which `actual` is wrong."""
    wanted = term.value
    assert actual.dtype == wanted.dtype, term.text
    if wanted.dtype.kind != "f":
        return np.flatnonzero(
            actual.view(f"u{actual.itemsize}") != wanted.view(f"u{actual.itemsize}")
        )
    if term.ulps is None:
        right = (actual == wanted) & (np.signbit(actual) == np.signbit(wanted))
    else:
        with np.errstate(all="ignore"):
            unit = np.abs(wanted) - np.nextafter(np.abs(wanted), -np.ones_like(wanted))
            near = np.isfinite(wanted) & (np.abs(actual - wanted) <= term.ulps * unit)
        right = (actual == wanted) | near
    return np.flatnonzero(~(right | np.isnan(actual) & np.isnan(wanted)))


def scheduled(inputs, terms, lanes=1):
    """One kernel for all the terms, with `lanes` elements a thread, and its arguments."""
    operands = [te.placeholder(x.shape, x.dtype.name, f"x{k}") for k, x in enumerate(inputs)]

    def elements(i):
        loaded = [x[i] for x in operands]
        return [term.build(loaded) for term in terms]

    results = te.compute(inputs[0].shape, elements, "y")
    schedule = te.create_schedule(results[0].op)
    stage, (loop,) = schedule[results[0]], results[0].op.axis
    if lanes > 1:
        loop, lane = stage.split(loop, lanes)
        stage.vectorize(lane)
    for part, axis in zip(stage.split(loop, 64), ("blockIdx.x", "threadIdx.x"), strict=True):
        stage.bind(part, te.thread_axis(axis))
    return schedule, [*operands, *results]


def on_all_pairs(dtype, operations, multiple_of=1):
    pairs = [axis.ravel() for axis in np.meshgrid(edges(dtype), edges(dtype))]
    inputs = [np.resize(x, len(x) + -len(x) % multiple_of) for x in pairs]
    operands = [operand(*item) for item in enumerate(inputs)]
    return inputs, [
        applied(name, *operands[: operation.arity])
        for name, operation in operations.items()
        if np.dtype(dtype).kind in operation.kinds
    ]
