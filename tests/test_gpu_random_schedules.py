"""Random GPU schedules, emulated: each gives NumPy's answer with no race, or is refused."""

import math
import random

import numpy as np
import pytest

import stepwell
from stepwell import te
from tests.test_schedules import SUM_AND_MAX, Computation, place_stages

LEAST_ACCEPTED = 0.6


def integers(rng, *shape):
    return np.random.default_rng(rng.getrandbits(32)).integers(-9, 10, shape, np.int32)


def inputs_like(*arrays):
    return {te.placeholder(a.shape, "int32", f"in{k}"): a for k, a in enumerate(arrays)}


def product(rng):
    m, n, depth = (rng.choice([rng.randint(1, 20), 8, 16]) for _ in range(3))
    a, b = inputs = inputs_like(x := integers(rng, m, depth), y := integers(rng, depth, n))
    k = te.reduce_axis((0, depth), "k")
    return inputs, {te.compute((m, n), lambda i, j: te.sum(a[i, k] * b[k, j], k), "c"): x @ y}


def convolution(rng):
    channels, width, filters, stride = (rng.randint(1, most) for most in (6, 20, 8, 2))
    x, y = integers(rng, channels, width), integers(rng, filters, channels, 3)
    a, b = inputs = inputs_like(x, y)
    padded = te.compute(
        (channels, width + 2),
        lambda c, i: te.if_then_else(te.all(i >= 1, i <= width), a[c, i - 1], 0),
        "padded",
    )
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(0, 0), (1, 1)]), 3, 1)
    expected = np.einsum("cit,fct->fi", windows[:, ::stride], y)
    c, t = te.reduce_axis((0, channels), "c"), te.reduce_axis((0, 3), "t")
    sums = te.compute(
        expected.shape, lambda f, i: te.sum(padded[c, i * stride + t] * b[f, c, t], [c, t]), "sums"
    )
    relu = te.compute(sums.shape, lambda f, i: te.max(sums[f, i], 0), "relu")
    return inputs, {relu: np.maximum(expected, 0)}


def normalisation(rng):
    """Each row's statistics are needed by all of its elements, as in a softmax."""
    x = integers(rng, rng.randint(1, 7), rng.randint(1, 90))
    a = te.placeholder(shape := [rng.choice([size, size, te.var()]) for size in x.shape], "int32")
    k = te.reduce_axis((0, shape[1]), "k")
    total, most = te.compute(shape[:1], lambda i: SUM_AND_MAX((a[i, k], a[i, k]), k), "row")
    out = te.compute(shape, lambda i, j: a[i, j] * most[i] - total[i], "out")
    return {a: x}, {out: x * x.max(1, keepdims=True) - x.sum(1, np.int32, keepdims=True)}


def statistics(rng):
    (a,) = inputs = inputs_like(x := integers(rng, *(rng.randint(1, n) for n in (9, 5, 70))))
    j, k = (te.reduce_axis((0, size)) for size in x.shape[1:])
    both = te.compute(x.shape[:1], lambda i: SUM_AND_MAX((a[i, j, k], a[i, j, k]), [j, k]), "both")
    return inputs, dict(zip(both, (x.sum((1, 2), np.int32), x.max((1, 2))), strict=True))


def stencils(rng):
    made = Computation(rng)
    return {made.input: made.data}, {made.output: made.arrays[made.output]}


COMPUTATIONS = (product, convolution, normalisation, statistics, stencils)


def add_stages(rng, s, rate):
    for stage in s.stages:
        tensor = reader = stage.origin_op.output(0)
        if stage.op.reduce_axis and rng.random() < 0.2:
            parts = stage.split(stage.op.reduce_axis[-1], factor=rng.choice([2, 3, 4, 8, 32]))
            made = s.rfactor(tensor, rng.choice(parts), rng.randint(0, tensor.ndim))
            reader = made[0] if isinstance(made, list | tuple) else made
        elif rng.random() < rate:
            reader = s.cache_write(tensor, "local")
        for source in dict.fromkeys(s[reader].op.input_tensors):
            if rng.random() < rate:
                shared = s.cache_read(source, "shared", [reader])
                if rng.random() < 0.4:
                    s.cache_read(shared, "local", [reader])


class Scheduler:
    """It remembers the bindings around each stage."""

    def __init__(self, rng):
        self.rng, self.tags, self.blocks = rng, {}, {}

    def arrange(self, stage, sites):
        return self.attach(stage, sites) if sites else self.launch(stage)

    def bind(self, stage, loop, tag):
        stage.bind(loop, te.thread_axis(tag))
        self.tags[stage, loop] = tag

    def spatial(self, stage):
        axes = list(stage.op.axis)
        return [stage.fuse(*axes)] if len(axes) > 3 or self.rng.random() < 0.3 else axes

    def launch(self, stage):
        rng, levels, sizes = self.rng, ([], [], [], []), {}
        stage.set_scope("global")
        blocks, threads = (rng.sample("xyz", 3) for _ in range(2))
        for loop in self.spatial(stage):
            loop, inner = stage.split(loop, factor=rng.choice([1, 1, 2, 3, 4]))
            levels[3].append(inner)
            if rng.random() < 0.8:
                tag, count = f"threadIdx.{threads.pop()}", rng.choice([1, 2, 3, 4, 4, 5, 8])
                loop, thread = stage.split(loop, factor=count)
                levels[2].append((thread, tag))
                sizes[tag] = count
            if rng.random() < 0.3:
                loop, virtual = stage.split(loop, factor=rng.randint(1, 3))
                levels[1].append((virtual, "vthread"))
            levels[0].append((loop, f"blockIdx.{blocks.pop()}"))
        bound = [*levels[0], *levels[1], *levels[2]]
        if rng.random() < 0.15:
            rng.shuffle(bound)
        for loop, tag in bound:
            self.bind(stage, loop, tag)
        self.blocks[stage] = sizes
        free = {f"threadIdx.{axis}": None for axis in threads}
        return self.finish(stage, [loop for loop, _ in bound], levels[3], free, sizes)

    def attach(self, stage, sites):
        rng, sizes = self.rng, self.blocks[sites[0][0]]
        stage.compute_at(*sites[-1])
        around = {self.tags.get(site) for site in sites}
        inside_threads = bool(around & sizes.keys())
        named = stage.op.name.rpartition(".")[2]
        private = rng.random() < {"shared": 0.05, "local": 0.9}.get(named, 0.5) and inside_threads
        stage.set_scope("local" if private else "shared")
        loops, outer, free = self.spatial(stage), [], dict(sizes)
        for tag in () if private else rng.sample(sorted(sizes), len(sizes)):
            if rng.random() < (0.5 if stage.op.reduce_axis else 0.85):
                position = rng.randrange(len(loops))
                count = rng.choice([most := free.pop(tag), most, rng.randint(1, most)])
                if rng.random() < 0.5:
                    loops[position], thread = stage.split(loops[position], factor=count)
                else:
                    thread, loops[position] = stage.split(loops[position], nparts=count)
                self.bind(stage, thread, tag)
                outer.append(thread)
        if not private and rng.random() < 0.4:
            stage.double_buffer()
        if len(stage.op.axis) > 1 and rng.random() < 0.2:
            stage.storage_align(stage.op.axis[-2], rng.choice([2, 4, 8]), rng.randint(0, 1))
        if private and rng.random() < 0.9:  # otherwise its threads mostly want other elements
            free = {tag: size for tag, size in free.items() if tag not in around}
        return self.finish(stage, outer, loops, free, sizes)

    def finish(self, stage, outer, spatial, free, sizes):
        """Returns the loops that another stage may be computed at."""
        rng, reduced, crosses = self.rng, [], False
        for loop in stage.op.reduce_axis:
            if free and rng.random() < 0.5:
                tag, count = free.popitem()
                room = 256 // math.prod(sizes.values())
                count = count or min(rng.choice([2, 3, 4, 6, 8, 16, 32, 40, 64]), max(room, 1))
                reduced += stage.split(loop, factor=count)
                self.bind(stage, reduced[-1], tag)
                sizes[tag], crosses = count, True
            else:
                reduced += stage.split(loop, factor=rng.choice([1, 2, 3, 4, 8]))
        rest = [*reduced, *spatial]
        if crosses:
            rest = [*spatial, *rng.sample(reduced, len(reduced))]
        elif rng.random() < 0.5:
            rng.shuffle(rest)
        stage.reorder(*(loops := [*outer, *rest]))
        if any(loops[-1] is loop for loop in spatial) and rng.random() < 0.4:
            loops[-1], lanes = stage.split(loops[-1], factor=rng.choice([2, 4, 4]))
            (stage.vectorize if rng.random() < 0.7 else stage.unroll)(lanes)
        return loops


def scheduled(seed):
    rng = random.Random(seed)
    computation = COMPUTATIONS[seed % len(COMPUTATIONS)]
    inputs, outputs = computation(rng)
    s = te.create_schedule([tensor.op for tensor in outputs])
    add_stages(rng, s, 0.15 if computation is stencils else 0.6)
    place_stages(rng, s, Scheduler(rng).arrange, inlined=0.1, attached=0.92)
    return s, inputs, outputs


def is_accepted(seed):
    try:
        s, inputs, outputs = scheduled(seed)
        with stepwell.transform.PassContext(opt_level=0 if seed % 7 == 3 else 3):
            target = "rocm" if seed % 4 == 1 else "nvptx"  # its warps have 64 threads
            function = stepwell.build(s, [*inputs, *outputs], target)
    except stepwell.ScheduleError:
        return False
    device = stepwell.device("emulate")
    results = [stepwell.nd.array(~expected, device) for expected in outputs.values()]
    function(*(stepwell.nd.array(array, device) for array in inputs.values()), *results)
    for result, expected in zip(results, outputs.values(), strict=True):
        np.testing.assert_array_equal(result.numpy(), expected, f"seed {seed}")
    return True


@pytest.mark.parametrize(
    "seeds",
    [
        range(10),
        *(pytest.param(range(k, k + 50), marks=pytest.mark.sweep) for k in range(10, 1010, 50)),
    ],
    ids=str,
)
def test_a_schedule_is_right_or_refused(seeds):
    assert sum(map(is_accepted, seeds)) >= LEAST_ACCEPTED * len(seeds)
