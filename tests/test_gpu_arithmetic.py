"""Every type, operation and conversion at its edge values, in kernels, against NumPy."""

import random

import numpy as np
import pytest

from tests.edge_arithmetic import (
    DTYPES,
    EXACT,
    EXPANDED,
    FROM_LIBRARY,
    Term,
    applied,
    constant,
    differences,
    edges,
    on_all_pairs,
    operand,
    scheduled,
)
from tests.gpu_runners import RUNNERS, Runner, mostly_swept, needs_nvcc
from tests.test_random_graphs import seeds


@pytest.fixture(params=RUNNERS)
def run(request, gpu_target):
    return Runner(*request.param, gpu_target)


def check(run, inputs, terms, lanes=1):
    outputs = run(*scheduled(inputs, terms, lanes), inputs)
    faults = [
        f"{term.text} of {[x[wrong[0]] for x in inputs]} is {actual[wrong[0]]!r}, "
        f"not {term.value[wrong[0]]!r}; {len(wrong)} are wrong"
        for term, actual in zip(terms, outputs, strict=True)
        if len(wrong := differences(term, actual))
    ]
    assert not faults, "\n".join(faults)


@pytest.mark.parametrize(
    "dtype", mostly_swept(DTYPES, "int8", "uint32", "int64", "float16", "float32")
)
def test_each_operation_and_conversion(dtype, run):
    check(run, *on_all_pairs(dtype, EXACT))


@pytest.mark.parametrize("dtype", mostly_swept(DTYPES, "float16"))
def test_each_on_vectors(dtype, run):
    check(run, *on_all_pairs(dtype, EXACT, multiple_of=4), lanes=4)


@pytest.mark.parametrize("dtype", mostly_swept(DTYPES, "bool"))
def test_each_under_a_mask(dtype, run):
    inputs, terms = on_all_pairs(dtype, EXACT)
    check(run, inputs, terms, lanes=next(n for n in (2, 3, 5, 7) if len(inputs[0]) % n))


def test_maths(run):
    check(run, *on_all_pairs("float32", EXPANDED))


@needs_nvcc  # its toolkit has libdevice
@pytest.mark.parametrize("dtype", mostly_swept(["float16", "float32", "float64"]))
def test_maths_from_the_library(dtype, run):
    check(run, *on_all_pairs(dtype, EXPANDED | (FROM_LIBRARY if dtype != "float16" else {})))


@pytest.mark.parametrize("dtype", mostly_swept(DTYPES, "int32"))
def test_constants(dtype, run):
    x = operand(0, values := edges(dtype))
    names = [n for n in ("-", "lt", "//", ">>", "^", "/") if values.dtype.kind in EXACT[n].kinds]
    numbers, terms = [constant(number, len(values)) for number in values], []
    for k, number in enumerate(numbers):
        name = names[k % len(names)]
        terms += [number, applied(name, *((x, number) if k // len(names) % 2 else (number, x)))]
    check(run, [values], terms)


def test_only_a_product_and_its_sum_are_fused(run):
    x = np.float32([1 + 2**-12] * 4)
    a, b = operand(0, x), operand(1, x * x)
    fused = Term("a * a - b", lambda e: e[0] * e[0] + -e[1], np.float32([2**-24] * 4))
    square = applied("*", a, a)
    check(run, [x, x * x], [fused, applied("-", applied("abs", square), b)])


def random_term(chance, leaves, dtype, depth):
    """Nothing in it is left open: no float product, which may fuse, and no extreme of two zeros."""
    kind = np.dtype(dtype).kind
    if depth == 0:
        return leaves[dtype]
    if chance.random() < 0.35:
        source = random_term(chance, leaves, chance.choice(DTYPES), depth - 1)
        compares = kind == "b" and chance.random() < 0.8
        if not compares:
            return applied(f"to {dtype}", source)
        other = random_term(chance, leaves, source.value.dtype.name, chance.randrange(depth))
        return applied(chance.choice(["lt", "le", "eq", "ne"]), source, other)
    while True:
        name, operation = chance.choice(list(EXACT.items()))
        if kind not in operation.kinds or (kind == "f" and name in ("*", "min", "max")):
            continue
        terms = [random_term(chance, leaves, dtype, depth - 1)]
        if operation.arity == 2:
            number = constant(chance.choice(edges(dtype)), len(terms[0].value))
            other = random_term(chance, leaves, dtype, chance.randrange(depth))
            terms.insert(chance.randrange(2), number if chance.random() < 0.3 else other)
        if (term := applied(name, *terms)).value.dtype == dtype:
            return term


def random_expressions(seed):
    chance, numbers = random.Random(seed), np.random.default_rng(seed)
    inputs = [numbers.choice(edges(dtype), 512) for dtype in DTYPES]
    leaves = {x.dtype.name: operand(k, x) for k, x in enumerate(inputs)}
    return inputs, [random_term(chance, leaves, dtype, 4) for dtype in DTYPES * 2]


@pytest.mark.parametrize("seed", seeds(0, 40))
def test_random_expressions(seed, run):
    check(run, *random_expressions(seed), lanes=(1, 2, 1, 4)[seed % 4])
