"""No part of the compiler recurses along a graph, or takes quadratic time in its length."""

import inspect
import itertools
import sys
import time

import pytest
from onnx import helper

from tests.harness import assert_match, imported, ints, make_model, normal, run_compiled
from tests.harness import run_onnxruntime as oracle

X = normal(1, 4, 4, 4)
CONSTANTS = {
    "bias": normal(4) / 100,
    "matrix": normal(4, 4) / 4,
    "kernel": normal(4, 4, 1, 1) / 4,
    "start": normal(1, 4, 4, 4, seed=1),
    "flat": ints(1, 64),
    "one": ints(1),
    "two": ints(2),
    "six": ints(6),
    "cube": ints(1, 4, 4, 4),
}

# An operator, its operands and its attributes. "." is the last result, and ".." the one before.
CHAINS = {
    "elementwise": [("Add", ". bias"), ("Neg", "."), ("Abs", ".")],
    "identities": [("Identity", ".")],
    "reshapes": [("Reshape", ". flat"), ("Reshape", ". cube")],
    "transposes": [("Transpose", ".", {"perm": [0, 2, 3, 1]}), ("Neg", ".")],
    "fan-out": [("Max", ". x"), ("Neg", ".")],
    "residual": [("MatMul", ". matrix"), ("Add", ". .."), ("Softmax", ".")],
    "convolutions": [("Conv", ". kernel"), ("Add", ". x"), ("Sigmoid", ".")],
    "channels-last": [
        ("Transpose", ".", {"perm": [0, 3, 1, 2]}),
        ("Conv", ". kernel"),
        ("Transpose", ".", {"perm": [0, 2, 3, 1]}),
        ("Add", ". x"),
        ("Sigmoid", "."),
    ],
    "concatenations": [("Neg", "."), ("Concat", ". ..", {"axis": 1}), ("Slice", ". two six one")],
    "constants": [("Add", ". bias"), ("Neg", ".")],
}


def chain(kind, length):
    steps, nodes = CHAINS[kind], []
    names = ["start" if kind == "constants" else "x"] * 2
    for op_type, operands, *attributes in itertools.chain(*[steps] * -(-length // len(steps))):
        inputs = [{".": names[-1], "..": names[-2]}.get(name, name) for name in operands.split()]
        names.append(f"t{len(nodes)}")
        nodes.append(helper.make_node(op_type, inputs, names[-1:], **dict(*attributes)))
    nodes.append(helper.make_node("Add", [names[-1], "x"], ["y"]))
    return make_model(nodes, {"x": X}, CONSTANTS)


def seconds_to_check(kind, length, opt_level=3):
    model, started = chain(kind, length), time.process_time()
    module, weights = imported(model)
    actual = run_compiled(module, [X], weights, opt_level)
    seconds = time.process_time() - started
    assert_match(actual, oracle(model, {"x": X}), 1e-4)
    return seconds


@pytest.mark.parametrize("kind", ["reshapes", "residual", "channels-last", "constants"])
def test_a_chain_longer_than_the_stack_is_deep(kind):
    seconds_to_check(kind, 5)  # importing a module takes many frames
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(len(inspect.stack(0)) + 120)
    try:
        seconds_to_check(kind, 250)
    finally:
        sys.setrecursionlimit(usual)


@pytest.mark.sweep
@pytest.mark.parametrize("kind", CHAINS)
def test_20_000_nodes_take_about_ten_times_as_long_as_2_000(kind):
    assert seconds_to_check(kind, 20_000) < 25 * max(seconds_to_check(kind, 2_000), 0.2)
