"""Compiled arithmetic at its edges: accuracy, infinities, NaN, overflow and rounding."""

import itertools
import math

import numpy as np
import pytest

from stepwell import reference
from stepwell.dialects.relay import TensorType
from stepwell.dialects.types import ELEMENT_TYPES
from tests.harness import TARGETS, parsed, run_compiled

SPECIAL = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 127.9, -128.9, 255.5]
SPECIAL += [2.0**31, -(2.0**31), 2.0**63, 1e30, -1e30, np.inf, -np.inf, np.nan]


def module_of(lines, inputs, result):
    types = [TensorType(array.shape, array.dtype) for array in inputs]
    arguments = ", ".join(f"%x{k}: {type_}" for k, type_ in enumerate(types))
    return parsed(
        f"func.func @main({arguments}) -> {result} {{\n"
        f"%y = {lines} : {result}\nfunc.return %y : {result}\n}}"
    )


def edge_values(dtype):
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(SPECIAL, dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    return np.array(
        [v for v in (0, 1, 2, 7, -1, -2, -7, limits.min, limits.max) if v >= limits.min], dtype
    )


@pytest.mark.parametrize("target", TARGETS[:2])
@pytest.mark.parametrize("name", ["exp", "log", "tanh", "erf"])
def test_expanded_functions_are_within_four_ulp(name, target):
    everywhere = np.arange(0, 2**32, 9973, dtype=np.uint64).astype(np.uint32).view(np.float32)
    x = np.concatenate(
        [everywhere, np.linspace(-5, 5, 200_001), np.linspace(-105, 90, 100_001), SPECIAL],
        dtype=np.float32,
    )
    (actual,) = run_compiled(
        module_of(f"relay.{name} %x0", [x], TensorType(x.shape, x.dtype)), [x], target=target
    )
    with np.errstate(all="ignore"):
        exact = (np.vectorize(math.erf) if name == "erf" else getattr(np, name))(
            x.astype(np.float64)
        )
        rounded = exact.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(actual[~finite], rounded[~finite])
    assert (np.abs(actual[finite] - exact[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= 4
    assert (np.signbit(actual) == np.signbit(rounded))[finite].all()


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "uint8", "int64", "uint64"])
@pytest.mark.parametrize(
    "op", ["add", "multiply", "divide", "maximum", "minimum", "less", "less_equal", "equal"]
)
def test_binary_ops_on_every_pair_of_edge_values(op, dtype):
    values = edge_values(np.dtype(dtype))
    inputs = [values[:, None], values]
    result = TensorType((len(values),) * 2, bool if op[0] in "le" else dtype)
    module = module_of(f"relay.{op} %x0, %x1", inputs, result)
    np.testing.assert_array_equal(
        run_compiled(module, inputs)[0], reference.run_module(module, inputs, {})[0]
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "op", ["relu", "abs", "negative", "floor", "ceil", "round", "sqrt", "sigmoid", "erf"]
)
def test_unary_ops_on_edge_values(op, dtype):
    x = edge_values(np.dtype(dtype))
    module = module_of(f"relay.{op} %x0", [x], TensorType(x.shape, dtype))
    expected = reference.run_module(module, [x], {})[0]
    np.testing.assert_allclose(run_compiled(module, [x])[0], expected, rtol=1e-6, atol=1e-37)


@pytest.mark.parametrize("source", ELEMENT_TYPES, ids=str)
def test_casts_agree_with_the_reference(source):
    x = edge_values(source)
    for dtype in ELEMENT_TYPES:
        module = module_of("relay.cast %x0", [x], TensorType(x.shape, dtype))
        np.testing.assert_array_equal(
            run_compiled(module, [x])[0], reference.run_module(module, [x], {})[0]
        )


def test_the_stated_meaning_of_integer_edges():
    x = np.array([np.nan, 1e9, -1e9, -1.9, 1.9], np.float32)
    cast = module_of("relay.cast %x0", [x], TensorType([5], "int8"))
    assert run_compiled(cast, [x])[0].tolist() == [0, 127, -128, -1, 1]
    inputs = [np.array([-7, 7, 5, -128], np.int8), np.array([2, -2, 0, -1], np.int8)]
    divide = module_of("relay.divide %x0, %x1", inputs, TensorType([4], "int8"))
    assert run_compiled(divide, inputs)[0].tolist() == [-3, -3, 0, -128]


@pytest.mark.parametrize("kind", ["max", "min"])
def test_nan_wins_reductions_and_ties_go_first(kind):
    x = np.array(list(itertools.product([np.nan, -np.inf, 1, np.inf], repeat=3)), np.float32)
    value = module_of(
        f'relay.reduce %x0 kind "{kind}" axes [1]', [x], TensorType([64, 1], "float32")
    )
    place = module_of(
        f'relay.arg_reduce %x0 kind "{kind}" axis 1', [x], TensorType([64, 1], "int64")
    )
    np.testing.assert_array_equal(run_compiled(value, [x])[0], getattr(x, kind)(1, keepdims=True))
    np.testing.assert_array_equal(
        run_compiled(place, [x])[0], getattr(x, f"arg{kind}")(1, keepdims=True)
    )


def test_a_long_sum_does_not_drift():
    x = np.full(3_000_000, 0.1, np.float32)
    module = module_of('relay.reduce %x0 kind "sum" axes [0]', [x], TensorType([1], "float32"))
    np.testing.assert_allclose(run_compiled(module, [x])[0], 300_000, rtol=1e-6)
