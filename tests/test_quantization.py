"""Int8: what the ops compute, and that quantised graphs are close to float and compile exactly."""

import numpy as np
import pytest
from onnx import helper

from benchmarks.network import Network
from stepwell import StepwellError, StepwellWarning, reference
from stepwell._building import ErrorReport, build, quantize_module
from stepwell.dialects import relay
from stepwell.dialects.locations import node_names
from stepwell.dialects.module import entry_of
from stepwell.dialects.text import print_module
from stepwell.lowering.pipelines import Level, Observer, Options, lower
from stepwell.passes.relay.quantize.histogram import Histogram
from stepwell.passes.relay.quantize.probe import probe
from stepwell.passes.relay.quantize.selection import KEPT_ON_CPU
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.passes.relay.weight_only import WeightOnly
from tests.harness import (
    assert_match,
    floats,
    imported,
    make_model,
    normal,
    parsed,
    run_compiled,
    run_executable,
    single_op,
    small_network,
)
from tests.random_graphs import RandomGraph


def one_op(text, result, *arrays):
    """The reference's answer, which compiled code must equal."""
    types = ", ".join(
        f"%{name}: {relay.TensorType(a.shape, a.dtype)}"
        for name, a in zip("abc", arrays, strict=False)
    )
    type_ = f"!relay.tensor<{result}>"
    module = parsed(
        f"func.func @main({types}) -> {type_} {{ %r = {text} : {type_} func.return %r : {type_} }}"
    )
    expected = reference.run_module(module, arrays, {})
    assert_match(run_compiled(module, arrays), expected, tolerance=0)
    return expected[0]


def test_quantize_rounds_ties_to_even_and_saturates():
    x = floats(0.25, 0.75, -0.25, -1.25, 63.6, 63.75, -64.3, np.inf, -np.inf, np.nan)
    found = one_op("relay.quantize %a scale 0.5", "10xi8", x)
    assert found.tolist() == [0, 2, 0, -2, 127, 127, -128, 127, -128, 0]


def test_requantize_rounds_down_and_clips():
    acc, bias = np.int32([[-9, -1, 3, 2**20], [-9, -1, 3, 2**20]]), np.int32(2)
    text = "relay.requantize %a, %b, %c low -5 high 100"
    found = one_op(text, "2x4xi8", acc, np.asarray(bias), np.int32([[2], [0]]))
    assert found.tolist() == [[-2, 0, 1, 100], [-5, 1, 5, 100]]
    with pytest.raises(StepwellError, match="shifts must be from 0 to 15, not 16"):
        one_op(text, "2x4xi8", acc, np.asarray(bias), np.int32([[2], [16]]))


@pytest.mark.parametrize("dtype, value", [("int8", -127), ("uint8", 255)])
def test_widened_products_are_exact_beyond_float32(dtype, value):
    a = np.full((1, 2049, 1), value, dtype)
    conv = "relay.conv %a, %a strides [1] dilations [1] pads [0, 0] groups 1 widen"
    assert one_op(conv, "1x1x1xi32", a).item() == 2049 * value**2
    product = one_op("relay.matmul %a, %b widen", "1x1xi32", a[..., 0], a[0])
    assert product.item() == 2049 * value**2


def test_clipping_gives_up_a_rare_outlier_but_not_a_common_one():
    bulk = normal(1_000_000)
    for count, clipped in ((1, True), (20_000, False)):
        (histogram := Histogram()).add(np.append(bulk, np.full(count, 30, np.float32)))
        assert histogram.peak == 30
        assert (4 < histogram.best_range() < 25) if clipped else histogram.best_range() > 29


def quantized(model, data, **settings):
    """The float module, the quantised one, and their weights."""
    module, weights = imported(model)
    options = Options(quantization=Quantization((data,), **settings))
    quantize_module(result := module.clone(), weights, options)
    return module, result, weights


def relative_error(module, result, weights, inputs):
    (wanted,), (found,) = (reference.run_module(m, inputs, weights) for m in (module, result))
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def run_time_ops(module, kind=relay.RelayOp):
    constant, ops = WeightOnly(), entry_of(module).body.block.ops
    return [op for op in ops if isinstance(op, kind) and op.result not in constant]


def residual(net, x):
    x = net.max_pool(net.relu(net.batch_norm(net.conv(x, "stem", 8, 7, 2), "bn")), 3, 2, (1,) * 4)
    y = net.batch_norm(net.conv(net.relu(net.conv(x, "a", 8, 3)), "b", 8, 3), "b.bn", 0.3)
    return net.classifier(net.relu(net.node("Add", [y, x])), "fc", 10)


def inverted_residual(net, x):
    limits = [net.constant(name, np.array(v, np.float32)) for name, v in (("lo", 0), ("hi", 2))]
    x = net.conv(x, "stem", 4, 3, 2)
    y = net.node("Clip", [net.conv(x, "expand", 12, 1), *limits])
    y = net.node("Clip", [net.batch_norm(net.conv(y, "depthwise", 12, 3, 1, 12), "bn"), *limits])
    return net.node("Add", [x, net.conv(y, "project", 4, 1)])


def leaky(net, x):
    for name, pool in (("a", (2, 2)), ("b", (2, 1, (0, 0, 1, 1)))):
        x = net.node(
            "LeakyRelu", [net.batch_norm(net.conv(x, name, 8, 3), f"{name}.bn")], alpha=0.1
        )
        x = net.max_pool(x, *pool)
    return net.conv(x, "head", 5, 1, bias=True)


def u_shaped(net, x):
    skip = net.relu(net.conv(x, "down", 4, 3, bias=True))
    x = net.relu(net.conv(net.max_pool(skip, 2, 2), "bottom", 8, 3, bias=True))
    x = net.node("Resize", [x, "", net.constant("scales", floats(1, 1, 2, 2))], mode="nearest")
    return net.conv(net.node("Concat", [x, skip], channels=12, axis=1), "up", 2, 3, bias=True)


@pytest.mark.parametrize(
    "layers, count, conversions",
    [(residual, 5, 2), (inverted_residual, 5, 1), (leaky, 3, 3), (u_shaped, 3, 2)],
)
def test_networks_stay_close_to_float_and_compile_exactly(layers, count, conversions):
    net = Network()
    model = net.finish(layers(net, net.input("data", [1, 3, 16, 16])))
    module, result, weights = quantized(model, {"data": normal(16, 3, 16, 16)})
    inputs = [normal(1, 3, 16, 16, seed=1)]
    assert 0 < relative_error(module, result, weights, inputs) < 0.05
    assert len(run_time_ops(result, relay.RequantizeOp)) == count
    assert len(run_time_ops(result, relay.QuantizeOp)) == conversions
    moving = run_time_ops(result, relay.MaxPoolOp | relay.TakeOp | relay.ConcatOp)
    assert all(op.type.dtype == "int8" for op in moving)
    assert all(node_names(op.location) for op in run_time_ops(result))
    expected = reference.run_module(result, inputs, weights)
    for level in (0, 3):
        assert_match(run_compiled(result, inputs, weights, level), expected, tolerance=0)


def dead_channel(weight):
    weight[1] = 0
    return weight


LAYERS = {
    "gemm": lambda: single_op(
        "Gemm", normal(4, 9), normal(5, 9), normal(5), alpha=0.5, beta=-2.0, transB=1
    ),
    "gemm, a bias for each row": lambda: single_op(
        "Gemm", normal(4, 9), normal(9, 5), normal(4, 1)
    ),
    "gemm, one bias": lambda: single_op("Gemm", normal(4, 9), normal(9, 5), floats(3)),
    "matmul of rank 4": lambda: single_op("MatMul", normal(2, 3, 4, 9), normal(9, 5)),
    "matmul of vectors": lambda: single_op("MatMul", np.abs(normal(9)), np.abs(normal(9))),
    "conv 1-d": lambda: single_op(
        "Conv", normal(2, 4, 11), normal(6, 2, 3), group=2, dilations=[2], pads=[3, 0]
    ),
    "conv 3-d": lambda: single_op("Conv", normal(1, 2, 4, 4, 4), normal(3, 2, 2, 2, 2), normal(3)),
    "transposed": lambda: single_op(
        "ConvTranspose", normal(1, 4, 5, 5), normal(4, 3, 3, 3), normal(3), strides=[2, 2]
    ),
    "dead channel": lambda: single_op(
        "Conv", normal(1, 2, 6), dead_channel(normal(3, 2, 3)), floats(0, 5, 0)
    ),
    "tiny values": lambda: single_op("MatMul", normal(4, 9) * 1e-9, normal(9, 5) * 1e-9),
    "huge bias": lambda: single_op("Gemm", normal(4, 9), normal(9, 2), floats(1e12, -3e11)),
}


@pytest.mark.parametrize("name", LAYERS)
def test_each_form_of_layer(name):
    model, inputs = LAYERS[name]()
    module, result, weights = quantized(model, inputs)
    assert len(run_time_ops(result, relay.RequantizeOp)) == 1
    assert relative_error(module, result, weights, list(inputs.values())) < 0.025


def test_a_very_long_sum_cannot_overflow_on_inputs_beyond_the_calibration():
    # On alternating signs the sum stays small, so the weights get all the room that they may.
    x = np.resize(floats(1, -1), (1, 200_001))
    model, inputs = single_op("MatMul", x, np.ones((x.size, 1), np.float32))
    _, result, weights = quantized(model, inputs)
    assert reference.run_module(result, [np.ones_like(x)], weights)[0] > 1
    assert reference.run_module(result, [-np.ones_like(x)], weights)[0] < -1


def test_rounding_keeps_the_sum_of_a_filter():
    # The steps of input and output are 1, so the weights are taken as they are.
    weight = floats(100.3, 10.4, -5.7, 1.6, 2.1, -2.9).reshape(1, 2, 3)
    model, inputs = single_op("Conv", normal(1, 2, 3), weight)
    _, result, weights = quantized(model, inputs, fixed_range=127)
    (conv,) = run_time_ops(result, relay.ConvOp)
    (integers,) = probe(result, [conv.weight], weights)(list(inputs.values())).values()
    assert integers.tolist() == [[[100, 11, -6], [2, 2, -3]]]


def test_a_layer_that_is_silent_in_calibration_still_works():
    nodes = [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node("Relu", ["h"], ["y"])]
    model = make_model(nodes, {"x": [1, 2]}, {"w": floats(1, 2, 2, 1).reshape(2, 2)})
    module, result, weights = quantized(model, {"x": -np.ones((1, 2), np.float32)})
    assert relative_error(module, result, weights, [floats(0.3, 0.2)[None]]) < 0.05


def test_a_layer_with_infinite_values_stays_float():
    model, inputs = single_op("Gemm", normal(4, 9), normal(9, 2), floats(0, -np.inf))
    with pytest.warns(StepwellWarning, match=r"node 'layer'.*1 layer\(s\) stay in float"):
        _, result, _ = quantized(model, inputs)
    assert not run_time_ops(result, relay.QuantizeOp)
    assert result.attributes[KEPT_ON_CPU].data["layer"].data == "its values have no finite range"


def test_the_level_changes_nothing_and_neither_does_quantising_again():
    module, weights = imported(small_network())
    settings, texts = Quantization(({"data": normal(4, 3, 12, 12)},), ("fc",)), []
    observer = Observer()
    observer.after_pass = lambda step, module: texts.append((step.name, print_module(module)))

    def text_at(module, **chosen):
        options = Options(observers=(observer,), quantization=settings, weights=weights, **chosen)
        lower(module.clone(), Level.FUSED, options)
        return dict(texts)["relay-sink-dequantize"]

    text = text_at(module)
    assert text.count("relay.requantize") == 1
    assert text_at(module, opt_level=0) == text
    assert text_at(module, disabled=frozenset({"relay-fold-scales", "relay-cse"})) == text
    quantize_module(module, weights, Options(quantization=settings))
    again = text_at(parsed(print_module(module, locations=True)))
    assert again == dict(texts)["relay-expand-conv-transpose"] and "relay.requantize" in again


def test_the_report_tells_a_layers_own_error_from_what_it_inherits():
    # The second layer amplifies the difference between two nearly equal results of the first.
    constants = {"v": floats(1, 1.02).reshape(1, 2), "w": floats(1, -1).reshape(2, 1)}
    nodes = [
        helper.make_node("MatMul", ["x", "v"], ["h"], "first"),
        helper.make_node("MatMul", ["h", "w"], ["d"], "second"),
        helper.make_node("MatMul", ["d", "v"], ["y"], "third"),
    ]
    x = normal(256, 1)
    module, weights = imported(make_model(nodes, {"x": x}, constants))
    options = Options(observers=(report := ErrorReport(),), quantization=Quantization(({"x": x},)))
    quantize_module(result := module.clone(), weights, options)
    first, second, third = report.measure()
    assert [error.nodes for error in (first, second, third)] == [
        ("first",),
        ("second",),
        ("third",),
    ]
    assert first.own == first.cumulative < 0.02 and third.own < 0.02 and second.own > 0.2
    assert third.cumulative == pytest.approx(relative_error(module, result, weights, [x]), rel=1e-4)


@pytest.mark.filterwarnings("ignore::stepwell.StepwellWarning")
@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(s, marks=pytest.mark.sweep) for s in range(12, 600))]
)
def test_on_random_graphs_only_relay_quantize_changes_the_answer(seed):
    graph, answers = RandomGraph(30_000 + seed), []

    def check(step, module):
        answers.append(
            reference.run_module(parsed(print_module(module)), graph.inputs, graph.weights)
        )
        if step.name in ("relay-calibrate", "relay-sink-dequantize"):
            assert_match(answers[-1], answers[-2], 1e-5, print_module(module))

    observer = Observer()
    observer.after_pass = check
    options = Options(observers=(observer,), quantization=Quantization())
    quantize_module(graph.module, graph.weights, options)


def test_a_build_quantises_as_the_passes_alone_do():
    data = {"data": normal(4, 3, 12, 12)}
    module, result, weights = quantized(small_network(), data)
    built = build(module, weights, Options(quantization=Quantization((data,))))
    inputs = [normal(1, 3, 12, 12)]
    expected = reference.run_module(result, inputs, weights)
    assert_match(run_executable(built.load(), inputs), expected, tolerance=0)
    assert {array.dtype.kind for array in built.params.values()} == {"i"}
