"""Winograd convolutions, chains of layers and joined tensors, against ONNX Runtime."""

import numpy as np
import pytest
from onnx import helper

from benchmarks.network import Network
from stepwell import reference
from stepwell._building import build
from stepwell._relay_function import Function, read_main
from stepwell.dialects import relay
from stepwell.dialects.text import print_module
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.lowering.schedules import winograd as schedule
from stepwell.passes.relay import fuse_chains, use_winograd
from stepwell.support.errors import IRError
from stepwell.support.winograd import TILE_SIZES, transforms
from stepwell.targets.register_tile import RegisterTile
from stepwell.targets.winograd import Blocking
from tests.harness import (
    TARGETS,
    assert_match,
    check_model,
    imported,
    make_model,
    normal,
    parsed,
    run_compiled,
    run_executable,
    run_onnxruntime,
)


@pytest.mark.parametrize("size", TILE_SIZES)
def test_the_transforms_correlate(size):
    data, taps, matrices = normal(size + 2), normal(3), transforms(size)
    outputs = matrices.output @ ((matrices.weight @ taps) * (matrices.data @ data))
    np.testing.assert_allclose(outputs, np.correlate(data, taps), atol=1e-6)


def check(model, x, target, wanted):
    """The fused graph and its bounds-checked code are both right, and hold the wanted text."""
    (module, weights), expected = imported(model), run_onnxruntime(model, {"x": x})
    lower(module, Level.FUSED, Options(target))
    assert wanted in print_module(module)
    assert_match(reference.run_module(module, [x], weights), expected)
    lower(module, Level.TE, Options())
    built = build(parsed(print_module(module)), weights, Options(check_bounds=True))
    assert_match(run_executable(built.load(), [x]), expected, 5e-5)


def check_random_convolution(seed, monkeypatch):
    """Any tile and blocking must be right, not only those that the cost model likes."""
    random = np.random.default_rng(seed)
    tile = tuple(map(int, random.choice(TILE_SIZES, 2)))
    registers = RegisterTile(*map(int, random.integers(1, 5, 2)))
    blocking = Blocking(int(random.integers(1, 4)), registers, bool(seed % 2), 0)
    monkeypatch.setattr(use_winograd, "choose_tile", lambda *_: tile)
    monkeypatch.setattr(schedule, "choose_blocking", lambda *_: blocking)
    inputs, outputs, height, width = map(int, random.integers([9, 1, 4, 4], [40, 40, 20, 20]))
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["c"], pads=random.integers(0, 3, 4).tolist()),
        helper.make_node("Relu", ["c"], ["r"]),
        helper.make_node("MaxPool", ["r"], ["y"], kernel_shape=[2, 2], strides=[2, 2])
        if seed % 3 == 0
        else helper.make_node("Neg", ["r"], ["y"]),
    ]
    x = normal(1 + seed % 4 // 3, inputs, height, width)
    model = make_model(nodes, {"x": x}, {"w": normal(outputs, inputs, 3, 3), "b": normal(outputs)})
    check(model, x, TARGETS[seed % len(TARGETS)], "relay.winograd_conv")


@pytest.mark.parametrize("seed", range(2))
def test_random_convolutions(seed, monkeypatch):
    check_random_convolution(seed, monkeypatch)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(2, 150))
def test_many_random_convolutions(seed, monkeypatch):
    check_random_convolution(seed, monkeypatch)


def test_it_can_be_switched_off():
    net = Network()
    model = net.finish(net.conv(net.input("x", [1, 64, 28, 28]), "conv", 64, 3))
    for disabled, used in ([], True), (["relay-use-winograd"], False):
        lower(module := imported(model)[0], Level.FUSED, Options(disabled=frozenset(disabled)))
        assert ("winograd" in print_module(module)) == used


def check_random_chain(seed, monkeypatch):
    random = np.random.default_rng(seed)
    band = int(random.integers(1, 6))
    monkeypatch.setattr(fuse_chains, "_best_band", lambda chain, _: (len(chain), band))
    monkeypatch.setattr(use_winograd, "choose_tile", lambda *_: None)
    inputs, hidden, outputs, height, width = map(int, random.integers([1, 9, 1, 9, 9], 40))
    net, shape = Network(), [1 + seed % 2, inputs, height, width]
    x = net.conv(net.input("x", shape), "expand", hidden, *random.choice([1, 1, 3], 2).tolist())
    kernel, stride = int(random.choice([3, 3, 5])), int(random.integers(1, 3))
    if seed % 3 == 0:
        x = net.max_pool(x, 3, stride, tuple(random.integers(0, 2, 4).tolist()))
    else:
        x = net.relu(net.conv(net.relu(x), "depthwise", hidden, kernel, stride, hidden, bias=True))
        x = net.conv(x, "project", outputs, 1, bias=True)
    check(net.finish(x), normal(*shape), TARGETS[seed % len(TARGETS)], "stepwell.band")


@pytest.mark.parametrize("seed", range(2))
def test_random_chains(seed, monkeypatch):
    check_random_chain(seed, monkeypatch)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(2, 150))
def test_many_random_chains(seed, monkeypatch):
    check_random_chain(seed, monkeypatch)


def pooled_convolution(shape):
    net = Network()
    return net.finish(net.max_pool(net.conv(net.input("x", shape), "conv", 64, 1), 2, 2))


def test_an_empty_batch_is_not_chained():
    check_model(pooled_convolution([0, 16, 8, 8]), {"x": normal(0, 16, 8, 8)}, levels=[3])


@pytest.mark.parametrize("band", [0, -1])
def test_an_edited_band_must_be_positive(band, monkeypatch):
    monkeypatch.setattr(fuse_chains, "_best_band", lambda *_: (1, band))
    with pytest.raises(IRError, match=r"stepwell\.band must be a positive"):
        lower(imported(pooled_convolution([1, 16, 8, 8]))[0], Level.TE, Options())


JOINED = """
func.func @main(%x: !relay.tensor<1x16xf32>) -> !relay.tensor<1x32xf32> {
  %a = relay.relu %x : !relay.tensor<1x16xf32>
  %b = relay.relu %x : !relay.tensor<1x16xf32>
  %y = relay.join %a, %b axis 1 : !relay.tensor<1x32xf32>
  func.return %y : !relay.tensor<1x32xf32>
}
"""


def test_a_join_whose_parts_are_merged_is_copied():
    x = normal(1, 16)
    assert_match(run_compiled(parsed(JOINED), [x]), [np.tile(np.maximum(x, 0), 2)])


def test_a_join_is_read_back_as_a_concatenation():
    main = read_main(parsed(JOINED), {}, None)
    assert "relay.concat" in str(Function(main.params, main.body))


@pytest.mark.parametrize("disabled", [[], ["relay-plan-memory"]])
@pytest.mark.parametrize("returned", [False, True])
def test_dense_blocks_are_joined_in_place(disabled, returned):
    net = Network()
    x = net.conv(net.input("x", [1, 3, 6, 6]), "stem", 16, 1)
    for layer in range(3):
        new = net.conv(net.relu(x), f"layer{layer}", 16, 1)
        x = net.node("Concat", [x, new][:: 1 if layer else -1], channels=32 + 16 * layer, axis=1)
    if returned:
        pooled = [net.node("Flatten", [net.node(op, [x])]) for op in ("Relu", "Abs")]
        x = net.node("Concat", [net.node("Neg", [part]) for part in pooled], axis=1)
    model, data = net.finish(x), normal(1, 3, 6, 6)
    (module, weights), options = imported(model), Options(disabled=frozenset(disabled))
    lower(module, Level.FUSED, options)
    assert print_module(module).count("relay.join") == 3 + returned
    expected = run_onnxruntime(model, {"x": data})
    assert_match(reference.run_module(module, [data], weights), expected)
    assert_match(run_executable(build(module, weights, options).load(), [data]), expected)


def test_a_part_without_an_offset_is_checked_with_its_join():
    nodes = [
        helper.make_node("Softmax", ["x"], ["t"]),
        helper.make_node("Softmax", ["t"], ["a"]),
        helper.make_node("Softmax", ["a"], ["b"]),
        helper.make_node("Concat", ["a", "b"], ["j"], axis=1),
        helper.make_node("Softmax", ["j"], ["y"]),
    ]
    lower(module := imported(make_model(nodes, {"x": [1, 16]}))[0], Level.TE, Options())
    t, _, b, _ = (op for op in module.walk() if isinstance(op, relay.CallOp))
    t.offsets, b.offsets = relay.IntsAttr((0,)), relay.IntsAttr((64,))
    with pytest.raises(IRError, match="overlaps a tensor that is still needed"):
        lower(module, Level.TIR, Options(opt_level=0))
