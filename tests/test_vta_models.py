"""Whole networks on VTA: no hints, and the quantised reference's answer bit for bit."""

import numpy as np
import pytest
from onnx import helper

from benchmarks import models
from benchmarks.network import Network
from benchmarks.vta_layers import LAYERS, listed_stream_cycles
from benchmarks.vta_tiling import compiled_cycles
from stepwell import RunError, reference
from stepwell._building import build
from stepwell.dialects.text import default_context, print_module
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.passes.relay.quantize.settings import Quantization
from tests.harness import imported, make_model, normal, parsed, small_network
from tests.vta_harness import CONFIGURATIONS, check_exact, run_checked

pytestmark = pytest.mark.filterwarnings("ignore:there is no calibration data")


def quantised(model, **settings):
    module, weights = imported(model)
    options = Options(quantization=Quantization(**settings), weights=weights)
    for step in options.quantizing_passes():
        step.apply(default_context(), module)
    shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]
    return module, [normal(*shape)], weights


def on_cpu(built):
    return {row["op"] for row in built.interface["layers"] if row["device"] == "cpu"}


def on_vta(built):
    return [row["node"] for row in built.interface["layers"] if row["device"] == "vta"]


def products(model):
    return {
        n.name for n in model.graph.node if n.op_type in ("Conv", "ConvTranspose", "Gemm", "Add")
    }


@pytest.mark.parametrize(
    "network",
    [
        pytest.param(models.resnet18, marks=pytest.mark.sweep),
        pytest.param(lambda: models.tiny_yolo_v2(head=255), marks=pytest.mark.sweep),
        pytest.param(models.unet, marks=pytest.mark.sweep),
        pytest.param(models.mobilenet_v2, marks=pytest.mark.sweep),
    ],
    ids=["resnet18", "tiny-yolo", "unet", "mobilenet-v2"],
)
def test_networks(network):
    built = check_exact(*quantised(model := network()))
    assert set(on_vta(built)) == products(model)


def mixed_network():
    """Odd channel counts, groups, a residual, a transposed convolution and a concatenation."""
    net = Network()
    x = net.relu(net.batch_norm(net.conv(net.input("data", [1, 3, 18, 22]), "stem", 24, 3), "bn"))
    y = net.relu(net.conv(x, "depthwise", 24, 3, groups=24, bias=True))
    y = net.node("Add", [net.conv(y, "grouped", 24, 1, groups=3), x], "residual")
    y = net.node("LeakyRelu", [net.conv(y, "strided", 21, 3, 2)], alpha=0.1)
    weight = net.weight("up.weight", (21, 10, 4, 4), 0, 0.1)
    y = net.node("ConvTranspose", [y, weight], "up", 10, strides=[2, 2], pads=[1] * 4)
    y = net.node("Concat", [y, x], channels=34, axis=1)
    return net.finish(net.classifier(net.max_pool(net.conv(y, "head", 255, 1), 2, 2), "fc", 10))


@pytest.mark.parametrize(
    "configuration",
    [
        pytest.param(name, marks=() if name in ("default", "small") else pytest.mark.sweep)
        for name in CONFIGURATIONS
    ],
)
def test_a_network_of_awkward_layers(configuration):
    built = check_exact(*quantised(model := mixed_network()), CONFIGURATIONS[configuration])
    assert set(on_vta(built)) == products(model)
    assert "max_pool" in on_cpu(built)


def test_every_optimisation_can_be_off():
    check_exact(
        *quantised(small_network()), opt_level=0, disabled=frozenset(["vta-expand-threads"])
    )


def test_bounds_can_be_checked():
    check_exact(*quantised(small_network()), check_bounds=True)


def test_a_layer_can_stay_on_the_cpu():
    built = check_exact(*quantised(small_network(), keep_on_cpu=("conv",)))
    (row,) = (row for row in built.interface["layers"] if row["node"] == "conv")
    assert (row["device"], row["why"], on_vta(built)) == (
        "cpu",
        "kept on the CPU on request",
        ["fc"],
    )


@pytest.mark.parametrize(
    ("shape", "kernel", "why"),
    [
        ((1, 2, 4, 4, 4), (3, 3, 3), "it has 3 spatial axes"),
        ((1, 1, 40, 40), (33, 33), "one window of it does not fit in SRAM"),
    ],
)
def test_what_cannot_run_on_vta_says_why(shape, kernel, why):
    node = helper.make_node("Conv", ["x", "w"], ["y"], "layer")
    model = make_model([node], {"x": shape}, {"w": normal(4, shape[1], *kernel)})
    (row,) = check_exact(*quantised(model)).interface["layers"]
    assert row["device"] == "cpu" and row["why"].startswith(why)


def test_layers_of_one_name_have_a_row_each():
    nodes = [helper.make_node("Conv", [x, "w"], [y], "same") for x, y in ("xt", "ty")]
    model = make_model(nodes, {"x": (1, 3, 4, 4)}, {"w": normal(3, 3, 1, 1)})
    assert on_vta(check_exact(*quantised(model))) == ["same", "same"]


def text_at(level, module):
    lower(module := module.clone(), level, Options("vta"))
    return print_module(module)


@pytest.mark.parametrize("level", list(Level)[1:], ids=lambda level: level.name)
def test_each_level_parses_back_and_runs(level):
    module, inputs, weights = quantised(small_network())
    built = build(parsed(text_at(level, module)), weights, Options())
    for outputs in run_checked(built, inputs):
        np.testing.assert_array_equal(outputs, reference.run_module(module, inputs, weights))


@pytest.mark.parametrize(
    "ends", ["load -> compute", "compute -> load", "compute -> store", "store -> compute"]
)
def test_compiled_code_needs_each_kind_of_token(ends):
    net = Network()
    module, inputs, weights = quantised(
        net.finish(net.conv(net.input("x", [1, 64, 56, 56]), "c", 64, 3))
    )
    kept = [line for line in text_at(Level.VTA, module).splitlines() if ends not in line]
    with pytest.raises(RunError, match=r"instruction \d+"):
        list(run_checked(build(parsed("\n".join(kept)), weights, Options()), inputs))


@pytest.mark.parametrize(
    ("dropped", "fault"), [("vta.load %wgt", "undefined read"), ("vta.sync", "never run")]
)
def test_the_last_layer_is_checked_like_the_first(dropped, fault):
    module, inputs, weights = quantised(small_network())
    lines = text_at(Level.VTA, module).splitlines()
    del lines[max(k for k, line in enumerate(lines) if dropped in line)]
    with pytest.raises(RunError, match=fault):
        list(run_checked(build(parsed("\n".join(lines)), weights, Options()), inputs))


@pytest.mark.sweep
def test_automatic_tilings_beat_the_listed_ones():
    """In cycles of the model, which no load on this machine can change."""
    ours, listed = (np.array(list(map(f, LAYERS))) for f in (compiled_cycles, listed_stream_cycles))
    uses = [layer.uses for layer in LAYERS]
    assert (ours <= listed).all() and ours @ uses <= 0.95 * (listed @ uses)
