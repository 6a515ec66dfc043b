"""float16: conversions bit for bit, and arithmetic that is done in float32."""

import copy
import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

import stepwell
from stepwell import IRError, ModelError, reference, te
from stepwell._sources import source
from stepwell.dialects.text import print_module
from stepwell.lowering.pipelines import Level, Options, lower
from tests.conformance import run_in_reference
from tests.conformance_cases import load
from tests.conformance_records import PASSES
from tests.harness import (
    TARGETS,
    assert_match,
    imported,
    make_model,
    normal,
    parsed,
    run_compiled,
    single_op,
)

EVERY_HALF = np.arange(2**16, dtype=np.uint16).view(np.float16)


def near_ties(dtype):
    """Each float16, each midpoint of two, and the neighbours of those in `dtype`."""
    halves = np.append(EVERY_HALF[:0x7C00].astype(dtype), dtype(2**16))
    ties = (halves[:-1] + halves[1:]) / 2
    far = np.array([np.inf, np.nan, np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal], dtype)
    positive = [halves, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), far]
    return np.concatenate([*positive, *(-x for x in positive)])


def conversions():
    inputs = {
        "single": near_ties(np.float32),
        "double": near_ties(np.float64),
        "long": np.append(np.arange(-70000, 70000), [2**62, -(2**63)]),
        "truth": np.array([True, False]),
        "half": EVERY_HALF,
    }
    casts = [(name, "FLOAT16") for name in inputs if name != "half"]
    casts += [("half", to) for to in ("FLOAT", "DOUBLE", "BOOL", "INT32")]
    nodes = [
        helper.make_node("Cast", [name], [f"{name}_{to}"], to=getattr(TensorProto, to))
        for name, to in casts
    ]
    return make_model(nodes, inputs, outputs=[node.output[0] for node in nodes]), inputs


def assert_same_bits(got, wanted):
    np.testing.assert_array_equal(got, wanted, strict=True)
    numbers = wanted == wanted
    np.testing.assert_array_equal(np.signbit(got[numbers]), np.signbit(wanted[numbers]))


@pytest.mark.parametrize("target", TARGETS[:2])
@np.errstate(all="ignore")
def test_conversions_round_as_numpy_does(target):
    model, inputs = conversions()
    *wide, half = arrays = list(inputs.values())
    expected = [x.astype(np.float16) for x in wide]
    expected += [half.astype(dtype) for dtype in (np.float32, np.float64, bool)]
    expected.append(
        np.nan_to_num(half.astype(float), posinf=2**31 - 1, neginf=-(2**31)).astype("i4")
    )
    module, _ = imported(model)
    for actual in (
        run_compiled(module, arrays, target=target),
        reference.run_module(module, arrays, {}),
    ):
        for got, wanted in zip(actual, expected, strict=True):
            assert_same_bits(got, wanted)


@pytest.mark.parametrize(
    "target",
    [
        "-mcpu=x86-64",
        "-mcpu=haswell",
        "-mtriple=x86_64-apple-darwin -mcpu=haswell",
        "-mtriple=aarch64-linux-gnu",
    ],
)
def test_no_target_needs_a_compiler_helper(target):
    target = target if "mtriple" in target else f"-mtriple=x86_64-linux-gnu {target}"
    module, _ = imported(conversions()[0])
    lower(module, Level.LLVM, Options(f"llvm {target}"))
    assert not re.findall(r"__\w*(?:hf|h2f|f2h)\w*", source(module, "asm", None, []))


def test_a_node_computes_in_float32_and_rounds_once():
    """In float16 these sums would stall, and the count and the squares would overflow."""
    x, weight = (normal(2, 70000) * 300 + 200).astype("f2"), (normal(70000, 3) / 300).astype("f2")
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["mean"], keepdims=0),
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("LayerNormalization", ["x", "one"], ["normal"]),
    ]
    constants = {"w": weight, "one": np.ones(70000, "f2")}
    module, weights = imported(
        make_model(nodes, {"x": x}, constants, ["mean", "product", "normal"])
    )
    exact = x.astype(float)
    centred = exact - exact.mean(1, keepdims=True)
    expected = [exact.mean(), exact @ weight, centred / exact.std(1, keepdims=True)]
    expected = [np.asarray(y, "f2") for y in expected]
    assert_match(run_compiled(module, [x], weights), expected, 1e-3)


def test_moving_an_embedding_leaves_it_in_float16():
    module, _ = imported(
        single_op("Gather", normal(9, 4).astype("f2"), np.arange(3), variable=2)[0]
    )
    assert "f32" not in print_module(module)


def test_widening_does_not_hide_operands_of_two_types():
    with pytest.raises(ModelError, match="one element type, not float16 and float32"):
        imported(single_op("Add", normal(2).astype("f2"), normal(2))[0])


@pytest.mark.parametrize("level", [0, 3])
def test_written_relay_accumulates_in_float32(level):
    module = parsed("""
    func.func @main(%x: !relay.tensor<1x4000xf16>, %w: !relay.tensor<4000x2xf16>)
        -> !relay.tensor<1x2xf16> {
      %sums = relay.matmul %x, %w : !relay.tensor<1x2xf16>
      %c = relay.constant [0.1] : !relay.tensor<f16>
      %y = relay.multiply %sums, %c : !relay.tensor<1x2xf16>
      func.return %y : !relay.tensor<1x2xf16>
    }""")
    (y,) = run_compiled(module, [np.ones((1, 4000), "f2"), np.ones((4000, 2), "f2")], None, level)
    assert_same_bits(y, np.full((1, 2), np.float16(4000) * np.float16(0.1)))


def test_a_tensor_expression_rounds_after_each_operation():
    a = te.placeholder((2**16,), "float16", name="a")
    b = te.compute(a.shape, lambda i: te.max(te.sqrt(a[i] * 3.0) / 7.0, a[i] - 100.0), name="b")
    schedule, result = te.create_schedule(b.op), np.zeros_like(EVERY_HALF)
    schedule[b].vectorize(schedule[b].split(b.op.axis[0], factor=8)[1])
    stepwell.build(schedule, [a, b])(EVERY_HALF, result)
    with np.errstate(all="ignore"):
        assert_same_bits(result, np.maximum(np.sqrt(EVERY_HALF * 3) / 7, EVERY_HALF - 100))


def test_a_c_function_refuses_float16():
    a = te.placeholder((4,), "float16", name="a")
    b = te.compute(a.shape, lambda i: te.sin(a[i]), name="b")
    with pytest.raises(IRError, match="sin cannot take or give float16; cast to float32"):
        stepwell.build(te.create_schedule(b.op), [a, b])


def test_softmax_rounds_each_step_unless_its_sum_could_overflow():
    for x in normal(5, 9).astype("f2"), np.zeros((1, 70000), "f2"):
        module, weights = imported(single_op("Softmax", x)[0])
        powers = np.exp((x - x.max(1, keepdims=True)).astype("f4")).astype("f2")
        total = powers.sum(1, keepdims=True, dtype="f4")
        expected = powers / (total.astype("f2") if x.size < 2**16 else total)
        assert_same_bits(reference.run_module(module, [x], weights)[0], expected.astype("f2"))


@pytest.mark.sweep
def test_each_float32_node_test_keeps_its_meaning_in_float16():
    """The oracle is the same model in float32, on the rounded inputs."""
    compared = 0
    for name in PASSES.read_text().split():
        model, inputs, *_ = load(name)
        if len(model.graph.node) > 1 or (halved := _in_float16(model)) is None:
            continue
        with np.errstate(over="ignore"):
            pairs = zip(inputs, halved.graph.input, strict=True)
            narrow = [x.astype("f2") if _is_half(info) else x for x, info in pairs]
            wide = [x.astype(like.dtype) for x, like in zip(narrow, inputs, strict=True)]
            outputs = zip(run_in_reference(model, wide), halved.graph.output, strict=True)
            expected = [y.astype("f2") if _is_half(info) else y for y, info in outputs]
        for got, wanted in zip(run_in_reference(halved, narrow), expected, strict=True):
            scale = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            tolerance = max(2e-3 * scale, 1e-6) if wanted.dtype.kind == "f" else 0
            np.testing.assert_allclose(got, wanted, 0, tolerance, err_msg=name, strict=True)
        compared += 1
    assert compared > 700


def _is_half(info):
    return info.type.tensor_type.elem_type == TensorProto.FLOAT16


def _in_float16(model):
    """The model with float16 for float32, if its schema then gives the same types."""
    halved = copy.deepcopy(model)
    for info in (*halved.graph.input, *halved.graph.output):
        if info.type.tensor_type.elem_type == TensorProto.FLOAT:
            info.type.tensor_type.elem_type = TensorProto.FLOAT16
    try:
        onnx.shape_inference.infer_shapes(halved, check_type=True, strict_mode=True)
    except onnx.shape_inference.InferenceError:
        return None
    return halved if halved != model else None
