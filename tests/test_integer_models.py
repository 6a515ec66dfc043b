"""Quantised ONNX operators and models, against ONNX's own implementations and the reference."""

import functools
import re

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import QuantType

from benchmarks.int8 import quantize_static
from benchmarks.network import Network
from stepwell import reference
from stepwell._building import build, quantize_module
from stepwell.dialects import relay, tir
from stepwell.dialects.relay.integer import DotConvOp, DotMatmulOp
from stepwell.dialects.text import print_module
from stepwell.lowering.llvm.codegen import assembly
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.support.errors import ModelError, TargetError
from stepwell.targets.target import parse_target
from tests.harness import (
    TARGETS,
    assert_match,
    floats,
    imported,
    ints,
    make_model,
    normal,
    parsed,
    run_compiled,
    run_executable,
    run_onnxruntime,
    single_op,
)
from tests.transformers import Graph
from tests.vta_harness import check_exact

X86 = "llvm -mtriple=x86_64-linux-gnu -mcpu="
ARM = "llvm -mtriple=aarch64-linux-gnu -mcpu="
SCALE = np.float32(0.03)


def integers(dtype, *shape, limit=None):
    """Half of them at the ends of their range, where a sum would saturate."""
    low, high = (np.iinfo(dtype).min, np.iinfo(dtype).max) if limit is None else (-limit, limit)
    span = high - low
    drawn = np.random.default_rng([span, *shape]).integers(low - span // 2, high + span // 2, shape)
    return drawn.clip(low, high).astype(dtype)


def lowered(model, target, level=Level.FUSED):
    module, weights = imported(model)
    lower(module, level, Options(target, weights=weights))
    return module, weights


def check_exactly(model, inputs, targets=("llvm",), expected=None):
    """Compiled here, and as packed for instructions that this machine may lack."""
    expected = expected or ReferenceEvaluator(model).run(None, inputs)
    arrays, (module, weights) = list(inputs.values()), imported(model)
    for target in targets:
        assert_match(run_compiled(module, arrays, weights, 3, target), expected, 0, target)
    for target in (X86 + "cascadelake", ARM + "neoverse-n1", ARM + "cortex-a72"):
        packed, _ = lowered(model, target)
        assert_match(reference.run_module(packed, arrays, weights), expected, 0, target)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_quantizing_rounds_ties_to_even_and_saturates(dtype):
    limits = np.iinfo(dtype)
    x = floats(*np.arange(-3, 3, 0.25), 127, 128, -129, 7e4, -7e4, 5e6, -5e6, 3e9, -3e9, 3e38)
    x = np.stack([np.append(x, floats(np.inf, -np.inf, np.nan))] * 3)
    scale, zero = floats(0.5, 1, 3), np.array([1, limits.min, limits.max], dtype)
    with np.errstate(over="ignore"):
        wanted = np.rint(x / scale[:, None]) + zero[:, None]
    wanted = np.where(np.isnan(x), limits.min, wanted.clip(limits.min, limits.max)).astype(dtype)
    model, inputs = single_op("QuantizeLinear", x, scale, zero, variable=3, opset=21, axis=0)
    check_exactly(model, inputs, expected=[wanted])


@pytest.mark.parametrize(
    ("op_type", "operands", "attributes"),
    [
        ("QuantizeLinear", [normal(3, 7), SCALE], {}),
        ("QuantizeLinear", [normal(3, 7), SCALE], {"output_dtype": 3}),
        ("QuantizeLinear", [normal(3, 7), normal(3, 2) ** 2], {"block_size": 4}),
        ("DequantizeLinear", [integers("i1", 3, 7), normal(7), integers("i1", 7)], {"axis": -1}),
        ("DequantizeLinear", [integers("u1", 3, 7), SCALE, np.uint8(200)], {}),
        ("DequantizeLinear", [integers("i4", 21), SCALE], {}),
        ("DequantizeLinear", [integers("u1", 6, 2), normal(3, 2)], {"axis": 0, "block_size": 2}),
    ],
)
def test_conversions(op_type, operands, attributes):
    check_exactly(*single_op(op_type, *operands, opset=21, **attributes))


@pytest.mark.parametrize(
    "x",
    [normal(5, 77), abs(normal(64)) + 1, -abs(normal(3)), np.zeros(40, np.float32)],
    ids=["mixed", "positive", "negative", "zeros"],
)
def test_dynamic_quantization(x):
    names = ["y", "scale", "zero"]
    node = helper.make_node("DynamicQuantizeLinear", ["x"], names)
    model = make_model([node], {"x": x}, outputs=names)
    check_exactly(model, {"x": x}, expected=run_onnxruntime(model, {"x": x}))


@pytest.mark.parametrize(
    ("data", "weight", "zero", "attributes"),
    [
        (("u1", 1, 32, 9, 11), ("i1", 40, 32, 3, 3, 64), 0, {"pads": [1, 2, 0, 1]}),
        (("i1", 2, 3, 12, 13), ("i1", 8, 3, 5, 3, 64), 0, {"pads": [2] * 4, "strides": [2, 1]}),
        (("u1", 1, 21, 7, 7), ("i1", 19, 21, 1, 1, 65), 0, {"strides": [2, 2]}),
        (("i1", 1, 70, 5, 3), ("u1", 16, 70, 1, 1, None), 255, {"pads": [1] * 4}),
        (("u1", 1, 32, 17), ("i1", 32, 4, 3, 64), 0, {"group": 8, "dilations": [2]}),
        (("u1", 1, 6, 4, 4), ("i1", 9, 2, 2, 2, None), -3, {"group": 3}),
        (("u1", 1, 20, 6, 6), ("i1", 20, 1, 3, 3, None), 5, {"group": 20, "pads": [1] * 4}),
    ],
    ids=["7-bit", "image", "65", "9-bit", "groups", "odd groups", "depthwise"],
)
def test_integer_convolutions_never_saturate(data, weight, zero, attributes):
    x, filters = integers(*data), integers(*weight[:-1], limit=weight[-1])
    zeros = x.dtype.type(101), filters.dtype.type(zero)
    model, inputs = single_op("ConvInteger", x, filters, *zeros, **attributes)
    check_exactly(model, inputs, TARGETS[:2] if x.shape[1] > 30 else ["llvm"])


@pytest.mark.parametrize("variable", [1, 4], ids=["constants", "inputs"])
@pytest.mark.parametrize("limit", [64, None])
def test_integer_matrix_products(variable, limit):
    a, b = integers("u1", 2, 7, 70), integers("i1", 70, 37, limit=limit)
    zeros = np.uint8(9), np.zeros(37, "i1") if limit else integers("i1", 37)
    check_exactly(*single_op("MatMulInteger", a, b, *zeros, variable=variable))


def test_zero_points_for_rows():
    a, b, zero = integers("i1", 5, 5), integers("i1", 5, 5), integers("i1", 5)
    wanted = (a.astype("i4") - zero[:, None]) @ b
    check_exactly(*single_op("MatMulInteger", a, b, zero), expected=[wanted])


@pytest.mark.parametrize("variable", [1, 9], ids=["constants", "inputs"])
def test_qlinear_operators_equal_onnx_runtime(variable):
    """The sums pass 2^24, which float32 would round."""
    x = [integers("u1", 1, 512, 4, 4) | 0xC0, SCALE, np.uint8(3)]
    weight = abs(integers("i1", 24, 512, 3, 3, limit=4)) + 60
    bias = (-(x[0][0, :, :3, :3].astype("i4") - 3) * weight).sum((1, 2, 3), "i4") + 100
    filters = [weight, normal(24) ** 2, np.zeros(24, "i1")]
    operands = *x, *filters, np.float32(0.02), np.uint8(20), bias
    model, inputs = single_op("QLinearConv", *operands, variable=variable)
    expected = run_onnxruntime(model, inputs)
    assert len(np.unique(expected[0][..., 0, 0])) > 10
    check_exactly(model, inputs, expected=expected)

    a = [integers("u1", 3, 5, 33), SCALE, np.uint8(120)]
    b = [integers("i1", 33, 20, limit=64), normal(20) ** 2, np.zeros(20, "i1")]
    operands = *a, *b, np.float32(5), np.uint8(99)
    model, inputs = single_op("QLinearMatMul", *operands, variable=min(variable, 8))
    check_exactly(model, inputs, expected=run_onnxruntime(model, inputs))


def test_a_saturated_bias_does_not_wrap():
    nodes = [
        *(helper.make_node("DequantizeLinear", [q, "one"], [q.upper()]) for q in "xwb"),
        helper.make_node("Gemm", ["X", "W", "B"], ["y"]),
    ]
    x, bias = np.full((1, 8), 100, "u1"), np.full(20, 2**31 - 1, "i4")
    constants = {"w": np.full((8, 20), 50, "i1"), "b": bias, "one": np.float32(1)}
    check_exactly(make_model(nodes, {"x": x}, constants), {"x": x})


@pytest.mark.parametrize("other", ["product", "input", "constant after int32"])
def test_a_sum_of_two_dequantized_terms_does_not_wrap(other):
    full, large = np.full((1, 20_000), 255, np.uint8), np.array([2**30], np.int32)
    g = Graph(19, x=full, large=large)
    x = g.DequantizeLinear("x", 1)
    first = g.MatMul(x, g.DequantizeLinear(full.T, 1))
    if other == "product":
        second = g.MatMul(x, g.DequantizeLinear(full.T - 1, 1))
    elif other == "input":
        second = g.DequantizeLinear("large", 1)
    else:
        first = g.DequantizeLinear(g.MatMul(g.Reshape("large", ints(1, 1)), np.int32([[1]])), 1)
        second = g.DequantizeLinear(large, 1)
    module, weights = lowered(model := g.model(g.Add(first, second)), "llvm")
    actual = reference.run_module(module, [full, large], weights)
    assert_match(actual, run_onnxruntime(model, g.inputs), 1e-3)


def test_a_cast_that_changes_sign_is_not_looked_through():
    module = parsed("""
        func.func @main(%x: !relay.tensor<1x4xui8>) -> !relay.tensor<1x1xi32> {
          %w = relay.constant [1, 1, 1, 1] : !relay.tensor<4x1xi8>
          %signed = relay.cast %x : !relay.tensor<1x4xi8>
          %y = relay.matmul %signed, %w widen : !relay.tensor<1x1xi32>
          func.return %y : !relay.tensor<1x1xi32>
        }""")
    assert run_compiled(module, [np.full((1, 4), 255, np.uint8)])[0].item() == -4


def test_each_dequantized_term_of_a_sum_is_rounded():
    nodes = [
        *(helper.make_node("DequantizeLinear", [q, f"{q}_scale"], [q.upper()]) for q in "ab"),
        helper.make_node("Add", ["A", "B"], ["y"]),
    ]
    inputs = {"a": np.arange(256).astype("u1"), "b": np.arange(256).astype("i1")}
    check_exactly(make_model(nodes, inputs, {"a_scale": SCALE, "b_scale": SCALE * 7}), inputs)


def network():
    net = Network()
    x = net.relu(net.conv(net.input("data", [1, 3, 20, 20]), "stem", 24, 3, bias=True))
    x = net.max_pool(x, 3, 2, (1, 1, 1, 1))
    y = net.relu(net.conv(x, "depthwise", 24, 3, groups=24))
    x = net.relu(net.node("Add", [x, net.conv(y, "project", 24, 1, bias=True)]))
    return net.finish(net.classifier(x, "fc", 40))


@functools.cache
def quantized_network(form, activations=QuantType.QUInt8):
    samples = [{"data": normal(1, 3, 20, 20, seed=seed)} for seed in range(3)]
    return quantize_static(network(), samples, form, activation_type=activations), samples[0]


@pytest.mark.parametrize(
    ("form", "activations"),
    [("QDQ", QuantType.QUInt8), ("QDQ", QuantType.QInt8), ("QOperator", QuantType.QUInt8)],
)
def test_models_from_onnx_runtimes_quantiser(form, activations):
    model, inputs = quantized_network(form, activations)
    module, weights = lowered(model, "llvm")
    products = [op for op in module.walk() if isinstance(op, DotConvOp | DotMatmulOp)]
    assert len(products) == 3
    between = [op.results[0].type.dtype for op in module.walk() if isinstance(op, relay.CallOp)]
    assert np.float32 not in between[:-2]
    module = parsed(print_module(module))
    actual = run_compiled(module, [inputs["data"]], weights)
    assert_match(actual, reference.run_module(module, [inputs["data"]], weights), 0)
    assert_match(actual, run_onnxruntime(model, inputs), 0.01)  # one step of the output


@pytest.mark.parametrize(
    ("op_type", "count", "attributes"),
    [
        ("QLinearAdd", 2, {}),
        ("QLinearMul", 2, {}),
        ("QLinearSigmoid", 1, {}),
        ("QLinearLeakyRelu", 1, {"alpha": 0.3}),
        ("QLinearAveragePool", 1, {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1]}),
        ("QLinearGlobalAveragePool", 1, {"channels_last": 1}),
        ("QLinearSoftmax", 1, {"opset": 13, "axis": 1}),
        ("QLinearWhere", 2, {}),
        ("QLinearConcat", 3, {"axis": 2}),
        ("QGemm", 0, {"transA": 1, "alpha": 0.5}),
    ],
)
def test_microsoft_operators(op_type, count, attributes):
    x = integers("u1", 2, 5, 6, 7)
    operands = [a for k in range(count) for a in (np.roll(x, k), SCALE * (k + 1), np.uint8(99))]
    result = [np.float32(1 / 256), np.uint8(0)] if "Soft" in op_type else [SCALE, np.uint8(70)]
    operands = result + operands if op_type == "QLinearConcat" else operands + result
    operands = [x[0] > 99, *operands] if op_type == "QLinearWhere" else operands
    if op_type == "QGemm":
        b = [integers("i1", 10, 9, limit=64), normal(9) ** 2, np.zeros(9, "i1")]
        operands = [x.reshape(10, 42), SCALE, np.uint8(9), *b, integers("i4", 9, limit=999)]
    names = [f"x{k}" for k in range(len(operands))]
    node = helper.make_node(op_type, names, ["y"], domain="com.microsoft", **attributes)
    model = make_model([node], {}, dict(zip(names, operands, strict=True)))
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    module, weights = imported(model)
    (actual,), (expected,) = reference.run_module(module, [], weights), run_onnxruntime(model, {})
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(actual.astype("f8"), expected, rtol=1e-5, atol=1)


@pytest.mark.parametrize(
    ("op_type", "operands", "message"),
    [
        ("QuantizeLinear", [normal(2, 3), normal(2)], r"\[2\] does not fit axis 1 of \[2, 3\]"),
        ("DequantizeLinear", [integers("i1", 2), SCALE, np.uint8(0)], "is uint8, not int8"),
        ("MatMulInteger", [normal(2, 2), integers("i1", 2, 2)], "int8 or uint8.*not float32"),
        ("MatMulInteger", [integers("i1", 2, 2)] * 3, r"is not one for each row of \[2, 2\]"),
    ],
)
def test_refusals(op_type, operands, message):
    with pytest.raises(ModelError, match=f"node 'layer'.*{message}"):
        imported(single_op(op_type, *operands)[0])


def product(limit):
    return single_op("MatMulInteger", integers("u1", 60, 256), integers("i1", 256, 64, limit=limit))


def test_code_for_narrow_weights_refuses_wider_ones():
    module, _ = lowered(product(64)[0], X86 + "haswell")
    with pytest.raises(ModelError, match="from -64 to 64, and these are from -65 to 65"):
        build(module, imported(product(65)[0])[1], Options())


def test_code_packed_for_one_target_is_right_or_refused_on_another():
    model, inputs = product(None)
    module, weights = lowered(model, X86 + "alderlake")
    actual = run_compiled(module, list(inputs.values()), weights, target=TARGETS[-1])
    assert_match(actual, ReferenceEvaluator(model).run(None, inputs))
    module, weights = lowered(model, X86 + "alderlake", Level.TE)
    with pytest.raises(TargetError, match="has no vpdpbusd on 8 lanes"):
        build(module, weights, Options(X86 + "haswell"))


@pytest.mark.parametrize(
    ("target", "limit", "instruction", "sums"),
    [
        (X86 + "haswell", 64, r"vpmaddubsw.*ymm", 10),
        (X86 + "haswell", 65, r"vpmaddwd.*ymm", 10),
        (X86 + "skylake-avx512", 64, r"vpmaddubsw.*zmm", 24),
        (X86 + "cascadelake", None, r"vpdpbusd.*zmm", 24),
        (X86 + "alderlake", None, r"\{vex\}\s+vpdpbusd.*ymm", 10),
        (ARM + "neoverse-n1", None, r"sdot\s+v\d+\.4s", 24),
        (ARM + "cortex-a72", None, r"smlal2?\s+v\d+\.4s", 24),
        ("llvm -mtriple=armv7l-linux-gnueabihf", None, r"vmlal.s16\s+q", 8),
    ],
)
def test_the_inner_loop_keeps_full_vectors_in_registers(target, limit, instruction, sums):
    module, _ = lowered(product(limit)[0], target, Level.LLVM)
    (native,) = (op for op in module.ops if isinstance(op, tir.LlvmOp))
    blocks = re.split(r"\n\.LBB\w+:", assembly(native.text.data, parse_target(target)))
    loop = max(blocks, key=lambda block: len(re.findall(instruction, block)))
    loop = re.split(r"\n\s+(?:j[a-z]+|b\.[a-z]+|bne|cbn?z)\s", loop)[0]
    assert len(re.findall(instruction, loop)) >= sums
    assert not re.search(r"%rsp|\[sp", loop), loop
    assert limit == 64 or "pmaddubsw" not in loop


@pytest.mark.parametrize("target", TARGETS[:2])
def test_calibrated_models_use_the_same_instructions(target):
    net = Network()
    x = net.relu(net.conv(net.input("data", [1, 8, 6, 6]), "signed", 32, 3))
    module, weights = imported(net.finish(net.conv(net.max_pool(x, 2, 1), "rectified", 16, 3)))
    data = normal(1, 8, 6, 6)
    options = Options(target, quantization=Quantization(({"data": data},)), weights=weights)
    quantize_module(module, weights, options)
    expected = reference.run_module(module, [data * 4], weights)
    lower(module, Level.FUSED, options)
    narrow = [op.narrow is not None for op in module.walk() if isinstance(op, DotConvOp)]
    assert narrow == [False, parse_target(target).architecture == "x86_64"]
    checked = build(module, weights, Options(target, check_bounds=True))
    assert_match(run_executable(checked.load(), [data * 4]), expected, 0)


@pytest.mark.filterwarnings("error")  # as about calibrating on random inputs
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_quantised_models_run_on_vta(form):
    model, inputs = quantized_network(form)
    module, weights = imported(model)
    quantize_module(module, weights, Options("vta"))
    built = check_exact(module, [inputs["data"]], weights)
    offloaded = [row["op"] for row in built.interface["layers"] if row["device"] == "vta"]
    assert offloaded == ["conv", "conv", "conv", "add", "matmul"]
    actual = reference.run_module(module, [inputs["data"]], weights)
    assert_match(actual, run_onnxruntime(model, inputs), 0.05)
