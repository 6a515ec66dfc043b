"""The default GPU schedules, under emulation and on any GPU, against ONNX Runtime."""

import random

import numpy as np
import onnx
import pytest
from xdsl.dialects.builtin import StringAttr

import stepwell
from benchmarks import models
from benchmarks.network import Network
from stepwell import IRError, RunError, reference
from stepwell._building import build
from stepwell.dialects import tir
from stepwell.dialects.module import KNOBS, functions, is_private
from stepwell.dialects.text import default_context, print_module
from stepwell.dialects.tir.gpu import gpu_kernels
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.lowering.relay_to_te import RelayToTePass
from stepwell.lowering.schedules.default import DefaultSchedulePass
from stepwell.lowering.schedules.knobs import listening
from stepwell.targets.knobs import format_knobs
from tests.harness import (
    assert_match,
    imported,
    ints,
    make_model,
    normal,
    parsed,
    run_executable,
    run_onnxruntime,
    single_op,
    small_network,
)
from tests.random_graphs import RandomGraph
from tests.random_models import RandomModel
from tests.test_random_graphs import assert_near, seeds
from tests.transformers import Graph, bert, dense, layer_norm

sweep = pytest.mark.sweep


def run(module, weights, inputs, device, target, level=3):
    built = build(module.clone(), weights, Options(target, level))
    return run_executable(built.load(device), inputs)


def check(model, inputs, device, target, level=3):
    actual = run(*imported(model), inputs.values(), device, target, level)
    assert_match(actual, run_onnxruntime(model, inputs), 2e-5)


def conv(shape, channels, kernel, group=1, **attributes):
    g = Graph(x=normal(*shape))
    weight = g.weight(channels, shape[1] // group, *kernel)
    y = g.Conv("x", weight, g.weight(channels), group=group, **attributes)
    return g.model(g.Relu(y)), g.inputs


def residual():
    g = Graph(x=normal(2, 8, 5, 7))
    return g.model(g.Relu(g.Add(g.Conv(g.Relu("x"), g.weight(8, 8, 1, 1)), "x"))), g.inputs


def of_rows(make, *shape):
    g = Graph(17, x=normal(*shape))
    return g.model(make(g)), g.inputs


def dynamic_quantization():
    inputs, outputs = {"x": normal(9, 11)}, ["y", "scale", "zero"]
    node = onnx.helper.make_node("DynamicQuantizeLinear", ["x"], outputs)
    return make_model([node], inputs, outputs=outputs), inputs


def codes(*shape):
    return np.random.default_rng(0).integers(-60, 60, shape).astype(np.int8)


LAYERS = {
    "matmul": lambda: single_op("MatMul", normal(37, 70), normal(70, 45), variable=2),
    "batched matmul": lambda: single_op(
        "MatMul", normal(3, 1, 12, 64), normal(2, 64, 20), variable=2
    ),
    "dense": lambda: of_rows(lambda g: g.Tanh(dense(g, "x", 96, 24)), 2, 9, 96),
    "matrix by vector": lambda: of_rows(lambda g: dense(g, "x", 200, 10), 1, 200),
    "float64 matmul": lambda: single_op("MatMul", *(normal(9, 9).astype(float),) * 2, variable=2),
    "integer matmul": lambda: single_op("MatMulInteger", codes(6, 66), codes(66, 10)),
    "convolution": lambda: conv((2, 8, 9, 7), 12, (3, 3), pads=[1, 0, 2, 1]),
    "strided convolution": lambda: conv(
        (1, 3, 15, 14), 10, (5, 3), strides=[2, 3], dilations=[1, 2]
    ),
    "grouped convolution": lambda: conv((1, 24, 6, 6), 24, (3, 3), group=3, pads=[1] * 4),
    "1-d convolution": lambda: conv((3, 6, 21), 5, (4,), pads=[2, 1]),
    "pointwise convolution": residual,
    "depthwise convolution": lambda: conv((2, 10, 9, 8), 10, (3, 3), group=10, pads=[1] * 4),
    "transposed convolution": lambda: single_op(
        "ConvTranspose", normal(1, 8, 5, 4), normal(8, 6, 3, 3), strides=[2, 2]
    ),
    "max pool": lambda: single_op(
        "MaxPool", normal(2, 3, 9, 16), kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4
    ),
    "average pool": lambda: single_op("AveragePool", normal(1, 2, 9, 9), kernel_shape=[7, 6]),
    "global pool": lambda: single_op("GlobalAveragePool", normal(2, 6, 7, 7)),
    "sum of everything": lambda: single_op("ReduceSum", normal(50, 61), keepdims=0),
    "range of everything": dynamic_quantization,
    "maximum of columns": lambda: single_op("ReduceMax", normal(5, 8, 12), ints(1)),
    "argmax": lambda: single_op("ArgMax", normal(3, 300).round(), axis=1),
    "softmax": lambda: single_op("Softmax", normal(2, 3, 77)),
    "softmax of one row": lambda: single_op("LogSoftmax", normal(1500)),
    "softmax of columns": lambda: single_op("Softmax", normal(2, 40, 4), axis=1),
    "layer norm": lambda: of_rows(lambda g: layer_norm(g, "x", 50), 7, 50),
    "element-wise": lambda: of_rows(lambda g: g.Sigmoid(g.Mul("x", g.weight(5, 1))), 3, 5, 12),
    "scalar": lambda: single_op("Add", np.float32(2), np.float32(3), variable=2),
    "movement": lambda: of_rows(
        lambda g: g.Concat(g.Transpose(g.Pad("x", ints(0, 1, 0, 2))), "x", axis=0), 5, 5
    ),
    "running sum": lambda: single_op("CumSum", normal(70, 30, 17), np.int64(1)),
    "scatter": lambda: single_op(
        "ScatterND", normal(6, 4), ints(4, 1)[:, None], normal(2, 4), variable=3
    ),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("level", [3, pytest.param(0, marks=sweep)])
def test_each_schedule(name, level, gpu_device, gpu_target):
    check(*LAYERS[name](), gpu_device, gpu_target, level)


def with_random_knobs(module, seed):
    """Each kernel's are found by scheduling it alone."""
    choose, chosen = random.Random(seed).choice, {}
    for kernel in filter(is_private, functions(module)):
        alone = type(module)([kernel.clone()], module.attributes)
        RelayToTePass().apply(default_context(), alone)
        with listening() as heard:
            DefaultSchedulePass().apply(default_context(), alone)
        knobs = {name: choose(knob.options) for name, knob in heard.items()}
        kernel.attributes[KNOBS] = StringAttr(format_knobs(knobs))
        chosen |= knobs
    return chosen


@pytest.mark.parametrize("seed", seeds(6, 300))
def test_any_mix_of_knobs(seed, gpu_device, gpu_target):
    names = ["convolution", "matmul", "layer norm", "argmax", "max pool", "dense", *LAYERS]
    model, inputs = LAYERS[name := names[seed % len(names)]]()
    module, weights = imported(model)
    lower(module, Level.FUSED, Options(gpu_target, weights=weights))
    knobs = with_random_knobs(module, seed)
    actual = run(module, weights, inputs.values(), gpu_device, gpu_target)
    assert_match(actual, run_onnxruntime(model, inputs), 2e-5, f"{name}: {knobs}")


def test_a_small_resnet(gpu_device, gpu_target):
    net = Network()
    x = net.max_pool(net.relu(net.conv(net.input("data", [1, 3, 32, 32]), "stem", 8, 7, 2)), 3, 2)
    for name, channels, stride in (("a", 8, 1), ("b", 16, 2)):
        y = net.relu(net.batch_norm(net.conv(x, f"{name}1", channels, 3, stride), f"{name}1.bn"))
        y = net.batch_norm(net.conv(y, f"{name}2", channels, 3), f"{name}2.bn")
        x = x if stride == 1 else net.conv(x, f"{name}.down", channels, 1, stride)
        x = net.relu(net.node("Add", [y, x]))
    model = net.finish(net.classifier(x, "fc", 10))
    check(model, {"data": normal(1, 3, 32, 32)}, gpu_device, gpu_target)


@sweep
def test_resnet18_on_a_small_image(gpu_device, gpu_target):
    shape = [1, 3, 64, 64]
    check(models.resnet18(shape=shape), {"data": normal(*shape)}, gpu_device, gpu_target)


def test_a_transformer_block(gpu_device, gpu_target):
    check(*bert(2, 10, 2, 8, 14), gpu_device, gpu_target)


def test_an_index_outside_its_table_fails_the_run(gpu_device, gpu_target):
    model, _ = single_op("Gather", normal(5, 8), ints(1, 2), variable=2)
    with pytest.raises(RunError, match=r"'layer'.*outside"):
        run(*imported(model), [normal(5, 8), ints(1, 5)], gpu_device, gpu_target)


@pytest.mark.parametrize("level", [Level.FUSED, Level.TE, Level.TIR, Level.LOW_TIR, Level.LLVM])
def test_every_level_parses_back_and_runs(level, gpu_device, gpu_target):
    model, inputs = LAYERS["dense"]()
    module, weights = imported(model)
    lower(module, level, Options(gpu_target, weights=weights))
    actual = run(parsed(print_module(module)), weights, inputs.values(), gpu_device, None)
    assert_match(actual, run_onnxruntime(model, inputs))


@pytest.mark.parametrize("name", ["convolution", "softmax of one row", "sum of everything"])
def test_no_barrier_is_spare(name):
    model, inputs = LAYERS[name]()
    module, weights = imported(model)
    lower(module, Level.LOW_TIR, Options("nvptx -multiprocessors=1", weights=weights))

    def barriers(module):
        return [op for op in module.walk() if isinstance(op, tir.BarrierOp)]

    assert barriers(module)
    for position in range(len(barriers(module))):
        (barrier := barriers(edited := module.clone())[position]).detach()
        barrier.erase()
        with pytest.raises(RunError, match=r"race|nothing has written"):
            run(edited, weights, inputs.values(), stepwell.device("emulate"), None)


def test_a_layer_and_its_epilogue_are_one_launch():
    module, weights = imported(conv((32, 64, 56, 56), 64, (3, 3), pads=[1] * 4)[0])
    lower(module, Level.LOW_TIR, Options("cuda", weights=weights))
    assert [k.sym_name.data.split(".")[0][-8:] for k in gpu_kernels(module)] == [
        "add_relu",
        "d_unpack",
    ]


def test_a_block_of_a_grouped_convolution_holds_one_group():
    module, weights = imported(LAYERS["grouped convolution"]()[0])
    lower(module, Level.TIR, Options("cuda", weights=weights))
    tiles = [op.result.type.shape for op in module.walk() if isinstance(op, tir.AllocOp)]
    assert {shape[0] for shape in tiles if len(shape) == 3} == {1}


def test_a_symbolic_batch_is_refused():
    weights = OnnxWeights(model := small_network(["n", 3, 12, 12]), None)
    with pytest.raises(IRError, match=r"'conv'.*a model for a GPU must have fixed shapes"):
        build(import_model(model, weights, dynamic=True), weights, Options("nvptx"))


def test_a_loop_is_refused_by_name():
    model, _ = single_op("RNN", normal(4, 1, 2), normal(1, 3, 2), normal(1, 3, 3), hidden_size=3)
    with pytest.raises(IRError, match=r"'layer'.*no branch, loop or recursion"):
        build(*imported(model), Options("nvptx"))


@pytest.mark.parametrize("seed", seeds(3, 400))
def test_random_graphs(seed, gpu_device, gpu_target):
    graph = RandomGraph(30_000 + seed)
    expected = reference.run_module(graph.module, graph.inputs, graph.weights)
    level = 3 if seed % 3 else 0
    actual = run(graph.module, graph.weights, graph.inputs, gpu_device, gpu_target, level)
    assert_match(actual, expected, 1e-4, print_module(graph.module))


@pytest.mark.parametrize("seed", seeds(0, 300))
def test_random_models(seed, gpu_device, gpu_target):
    made = RandomModel(seed)
    try:
        actual = run(*imported(made.model), made.inputs.values(), gpu_device, gpu_target)
    except IRError as error:
        if "must have fixed shapes" not in str(error):
            raise
        pytest.skip("it has control flow, or sizes that depend on data")
    assert_near(actual, made.expected, onnx.printer.to_text(made.model))
