"""Random graphs: every Relay pass, and the compiled code, against the NumPy reference."""

import pytest

from stepwell import reference
from stepwell._building import build
from stepwell.dialects.text import print_module
from stepwell.dialects.verify import verify_module
from stepwell.lowering.pipelines import Level, Observer, Options, lower
from tests.harness import TARGETS, assert_match, parsed, run_compiled, run_executable
from tests.random_graphs import RandomGraph

TOLERANCE = 1e-4


def after_each_pass(check, target=None):
    observer = Observer()
    observer.after_pass = check
    return Options(target, observers=(observer,))


def seeds(quick, total):
    return [*range(quick), *(pytest.param(s, marks=pytest.mark.sweep) for s in range(quick, total))]


@pytest.mark.parametrize("seed", seeds(50, 1500))
def test_compiled_code_matches_the_reference(seed):
    graph = RandomGraph(seed)
    expected = reference.run_module(graph.module, graph.inputs, graph.weights)
    for level in (3, 0) if seed % 2 else (3,):
        actual = run_compiled(
            graph.module, graph.inputs, graph.weights, level, TARGETS[seed % len(TARGETS)]
        )
        assert_match(actual, expected, TOLERANCE, f"-O{level}\n{print_module(graph.module)}")


@pytest.mark.parametrize("seed", seeds(50, 1500))
def test_each_relay_pass_keeps_the_answer(seed):
    graph = RandomGraph(10_000 + seed)
    expected = reference.run_module(graph.module, graph.inputs, graph.weights)

    def check(step, module):
        verify_module(module)
        actual = reference.run_module(module, graph.inputs, graph.weights)
        assert_match(actual, expected, TOLERANCE, f"after {step.name}\n{print_module(module)}")

    lower(graph.module, Level.FUSED, after_each_pass(check, TARGETS[seed % len(TARGETS)]))


@pytest.mark.parametrize("seed", seeds(6, 200))
def test_every_level_survives_text(seed):
    graph = RandomGraph(20_000 + seed)
    module, expected = graph.module, run_compiled(graph.module, graph.inputs, graph.weights)
    for level in Level:
        lower(module, level, after_each_pass(lambda _, lowered: verify_module(lowered)))
        text = print_module(module, generic=seed % 2 == 1, locations=seed % 4 < 2)
        module = parsed(text)
    actual = run_executable(build(module, graph.weights, Options()).load(), graph.inputs)
    assert_match(actual, expected, tolerance=0)
