"""Random graphs: every Relay pass, and the compiled code, against the oracles."""

import collections

import numpy as np
import onnx
import pytest

from stepwell import RunError, reference
from stepwell._building import build
from stepwell.dialects.text import print_module
from stepwell.dialects.verify import verify_module
from stepwell.lowering.pipelines import Level, Observer, Options, lower
from tests.harness import TARGETS, assert_match, imported, parsed, run_compiled, run_executable
from tests.random_graphs import RandomGraph
from tests.random_models import MAKERS, RandomModel

TOLERANCE = 1e-4


def after_each_pass(check, target=None):
    observer = Observer()
    observer.after_pass = check
    return Options(target, observers=(observer,))


def seeds(quick, total):
    return [*range(quick), *(pytest.param(s, marks=pytest.mark.sweep) for s in range(quick, total))]


@pytest.mark.parametrize("seed", seeds(16, 1500))
def test_compiled_code_matches_the_reference(seed):
    graph = RandomGraph(seed)
    expected = reference.run_module(graph.module, graph.inputs, graph.weights)
    for level in (3, 0) if seed % 2 else (3,):
        actual = run_compiled(
            graph.module, graph.inputs, graph.weights, level, TARGETS[seed % len(TARGETS)]
        )
        assert_match(actual, expected, TOLERANCE, f"-O{level}\n{print_module(graph.module)}")


@pytest.mark.parametrize("seed", seeds(16, 1500))
def test_each_relay_pass_keeps_the_answer(seed):
    graph = RandomGraph(10_000 + seed)
    expected = reference.run_module(graph.module, graph.inputs, graph.weights)

    def check(step, module):
        verify_module(module)
        actual = reference.run_module(module, graph.inputs, graph.weights)
        assert_match(actual, expected, TOLERANCE, f"after {step.name}\n{print_module(module)}")

    lower(graph.module, Level.FUSED, after_each_pass(check, TARGETS[seed % len(TARGETS)]))


@pytest.mark.parametrize("seed", seeds(3, 200))
def test_every_level_survives_text(seed):
    graph = RandomGraph(20_000 + seed)
    module, expected = graph.module, run_compiled(graph.module, graph.inputs, graph.weights)
    for level in Level:
        lower(module, level, after_each_pass(lambda _, lowered: verify_module(lowered)))
        text = print_module(module, generic=seed % 2 == 1, locations=seed % 4 < 2)
        module = parsed(text)
    actual = run_executable(build(module, graph.weights, Options()).load(), graph.inputs)
    assert_match(actual, expected, tolerance=0)


def assert_near(actual, expected, note):
    """The error follows the size of the terms, which is at least 1, and not that of their sum."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), note
        allowed = TOLERANCE * np.abs(wanted).max(initial=1) if wanted.dtype.kind == "f" else 0
        np.testing.assert_allclose(got, wanted, rtol=0, atol=allowed, err_msg=note)


@pytest.mark.parametrize("seed", seeds(2, 1000))
def test_models_match_onnxruntime(seed):
    made = RandomModel(seed)
    text, inputs = onnx.printer.to_text(made.model), list(made.inputs.values())
    expected, (module, weights) = made.expected, imported(made.model)
    assert_near(reference.run_module(module, inputs, weights), expected, f"reference\n{text}")
    for level in (0, 3):
        options = Options(TARGETS[seed % len(TARGETS)], level)
        executable = build(module.clone(), weights, options).load()
        assert_near(run_executable(executable, inputs), expected, f"-O{level}\n{text}")
        for node, spoilt in made.spoilers:
            with pytest.raises(RunError, match=f"'{node}'.*outside"):
                run_executable(executable, (made.inputs | spoilt).values())


@pytest.mark.parametrize("seed", seeds(5, 1000))
def test_each_relay_pass_keeps_the_answer_of_a_model(seed):
    made = RandomModel(10_000 + seed)
    expected, (module, weights) = made.expected, imported(made.model)

    def check(step, module):
        verify_module(module)
        actual = reference.run_module(module, list(made.inputs.values()), weights)
        assert_near(actual, expected, f"after {step.name}\n{onnx.printer.to_text(made.model)}")

    lower(module, Level.FUSED, after_each_pass(check, TARGETS[seed % len(TARGETS)]))


@pytest.mark.sweep
def test_the_models_seek_every_kind_of_fault():
    models = list(map(RandomModel, range(1000)))
    counts = collections.Counter(kind for made in models for kind in made.kinds)
    for kind in {"empty"}.union(*(kinds for _, kinds, *_ in MAKERS)):
        assert counts[kind] >= 40, kind
    assert sum(bool(made.spoilers) for made in models) >= 40
