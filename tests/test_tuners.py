"""The spaces and the tuners, on made-up costs."""

import itertools
import math
import statistics
from collections import Counter
from random import Random

import pytest

from stepwell.targets.knobs import format_knobs
from stepwell.tuning.cost_model import CostModel
from stepwell.tuning.space import ProductSpace, UnionSpace
from stepwell.tuning.tuners import TUNERS, GeneticTuner, ModelTuner, RandomTuner


def splits(length):
    pairs = itertools.product(range(1, length + 1), repeat=2)
    return [(-1, middle, inner) for inner, middle in pairs if length % (middle * inner) == 0]


TILES = ProductSpace(
    {
        "y": splits(240),
        "x": splits(192),
        "k": [1, 2, 4, 8, 16, 32],
        "order": ["a", "b", "c", "d"],
        "unroll": [0, 1],
    }
)
"""Over half a million schedules."""
KERNEL = UnionSpace(
    [
        ProductSpace(
            {
                "tile": [
                    None,
                    *((rows, vectors) for vectors in (2, 1, 3) for rows in range(7, 1, -1)),
                ],
                "bands": [None, 1, 2, 8, 16, 32],
                "unroll": [None, 1],
                "prefetch": [None, "near", "next"],
                "reuse": [None, "pixels"],
            },
            {"tile": (8, 2), "bands": 4, "unroll": 0, "prefetch": "off", "reuse": "weights"},
        ),
        ProductSpace({"algorithm": ["direct"], "bands": [None, 1, 2]}),
    ]
)


def tile_cost(knobs):
    """In the manner of a matrix product: tiles must suit the vectors, registers and cache."""
    (_, band, rows), (_, panel, columns) = knobs["y"], knobs["x"]
    vectors = math.ceil(columns / 8)
    if rows * vectors > 100:
        return math.inf
    cost = vectors * 8 / columns * (1 + (rows + vectors) / (rows * vectors))
    cost *= max(1, rows * vectors / 12) ** 0.7 * (1 if knobs["unroll"] else 1.6)
    cost *= 1 + 0.05 * abs(math.log2(band * rows * panel * columns / 2048))
    fitting = "b" if band > panel else "d"
    return (
        cost
        * (1 + 0.06 * abs(math.log2(knobs["k"] / 4)))
        * (1 + 0.15 * (knobs["order"] != fitting))
    )


def kernel_cost(knobs):
    """The default costs 1, most changes hurt, and three together give 0.81."""
    gains = {("tile", (6, 2)): 0.92, ("bands", 8): 0.95, ("prefetch", "next"): 0.93}
    return math.prod(gains.get(pair, Random(str(pair)).uniform(1, 1.3)) for pair in knobs.items())


def search(tuner, cost, trials, noise=0.03):
    """The true costs of its trials, in order."""
    random, costs = Random(0), []
    while len(costs) < trials and (batch := tuner.ask(min(8, trials - len(costs)))):
        for knobs in batch:
            costs.append(cost(knobs))
            tuner.tell(knobs, costs[-1] * random.lognormvariate(0, noise))
    return costs


@pytest.mark.parametrize("space", [TILES, KERNEL], ids=["product", "union"])
def test_neighbours_and_children_stay_in_the_space(space):
    random, widths = Random(0), set()
    for _ in range(200):
        first, second = space.sample(random), space.sample(random)
        assert (changed := space.mutate(first, random)) in space and changed != first
        assert first in space and space.cross(first, second, random) in space
        widths.add(len(space.features(first)))
    assert len(widths) == 1


def test_a_mutation_prefers_the_sizes_around_a_default_and_reaches_all():
    space, random = ProductSpace({"n": [None, 1, 2, 4, 16, 32, 64]}, {"n": 8}), Random(0)
    counts = Counter(space.mutate({}, random)["n"] for _ in range(500))
    assert len(counts) == 6 and {n for n, _ in counts.most_common(2)} == {4, 16}


@pytest.mark.parametrize("name", TUNERS)
def test_a_tuner_offers_each_schedule_once(name):
    space = ProductSpace({"a": range(6), "b": [None, "x"], "c": [(1, 2), (2, 1)], "d": [5]})
    tuner = TUNERS[name](space)
    assert len(search(tuner, lambda knobs: knobs["a"] or math.inf, 100)) == space.size
    assert tuner.measured.keys() == set(map(format_knobs, space.grid()))


@pytest.mark.parametrize("name", ["xgb", "ga", "random"])
def test_the_seed_fixes_the_search(name):
    first, again, other = (search(TUNERS[name](TILES, seed), tile_cost, 24) for seed in (1, 1, 2))
    assert first == again != other


def test_a_tuner_goes_on_when_everything_fails():
    assert len(search(ModelTuner(TILES), lambda knobs: math.inf, 32)) == 32


def test_a_resumed_random_search_is_still_random():
    search(earlier := RandomTuner(TILES), tile_cost, 400)
    resumed = RandomTuner(TILES)
    for knobs, cost in earlier.measured.values():
        resumed.tell(knobs, cost)
    assert resumed.ask(1) != [TILES.at(0)]


@pytest.mark.parametrize("loss", ["rank", "reg"])
def test_the_model_picks_fast_schedules(loss):
    random, model = Random(0), CostModel(loss)
    seen, unseen = ([TILES.sample(random) for _ in range(count)] for count in (100, 500))
    model.fit(list(map(TILES.features, seen)), list(map(tile_cost, seen)))
    scores, costs = model.scores(list(map(TILES.features, unseen))), list(map(tile_cost, unseen))
    assert statistics.median(costs[k] for k in scores.argsort()[-10:]) < sorted(costs)[50]


@pytest.mark.parametrize(
    ("kind", "trials"),
    [
        (GeneticTuner, 150),
        *(pytest.param(ModelTuner, n, marks=pytest.mark.sweep) for n in (64, 150)),
    ],
)
def test_a_tuner_matches_300_random_trials(kind, trials):
    def matches(seed):
        mark = min(search(RandomTuner(TILES, 100 + seed), tile_cost, 300))
        return min(search(kind(TILES, seed), tile_cost, trials)) <= mark

    assert sum(map(matches, range(5))) >= 3


@pytest.mark.parametrize("kind", [ModelTuner, GeneticTuner])
def test_a_few_noisy_trials_improve_on_a_good_default(kind):
    def best(seed):
        (tuner := kind(KERNEL, seed)).tell({}, 1.0)
        return min(search(tuner, kernel_cost, 32))

    assert statistics.median(map(best, range(5))) < 0.9
