"""Int8 layers of any shape run on VTA, and equal the reference bit for bit."""

import numpy as np
import pytest

from stepwell.dialects import relay
from stepwell.support.window import Window
from tests.vta_harness import CONFIGURATIONS, Graph, check_exact, devices


def random_window(random, size):
    kernel = int(random.choice([1, 1, 2, 3, 3, 3, 5]))
    dilation = int(random.choice([1, 1, 1, 2]))
    before, after = map(int, random.integers(0, kernel + (random.random() < 0.15), 2))
    window = Window(kernel, int(random.choice([1, 1, 2, 3])), dilation, before, after)
    return window if window.output_size(size) > 0 else Window(1)


def random_convolution(graph):
    random = graph.random
    groups = int(random.choice([1, 1, 1, 2, 3, 5, 24, 40]))
    most = 100 if groups == 1 else 1 + 80 // groups
    inputs, outputs = (int(n) * groups for n in random.integers(1, most + 1, 2))
    if groups > 5 and random.random() < 0.6:
        inputs = outputs = groups
    sizes = [
        int(random.choice([1, 2, 5, 7, 13, 19, 30, 67])) for _ in range(random.choice([1, 2, 2, 2]))
    ]
    x = graph.input(int(random.choice([1, 1, 2, 3])), inputs, *sizes)
    return graph.conv(x, outputs, [random_window(random, size) for size in sizes], groups)


def random_dense(graph):
    inputs, outputs = (int(n) for n in graph.random.integers(1, 700, 2))
    rows = graph.random.choice([1, 1, 2, 3, 37], graph.random.integers(1, 3))
    total = graph.input(*rows, inputs).apply(
        relay.MatmulOp, graph.weight((inputs, outputs)), widen=True
    )
    return graph.requantize(total, inputs, (outputs,), low=0)


def random_sum(graph):
    shape = graph.random.choice([1, 3, 17, 40], graph.random.integers(1, 5))
    shape[0] = min(shape[0], 3)
    a, b = (graph.input(*shape).astype(np.int32) * int(graph.random.integers(128)) for _ in "ab")
    return (a + b).apply(relay.RequantizeOp, a.constant(64), a.constant(7), -128, 127)


def check_random_layer(configuration, seed):
    graph = Graph([seed, len(configuration)])
    layer = {4: random_dense, 5: random_sum}.get(seed % 6, random_convolution)
    module = graph.finish(layer(graph))
    built = check_exact(module, graph.inputs, graph.weights, CONFIGURATIONS[configuration])
    assert devices(built) == ["vta"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_random_layers(configuration, seed):
    check_random_layer(configuration, seed)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(6, 200))
@pytest.mark.parametrize("configuration", CONFIGURATIONS)
def test_many_random_layers(configuration, seed):
    check_random_layer(configuration, seed)


@pytest.mark.parametrize(
    ("shape", "kernel", "groups"),
    [((2, 3, 70, 100), (32, 32), 1), ((1, 6, 40, 83), (40, 40), 2), ((1, 2, 23), (4,), 1)],
)
def test_patches_become_channels(shape, kernel, groups):
    """Otherwise each tap of a large one is an instruction, if the window fits at all."""
    graph = Graph()
    windows = [Window(size, size) for size in kernel]
    module = graph.finish(graph.conv(graph.input(*shape), 20, windows, groups))
    assert devices(check_exact(module, graph.inputs, graph.weights)) == ["vta"]


@pytest.mark.parametrize(
    ("options", "device"),
    [
        ("-log-inp-buff-size=8", "vta"),
        ("-log-acc-buff-size=8", "vta"),
        ("-log-acc-buff-size=7", "cpu"),
    ],
    ids=["few inputs", "four accumulators", "two accumulators"],
)
def test_unusual_machines(options, device):
    graph = Graph()
    a, b = (graph.conv(graph.input(1, 3, 3, 4), 300, [Window(1)] * 2) for _ in "ab")
    total = a.astype(np.int32) * 70 + b.astype(np.int32) * 50
    module = graph.finish(
        total.apply(relay.RequantizeOp, total.constant(64), total.constant(7), -128, 127)
    )
    built = check_exact(module, graph.inputs, graph.weights, f"vta {options}")
    assert devices(built) == [device] * 3


def test_tiles_of_one_value():
    """Then a sum's diagonal weights are scalars, which kernels otherwise hold as numbers."""
    graph, sizes = Graph(), "-log-inp-buff-size=10 -log-wgt-buff-size=10 -log-acc-buff-size=12"
    module = graph.finish(random_sum(graph))
    check_exact(module, graph.inputs, graph.weights, f"vta -log-block=0 {sizes}")
