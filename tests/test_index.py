"""The index algebra, checked against plain integers at every point of small domains."""

import itertools
import operator
import random

import pytest
from xdsl.parser import Parser

from stepwell.dialects.index_syntax import IndexParser
from stepwell.dialects.text import default_context
from stepwell.support.index import (
    Facts,
    Span,
    ceildiv,
    format_condition,
    format_index,
    maximum,
    minimum,
    ravel,
    span_of,
    substitute,
    union,
    unravel,
    variable,
)
from stepwell.support.index.cases import proves_by_cases, simplify_by_cases

SEEDS = [*range(8), *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(8, 200))]
EXTENT = "n"
"""A size symbol. The keys 0, 1 and 2 are ordinary variables, which may be negative."""


def random_tree(rng, depth):
    """A function of the variables' values, which may be integers or expressions."""
    if depth == 0 or rng.random() < 0.1:
        key, number = rng.choice([0, 1, 2, 0, 1, 2, EXTENT]), rng.randint(-9, 9)
        return (lambda v: v[key]) if rng.random() < 0.85 else (lambda v: number)
    a, b = random_tree(rng, depth - 1), random_tree(rng, depth - 1)
    k, j = rng.choice([2, 3, 4, 6, 8, 12]), rng.choice([1, 2, 3, 4])

    def extreme(function, fallback):
        return lambda v: function(a(v), b(v)) if not isinstance(v[0], int) else fallback(a(v), b(v))

    return rng.choice(
        [
            lambda v: a(v) + b(v),
            lambda v: a(v) - b(v),
            lambda v: a(v) * k + b(v),
            lambda v: a(v) * k + b(v) % k,
            lambda v: a(v) * -j,
            lambda v: a(v) * v[EXTENT] + b(v),
            lambda v: a(v) * v[2],
            lambda v: a(v) // k,
            lambda v: a(v) % k,
            lambda v: a(v) // v[EXTENT],
            lambda v: a(v) % v[EXTENT],
            lambda v: a(v) // k * k * j + a(v) % k * j + b(v),
            lambda v: a(v) // k % j * k + a(v) % k,
            extreme(minimum, min),
            extreme(maximum, max),
        ]
    )


def test_cases_decide_what_ranges_cannot():
    n, m = variable("N"), variable("M")
    assert proves_by_cases(Facts(), minimum(n + m, 9) - minimum(n, 9))
    assert not proves_by_cases(Facts(), minimum(n, 9) - n)
    assert simplify_by_cases(Facts(), maximum(n - minimum(n, 5), 0)) == n - minimum(n, 5)


def test_digits_rejoin_under_symbolic_sizes():
    x, (n, m) = variable(0), map(variable, "NM")
    for shape in itertools.product([n, n + m, 12, ceildiv(m, 8)], repeat=3):
        assert Facts().simplify(ravel(unravel(x, [n, *shape]), [n, *shape])) == x, shape


def cases(seed, count=120):
    rng = random.Random(seed)
    symbols = {key: variable(key) for key in (0, 1, 2, EXTENT)}
    for _ in range(count):
        starts = [rng.choice([0, 0, 0, -3, 2]) for _ in range(3)]
        ranges = {key: range(s, s + rng.choice([1, 2, 3, 4, 6])) for key, s in enumerate(starts)}
        ranges[EXTENT] = range(1, 4)
        points = [dict(zip(ranges, p, strict=True)) for p in itertools.product(*ranges.values())]
        tree = random_tree(rng, rng.randint(1, 3))
        yield rng, tree, tree(symbols), ranges, points


@pytest.mark.parametrize("seed", SEEDS)
def test_simplifying_keeps_values_and_bounds_hold(seed):
    for rng, tree, index, ranges, points in cases(seed):
        facts = Facts()
        for key, values in ranges.items():
            facts = facts.with_range(key, values.start, values.stop)
        for _ in range(rng.randint(0, 2)):
            total = variable(0) * rng.choice([-4, -2, 1, 4]) + variable(1) * rng.choice([-1, 1, 2])
            bound = minimum(variable(EXTENT), 2) - 1 - variable(1)
            condition = rng.choice([total + rng.randint(-4, 8), index - rng.randint(0, 4), bound])
            facts = facts.assuming(condition)
            points = [point for point in points if substitute(condition, point) >= 0]
        simple, (low, high) = facts.simplify(index), facts.bounds(index)
        by_cases, proved = simplify_by_cases(facts, index), proves_by_cases(facts, index)
        for point in points:
            value = tree(point)
            assert substitute(index, point) == value, (index, point)
            assert substitute(simple, point) == value, (index, simple, point)
            assert low <= value <= high, (index, point)
            assert substitute(by_cases, point) == value, (index, by_cases, point)
            assert value >= 0 or not proved, (index, point)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_span_covers_every_value(seed):
    bounded = 0
    for _, tree, index, ranges, points in cases(seed):
        running = {key: Span(ranges[key].start, len(ranges[key])) for key in (1, 2)}
        if (span := span_of(index, running)) is not None:
            bounded += 1
            for point in points:
                outer = {key: point[key] for key in (0, EXTENT)}
                start, extent = (substitute(part, outer) for part in span)
                assert start <= tree(point) < start + extent, (index, span, point)
    assert bounded > 60


@pytest.mark.parametrize("seed", SEEDS[:8])
def test_text_parses_back_to_the_same_expression(seed):
    names = {0: variable("a"), 1: variable("b"), 2: variable("c")}
    for _, _, index, _, _ in cases(seed):
        index = substitute(index, names)
        assert IndexParser(Parser(default_context(), format_index(index))).index() == index
        assert IndexParser(Parser(default_context(), format_condition(index))).condition() == index


i, j, n = variable(0), variable(1), variable(EXTENT)


@pytest.mark.parametrize(
    ("index", "simple"),
    [
        ((i * 16 + j) // 16, i),
        ((i * 16 + j) % 16, j),
        ((i * 16 + j) // 64, i // 4),
        ((i * 16 + j) % 64, i % 4 * 16 + j),
        (i // 7 * 7 + i % 7, i),
        (ravel(unravel(i, [3, 5, 7]), [3, 5, 7]), i),
        (minimum(j, 20) + maximum(j, -1), j * 2),
        ((i * n + j) // n, i),
        ((i * n + j) % n, j),
    ],
)
def test_simplifications_that_speed_depends_on(index, simple):
    facts = Facts().with_range(1, 0, 16).assuming(n - 1 - j)
    assert facts.simplify(index) == simple


def test_spans_are_tight():
    running = {1: Span(0, 4)}
    assert span_of(i * 8 + j * 2 - 1, running) == Span(i * 8 - 1, 7)
    assert span_of((i * 4 + j) // 8, running) == Span(i // 2, 1)
    assert span_of((i * 3 + j) // 8, running) == Span(i * 3 // 8, 2)
    assert union(Span(i + 2, 4), Span(i - 1, 2)) == Span(i - 1, 7)
    assert union(Span(i, 4), Span(i * 2, 4)) is None


@pytest.mark.parametrize("divide", [operator.floordiv, operator.mod])
def test_a_divisor_must_be_positive(divide):
    with pytest.raises(ValueError, match="positive"):
        divide(i, 0)
