"""Element-wise ONNX operators at the edges of each type, against NumPy and Python's integers."""

import itertools

import numpy as np
import onnx.reference
import pytest
from onnx import TensorProto, helper

from stepwell import ModelError, reference
from stepwell._building import build
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.lowering.pipelines import Options
from tests.harness import (
    assert_match,
    imported,
    make_model,
    normal,
    run_compiled,
    run_executable,
    single_op,
)

FUNCTIONS = {
    "Tan": np.tan,
    "Asin": np.arcsin,
    "Acos": np.arccos,
    "Atan": np.arctan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
    "Expm1": np.expm1,
    "Log1p": np.log1p,
}


def in_the_sweep(*values):
    return [pytest.param(value, marks=pytest.mark.sweep) for value in values]


def both_ways(inputs, *calls):
    """The outputs of nodes `(op_type, input names, attributes)`, in the reference and compiled."""
    nodes = [helper.make_node(op, names, [f"y{k}"], **a) for k, (op, names, a) in enumerate(calls)]
    model = make_model(nodes, inputs, outputs=[node.output[0] for node in nodes], opset=29)
    (module, weights), arrays = imported(model), list(inputs.values())
    return reference.run_module(module, arrays, weights), run_compiled(module, arrays, weights)


@pytest.mark.parametrize("dtype", ["float32", *in_the_sweep("float64")])
@np.errstate(all="ignore")
def test_functions_keep_their_precision_over_the_whole_range(dtype):
    limits, small = np.finfo(dtype), np.geomspace(1e-17, 1, 300)
    edges = [0, np.inf, np.nan, limits.max, limits.smallest_subnormal, np.log(limits.max) + 0.5]
    everywhere = np.geomspace(limits.tiny, limits.max / 2, 2000)
    x = np.concatenate([edges, everywhere, 1 - small, 1 + small, np.linspace(0, 12, 999)])
    x = np.concatenate([x, -x]).astype(dtype)
    for outputs in both_ways({"x": x}, *((name, "x", {}) for name in FUNCTIONS)):
        for (name, function), got in zip(FUNCTIONS.items(), outputs, strict=True):
            wanted = function(x.astype(np.longdouble)).astype(dtype)
            np.testing.assert_allclose(got, wanted, 8 * limits.eps, err_msg=name, strict=True)
            assert (np.signbit(got) == np.signbit(wanted))[wanted == 0].all(), name


def _power(a, b, modulus):
    return pow(a, b, modulus) if b >= 0 else a ** (b % 2) * (abs(a) == 1)


@pytest.mark.parametrize("dtype", ["int8", *in_the_sweep("uint16", "int32", "uint64")])
def test_integers_against_python(dtype):
    limits = np.iinfo(dtype)
    edges = [limits.min, -3, -1, 0, 1, 2, 3, 7, limits.bits - 1, limits.bits, 100, limits.max]
    edges, modulus = [edge for edge in edges if edge >= limits.min], 2**limits.bits

    def places(b):
        return b if 0 <= b < limits.bits else limits.bits

    cases = [
        (("BitShift", "ab", {"direction": "LEFT"}), lambda a, b: a << places(b)),
        (("BitShift", "ab", {"direction": "RIGHT"}), lambda a, b: a >> places(b)),
        (("BitwiseAnd", "ab", {}), lambda a, b: a & b),
        (("BitwiseOr", "ab", {}), lambda a, b: a | b),
        (("BitwiseXor", "ab", {}), lambda a, b: a ^ b),
        (("BitwiseNot", "a", {}), lambda a, b: ~a),
        (("Mod", "ab", {}), lambda a, b: a % b if b else a),
        (("Pow", "ab", {}), lambda a, b: _power(a, b, modulus)),
        (
            ("Shrink", "a", {"lambd": 1.5, "bias": 1.0}),
            lambda a, b: a + (a < -1) - (a > 1) - a * (abs(a) < 2),
        ),
    ]
    pairs = list(itertools.product(edges, edges))
    inputs = dict(zip("ab", np.array(pairs, dtype).T, strict=True))
    for outputs in both_ways(inputs, *(call for call, _ in cases)):
        for (call, function), got in zip(cases, outputs, strict=True):
            wanted = [(function(*pair) - limits.min) % modulus + limits.min for pair in pairs]
            assert (got.dtype, got.tolist()) == (dtype, wanted), call


@np.errstate(all="ignore")
def test_remainders_of_floats_are_exact():
    edges = [0.0, 1e-30, 0.1, 3, 7.5, 1e30, np.inf, np.nan]
    edges += [-edge for edge in edges]
    a, b = np.array(list(itertools.product(edges, edges)), np.float32).T
    for outputs in both_ways({"a": a, "b": b}, ("Mod", "ab", {}), ("Mod", "ab", {"fmod": 1})):
        for got, wanted in zip(outputs, (np.mod(a, b), np.fmod(a, b)), strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
            assert (np.signbit(got) == np.signbit(wanted))[wanted == 0].all()


def test_a_power_of_mixed_types_loses_no_digit_of_either():
    inputs = {
        "f": np.float32([-1, -1, 2]),
        "n": np.int64([2**24 + 1, 2**24, -3]),
        "i": np.int32([2**24 + 1, 9, 2]),
        "e": np.float32([1, 0.5, -1]),
        "l": np.int64([3, -1, 5]),
        "u": np.uint64([39, 2**63 + 1, 0]),
    }
    expected = np.float32([-1, 1, 0.125]), np.int32([2**24 + 1, 3, 0]), np.int64([3**39, -1, 1])
    for outputs in both_ways(inputs, *(("Pow", names, {}) for names in ("fn", "ie", "lu"))):
        assert_match(outputs, expected, 0)


@pytest.mark.parametrize("shape", [(), (3, 0, 2)])
def test_tensors_with_no_axes_or_no_elements(shape):
    inputs = {"x": np.full(shape, 0.5, "f4"), "h": np.full(shape, 2, "f2"), "i": np.full(shape, 3)}
    inputs["s"] = np.array(0.25, "f4")
    calls = [
        ("Atanh", "x", {}),
        ("Mod", "hh", {"fmod": 1}),
        ("BitShift", "ii", {"direction": "LEFT"}),
        ("BitCast", "h", {"to": TensorProto.INT16}),
        ("Clip", ["x", "", "s"], {}),
        ("QuantizeLinear", "xs", {}),
    ]
    values = (
        np.arctanh(np.float32(0.5)),
        np.float16(0),
        24,
        np.int16(0x4000),
        np.float32(0.25),
        np.uint8(2),
    )
    for outputs in both_ways(inputs, *calls):
        assert_match(outputs, [np.full(shape, value) for value in values])


@pytest.mark.parametrize(
    ("dtype", "settings"),
    [
        ("f2", {}),
        ("f2", {"precision": TensorProto.FLOAT}),
        ("f4", {"precision": TensorProto.FLOAT16}),
    ],
)
def test_quantizing_divides_in_the_stated_precision(dtype, settings):
    x, scale = (normal(400) * 900).astype(dtype), np.array(0.3, dtype)
    model, inputs = single_op("QuantizeLinear", x, scale, np.int16(5), opset=25, **settings)
    module, weights = imported(model)
    expected = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
    assert_match(reference.run_module(module, [x], weights), expected)


@pytest.mark.parametrize("peak_axis", [0, 1])
def test_a_spelt_out_log_sum_exp(peak_axis):
    """Only with the peak of each sum is one term 1; then the others are not lost beside it."""
    x = np.float32([[0, -30, -31], [4, 4, 3], [-60, -70, -80]])
    nodes = [
        helper.make_node("ReduceMax", ["x"], ["peak"], axes=[peak_axis]),
        helper.make_node("Sub", ["x", "peak"], ["shifted"]),
        helper.make_node("Exp", ["shifted"], ["powers"]),
        helper.make_node("ReduceSum", ["powers"], ["total"], axes=[1]),
        helper.make_node("Log", ["total"], ["y"]),
    ]
    module, weights = imported(make_model(nodes, {"x": x}, opset=11))
    shifted = (x - x.max(peak_axis, keepdims=True)).astype(float)
    expected = np.logaddexp.reduce(shifted, 1, keepdims=True)
    np.testing.assert_allclose(run_compiled(module, [x], weights)[0], expected, 1e-5)


@pytest.mark.parametrize(
    ("op_type", "operands", "settings", "message"),
    [
        ("BitCast", [normal(2)], {"to": TensorProto.INT8}, "float32 and int8 differ in width"),
        ("BitShift", [np.arange(2)] * 2, {"direction": "UP"}, "direction 'UP'"),
        ("BitwiseNot", [normal(2)], {}, "does not take float32"),
        ("Sinh", [np.arange(2)], {}, "does not take int64"),
        ("Mod", [normal(2)] * 2, {"fmod": 2}, "fmod must be 0 or 1"),
        ("SwiGLU", [normal(2), normal(1)], {}, "must be equal"),
    ],
)
def test_refusals(op_type, operands, settings, message):
    with pytest.raises(ModelError, match=rf"node 'layer' \({op_type}\): .*{message}"):
        imported(single_op(op_type, *operands, opset=29, **settings)[0])


def test_symbolic_dimensions():
    nodes = [
        helper.make_node("Dropout", ["x"], ["kept", "mask"]),
        helper.make_node("Mod", ["kept", "row"], ["rest"]),
        helper.make_node("Pow", ["rest", "two"], ["square"]),
        helper.make_node("Cast", ["square"], ["half"], to=TensorProto.FLOAT16),
        helper.make_node("Asinh", ["half"], ["y"]),
        helper.make_node("DynamicQuantizeLinear", ["x"], ["q", "scale", "zero"]),
    ]
    shapes, outputs = {"x": ["N", "M"], "row": ["M"]}, ["y", "mask", "q"]
    model = make_model(nodes, shapes, {"two": np.int64(2)}, outputs, opset=29)
    weights = OnnxWeights(model, None)
    executable = build(import_model(model, weights, dynamic=True), weights, Options("llvm")).load()
    for rows, columns in (1, 1), (3, 19):
        inputs = {"x": normal(rows, columns), "row": normal(columns)}
        expected = onnx.reference.ReferenceEvaluator(model).run(None, inputs)
        assert_match(run_executable(executable, list(inputs.values())), expected, 1e-3)
