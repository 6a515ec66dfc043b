"""Random legal schedules over random computations, with bounds checks, against no schedule."""

import itertools
import random

import numpy as np
import pytest

import stepwell
from stepwell import te

# Integers, so that any order of reducing is exact.
SUM_AND_MAX = te.comm_reducer(
    lambda a, b: (a[0] + b[0], te.max(a[1], b[1])), lambda _, kind: (0, te.min_value(kind))
)


class Computation:
    """A few stages, each defined twice: as a tensor expression, and in NumPy."""

    def __init__(self, rng):
        self.rng = rng
        shape = [rng.randint(1, 11) for _ in range(rng.choice([1, 2, 2, 3]))]
        self.data = np.random.default_rng(rng.getrandbits(32)).integers(-50, 50, shape, np.int32)
        self.size = te.var("n") if rng.random() < 0.25 else shape[0]
        self.input = te.placeholder((self.size, *shape[1:]), "int32", "x")
        self.arrays = {self.input: self.data}
        for number in range(rng.randint(2, 4)):
            self.add_stage(f"s{number}")
        self.output = list(self.arrays)[-1]

    def random_read(self, tensor, rank, reduced):
        """A function of the axes that reads `tensor`, from TE's operators or from NumPy's."""
        rng, recipes = self.rng, []
        for axis in range(tensor.ndim):
            source = axis if axis < rank and rng.random() < 0.8 else rng.randrange(rank)
            tap = rank + rng.randrange(reduced) if reduced and rng.random() < 0.7 else None
            scale, divisor = rng.choice([(1, 1)] * 4 + [(2, 1), (-1, 1), (1, 2), (2, 3)])
            edge = rng.choice(["pad", "pad", "clamp", "wrap"])
            recipes.append(
                (source, tap, scale, divisor, rng.randint(-2, 2) + 6 * (scale < 0), edge)
            )

        def read(axes, sizes, clamp, choose):
            point, inside = [], []
            for (source, tap, scale, divisor, shift, edge), size in zip(
                recipes, sizes, strict=True
            ):
                index = (
                    axes[source] * scale + (0 if tap is None else axes[tap]) + shift
                ) // divisor
                inside += [index >= 0, index < size] * (edge == "pad")
                point.append(
                    {"pad": index, "wrap": index % size, "clamp": clamp(index, size)}[edge]
                )
            return choose(inside, tuple(point))

        def in_te(axes):
            def choose(inside, point):
                return te.if_then_else(te.all(True, *inside), tensor[point], 7)

            return read(axes, tensor.shape, lambda i, size: te.max(te.min(i, size - 1), 0), choose)

        def in_numpy(axes):
            array = self.arrays[tensor]

            def choose(inside, point):
                safe = tuple(i % size for i, size in zip(point, array.shape, strict=True))
                return np.where(np.all([np.ones(axes[0].shape, bool), *inside], 0), array[safe], 7)

            return read(axes, array.shape, lambda i, size: np.clip(i, 0, size - 1), choose)

        return in_te, in_numpy

    def add_stage(self, name):
        rng, tensors = self.rng, list(self.arrays)
        shape = [rng.randint(1, 11) for _ in range(rng.choice([1, 2, 2, 3]))]
        symbolic = rng.random() < 0.6
        shape[0] = len(self.data) if symbolic else shape[0]
        extents = [rng.randint(1, 6) for _ in range(rng.choice([0, 0, 1, 2]))]
        reads = [
            self.random_read(t, len(shape), len(extents))
            for t in (tensors[-1], rng.choice(tensors))
        ]
        over = [te.reduce_axis((0, extent), f"k{k}") for k, extent in enumerate(extents)]
        paired = bool(over) and rng.random() < 0.3

        def element(*axes):
            a, b = (read[0]([*axes, *over]) for read in reads)
            term = a * 3 - b + axes[0]
            return (
                SUM_AND_MAX((term, b), axis=over)
                if paired
                else te.sum(term, axis=over)
                if over
                else term
            )

        made = te.compute((self.size if symbolic else shape[0], *shape[1:]), element, name)
        grid, reduced = (
            np.indices(shape + extents, np.int32),
            tuple(range(len(shape), len(shape + extents))),
        )
        a, b = (read[1](grid) for read in reads)
        total = (a * 3 - b + grid[0]).sum(reduced, np.int32)
        self.arrays |= {made[1]: b.max(reduced), made[0]: total} if paired else {made: total}


def add_stages(rng, s):
    for stage in s.stages:
        tensor, chance = stage.origin_op.output(0), rng.random()
        if chance < 0.15:
            s.cache_write(tensor, "local")
        elif chance < 0.3:
            s.cache_read(rng.choice(stage.op.input_tensors), "local", [tensor])
        elif chance < 0.55 and stage.op.reduce_axis:
            loop = (
                stage.fuse(*stage.op.reduce_axis) if rng.random() < 0.3 else stage.op.reduce_axis[0]
            )
            parts = stage.split(loop, factor=rng.randint(1, 4))
            s.rfactor(tensor, rng.choice(parts), rng.randint(0, tensor.ndim))


def shape_loops(rng, stage):
    """Returns the loops that another stage may be computed at."""
    reduced, short = set(stage.op.reduce_axis), set()
    for _ in range(rng.randint(0, 5)):
        loops, action = stage.leaf_iter_vars, rng.random()
        position = rng.randrange(len(loops))
        old, new = loops[position : position + 2], []
        if action < 0.5:
            by_factor = rng.random() < 0.7
            new = stage.split(old[0], **{"factor" if by_factor else "nparts": rng.randint(1, 5)})
            short.add(new[by_factor])
        elif action < 0.75:
            stage.reorder(*rng.sample(loops, len(loops)))
        elif len(old) == 2 and (old[0] in reduced) == (old[1] in reduced):
            new = [stage.fuse(*old)]
        reduced.update(new if old[0] in reduced else ())
    loops, unrolled = stage.leaf_iter_vars, 0
    for position, loop in enumerate(loops):
        if loop in short and loop not in reduced and rng.random() < 0.4:
            stage.vectorize(loop)
            return loops[:position]
        if loop in short and not unrolled and position > len(loops) - 3 and rng.random() < 0.3:
            stage.unroll(loop)
            unrolled += 1
        elif loop not in reduced and rng.random() < 0.2:
            stage.parallel(loop)
    return loops


def place_stages(rng, s, arrange, inlined, attached):
    """From consumers to producers, with those chances. `arrange(stage, sites)` gives its loops."""
    around = {}  # the loops around each stage's reads, outermost first
    for stage in reversed(s.stages):
        readers = [
            r for r in around if any(read.tensor.owner is stage._stage for read in r._stage.reads)
        ]
        shared = itertools.takewhile(
            lambda sites: len(set(sites)) == 1, zip(*map(around.get, readers), strict=False)
        )
        sites = [alike[0] for alike in shared]
        if readers and not stage.op.reduce_axis and rng.random() < inlined:
            stage.compute_inline()
            around[stage] = sites
            continue
        sites = sites[: rng.randint(1, len(sites))] if sites and rng.random() < attached else []
        around[stage] = sites + [(stage, loop) for loop in arrange(stage, sites)]


def schedule_randomly(rng, s):
    def arrange(stage, sites):
        if sites:
            stage.compute_at(*sites[-1])
        return shape_loops(rng, stage)

    add_stages(rng, s)
    place_stages(rng, s, arrange, inlined=0.25, attached=0.8)


@pytest.mark.parametrize(
    "seed", [*range(30), *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(30, 2000))]
)
def test_a_schedule_keeps_the_answer(seed):
    rng = random.Random(seed)
    computation = Computation(rng)
    plain, scheduled = (te.create_schedule(computation.output.op) for _ in range(2))
    schedule_randomly(rng, scheduled)
    expected = computation.arrays[computation.output]
    for schedule in (plain, scheduled):
        with stepwell.transform.PassContext(
            opt_level=3, config={"tir.instrument_bound_checkers": True}
        ):
            function = stepwell.build(schedule, [computation.input, computation.output])
        function(computation.data, actual := np.full_like(expected, -1))
        np.testing.assert_array_equal(actual, expected, function.get_source("te"))
