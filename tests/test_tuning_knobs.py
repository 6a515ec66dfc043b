"""Any knobs of the built-in schedules must keep a model's answer."""

import functools
from random import Random

import pytest

from benchmarks.network import Network
from stepwell import ScheduleError, reference
from stepwell._building import build
from stepwell._tuning import fuse
from stepwell.lowering.pipelines import Options
from stepwell.passes.relay import fuse_chains
from stepwell.support.outcomes import Outcome
from stepwell.targets.history import History
from stepwell.targets.records import Record, Verdict, machine_of
from stepwell.tuning.kernel_tasks import kernel_tasks
from tests.harness import TARGETS, assert_match, imported, normal, run_executable, run_onnxruntime
from tests.test_integer_models import quantized_network
from tests.test_vta_models import quantised
from tests.transformers import bert
from tests.vta_harness import run_checked


def convolutions():
    """Two 3 x 3 layers that share a kernel, one with a pool, and a strided one."""
    net, shape = Network(), [1, 20, 14, 18]
    x = net.relu(net.conv(net.input("data", shape), "first", 40, 1))
    for name in ("a", "b"):
        x = net.relu(net.conv(x, name, 40, 3))
    x = net.conv(net.max_pool(net.conv(x, "pooled", 36, 3), 2, 2), "strided", 24, 3, 2)
    return net.finish(net.classifier(x, "fc", 30)), {"data": normal(*shape)}


def inverted_residual():
    net, shape = Network(), [2, 12, 15, 22]
    x = net.relu(net.conv(net.input("data", shape), "expand", 44, 1))
    x = net.conv(net.relu(net.conv(x, "depthwise", 44, 3, groups=44)), "project", 20, 1)
    return net.finish(net.conv(x, "alone", 20, 5, 2, groups=20)), {"data": normal(*shape)}


MODELS = {
    "convolutions": convolutions,
    "chain": inverted_residual,
    "transformer": lambda: bert(1, 21, 2, 12, 17),
    "int8": lambda: quantized_network("QDQ"),
}


def seeds(quick, total):
    return [*range(quick), *(pytest.param(s, marks=pytest.mark.sweep) for s in range(quick, total))]


def kept(task, knobs):
    return Record(task.workload, machine_of(task.target), knobs, Outcome(0.5, 1), Verdict.KEPT)


def tasks_of(module, weights, target="llvm", **settings):
    options = fuse(module, Options(target, weights=weights, **settings))
    return kernel_tasks(module, options)


def randomly_tuned(module, weights, target, seed):
    tasks, random = tasks_of(module, weights, target), Random(seed)
    choices = [task.space.at(random.randrange(1, task.space.size)) for task in tasks]
    history = History(map(kept, tasks, choices))
    built = build(module.clone(), weights, Options(history=history))
    assert built.coverage.tuned >= len(tasks) > 0
    return built


@pytest.mark.parametrize(
    ("name", "seed"),
    [
        pytest.param(name, seed, marks=[pytest.mark.sweep] * ((name, seed) != ("convolutions", 0)))
        for name in MODELS
        for seed in range(40)
    ],
)
def test_random_knobs_keep_the_answer(name, seed, monkeypatch):
    monkeypatch.setattr(fuse_chains, "_best_band", lambda chain, _: (len(chain), 4))
    model, inputs = MODELS[name]()
    built = randomly_tuned(*imported(model), TARGETS[seed % len(TARGETS)], seed)
    outputs = run_executable(built.load(), list(inputs.values()))
    assert_match(outputs, run_onnxruntime(model, inputs), 0.01 if name == "int8" else 5e-5)


@pytest.mark.filterwarnings("ignore:there is no calibration data")
@pytest.mark.parametrize("seed", seeds(1, 30))
def test_every_offered_vta_tiling_is_legal_and_exact(seed):
    net = Network()
    x = net.relu(net.conv(net.input("data", [1, 48, 12, 10]), "a", 80, 3))
    module, inputs, weights = quantised(net.finish(net.conv(x, "b", 32, 1, 2)))
    expected = reference.run_module(module, inputs, weights)
    for outputs in run_checked(randomly_tuned(module, weights, "vta", seed), inputs):
        assert_match(outputs, expected, 0)


@functools.cache
def convolution_tasks(*disabled):
    module, weights = imported(convolutions()[0])
    return module, weights, tasks_of(module, weights, disabled=frozenset(disabled))


def test_equal_layers_are_one_task():
    *_, tasks = convolution_tasks()
    (shared,) = [task for task in tasks if "a" in task.nodes]
    assert shared.calls == 2 and "b" in shared.nodes and shared.weight_positions == [1]
    assert len({task.workload for task in tasks}) == len(tasks)


@pytest.mark.parametrize("disabled", [False, True])
def test_the_algorithm_is_a_knob_unless_winograd_is_off(disabled):
    *_, tasks = convolution_tasks(*["relay-use-winograd"] * disabled)
    switching = [task for task in tasks if any("algorithm" in k for k in task.space.starts())]
    assert [task.nodes[0] for task in switching] == ([] if disabled else ["a", "pooled"])


@pytest.mark.parametrize(
    ("knobs", "message"),
    [
        ({"tile": (99, 9)}, "'first'.*knob 'tile' cannot be 99,9; expected one of"),
        ({"tiel": 1}, "no knob 'tiel'; did you mean 'tile'"),
        ({"algorithm": (4, 4)}, "no choice of algorithm"),
    ],
)
def test_a_record_with_impossible_knobs_is_refused(knobs, message):
    module, weights, tasks = convolution_tasks()
    (task,) = [task for task in tasks if "first" in task.nodes]
    with pytest.raises(ScheduleError, match=message):
        build(module.clone(), weights, Options(history=History([kept(task, knobs)])))
