"""Random hand-written kernels. With barriers inserted, they act as if threads kept in step."""

import math
import operator
import random

import numpy as np
import pytest

import stepwell
from stepwell import te, tir

BLOCKS, TILES = 2, 3
LEAST_ACCEPTED = 0.6


class InStep:
    """One block in NumPy, where all threads finish a statement before any starts the next."""

    def __init__(self, block, width, height, data, out):
        self.bx, (self.ty, self.tx) = block, np.divmod(np.arange(width * height), width)
        self.data, self.out, self.active = data, out, np.ones(width * height, bool)
        self.tiles = np.zeros((TILES, width * height), np.int32)
        self.own = np.zeros(width * height, np.int32)

    def load(self, buffer, index):
        return buffer[np.where(self.active, index, 0)]

    def store(self, buffer, index, value):
        index, value, active = np.broadcast_arrays(index, value, self.active)
        buffer[index[active]] = value[active]

    def kept(self):
        return self.own

    def keep(self, value):
        self.own = np.where(self.active, value, self.own).astype(np.int32)

    def branch(self, condition, then, otherwise):
        before = self.active
        for holds, arm in ((condition, then), (np.logical_not(condition), otherwise)):
            self.active = before & holds
            arm()
        self.active = before

    def loop(self, count, body):
        for i in range(np.max(count)):
            self.branch(i < count, lambda i=i: body(i), lambda: None)

    def wait(self):
        pass


class Written:
    """The same actions, as statements of a kernel."""

    def __init__(self, width, height, data, out):
        self.builder = builder = tir.ir_builder.create()
        axes = list(map(te.thread_axis, ("blockIdx.x", "threadIdx.y", "threadIdx.x")))
        for axis, size in zip(axes, (BLOCKS, height, width), strict=True):
            builder.scope_attr(axis, "thread_extent", size)
        self.bx, self.ty, self.tx = (axis.var for axis in axes)
        self.data, self.out = builder.buffer_ptr(data), builder.buffer_ptr(out)
        self.tiles = [
            builder.allocate("int32", width * height, f"tile{k}", "shared") for k in range(TILES)
        ]
        self.own = builder.allocate("int32", 1, "own", "local")

    load, store = staticmethod(operator.getitem), staticmethod(operator.setitem)

    def kept(self):
        return self.own[0]

    def keep(self, value):
        self.own[0] = value

    def branch(self, condition, then, otherwise):
        with self.builder.if_scope(condition):
            then()
        with self.builder.else_scope():
            otherwise()

    def loop(self, count, body):
        with self.builder.for_range(0, count) as i:
            body(i)

    def wait(self):
        self.builder.emit(tir.tvm_storage_sync("shared"))


class Program:
    """It acts on either machine. Each statement has a seed, so a loop repeats the same ones."""

    def __init__(self, machine, width, height):
        self.m, self.width, self.height, self.size = machine, width, height, width * height
        self.t = machine.ty * width + machine.tx

    def run(self, rng):
        m, size, t = self.m, self.size, self.t
        m.keep(m.load(m.data, t) + m.bx)
        for k, tile in enumerate(m.tiles):
            m.store(tile, t, m.kept() * (k + 2))
        self.block(rng.random(), m.bx, 3, rng.randint(2, 5))
        for tile in m.tiles:
            m.keep(m.kept() * 3 + m.load(tile, self.own_element(rng, m.bx)))
        m.store(m.out, m.bx * size + t, m.kept())

    def own_element(self, rng, i):
        """Another for each thread. The data are a permutation."""
        m, size, t = self.m, self.size, self.t
        transposed = m.tx * self.height + m.ty
        shifted = [(t + 1) % size, (t + i) % size, size - 1 - t, m.load(m.data, t), transposed]
        return rng.choice([t, t, t, *shifted])

    def any_element(self, rng, i):
        return rng.choice([self.own_element(rng, i)] * 3 + [i % self.size, self.t // 2, self.m.tx])

    def block(self, seed, i, depth, count=None):
        rng = random.Random(seed)
        for _ in range(count or rng.randint(1, 2)):
            simple = [self.read, self.read, self.write, self.write, self.broadcast, self.halve]
            kinds = simple + [self.loop, self.loop, self.branch] * bool(depth)
            if rng.random() < 0.04:
                self.m.wait()
            rng.choice(kinds)(random.Random(rng.random()), i, depth - 1)

    def read(self, rng, i, depth):
        m = self.m
        m.keep(m.kept() * 3 + m.load(m.tiles[rng.randrange(TILES)], self.any_element(rng, i)))

    def write(self, rng, i, depth):
        m, at = self.m, self.own_element(rng, i)
        into, source = (m.tiles[k] for k in rng.sample(range(TILES), 2))
        terms = [m.load(source, self.any_element(rng, i)), m.load(into, at)]
        m.store(into, at, sum(rng.sample(terms, rng.randint(0, 2)), m.kept()))

    def broadcast(self, rng, i, depth):
        """Several threads would make this store, and its value may be used again."""
        m, (first, second, third) = self.m, rng.sample(range(TILES), 3)
        at = rng.choice([i % self.size, m.tx, m.ty])
        value = m.load(m.tiles[second], at) + 1
        m.store(m.tiles[first], at, value)
        if rng.random() < 0.5:
            m.store(m.tiles[third], self.t, value)

    def halve(self, rng, i, depth):
        m, t, half = self.m, self.t, rng.randint(1, self.size // 2)
        tile = m.tiles[rng.randrange(TILES)]
        m.branch(
            t < half,
            lambda: m.store(tile, t, m.load(tile, t) + m.load(tile, t + half)),
            lambda: None,
        )

    def loop(self, rng, i, depth):
        m, seed = self.m, rng.random()
        count = rng.choice([1, 2, 3, 3, 3, m.bx * 2, m.load(m.data, 0) % 3, i + 1, m.tx % 3])
        m.loop(count, lambda j: self.block(seed, j, depth))

    def branch(self, rng, i, depth):
        m, seeds = self.m, (rng.random(), rng.random())
        alike = [i < 1, i % 2 > 0, m.bx > 0, m.load(m.data, i % self.size) % 2 > 0]
        unlike = [m.tx < 1, self.t + i < self.size // 2, m.kept() % 2 > 0]
        arms = [lambda seed=seed: self.block(seed, i, depth) for seed in seeds]
        m.branch(rng.choice(alike * 3 + unlike), arms[0], rng.choice([arms[1], lambda: None]))


def is_accepted(seed):
    rng = random.Random(seed)
    shape = rng.choice([2, 3, 4, 8, 33]), rng.choice([1, 1, 2, 3])
    data = np.random.default_rng(seed).permutation(size := math.prod(shape)).astype(np.int32)
    expected = np.zeros(BLOCKS * size, np.int32)
    for block in range(BLOCKS):
        Program(InStep(block, *shape, data, expected), *shape).run(random.Random(~seed))

    def body(ins, outs):
        Program(written := Written(*shape, ins[0], outs[0]), *shape).run(random.Random(~seed))
        return written.builder.get()

    a = te.placeholder(data.shape, "int32", "data")
    b = te.extern(expected.shape, [a], body, dtype="int32", name="out")
    try:
        function = stepwell.build(te.create_schedule(b.op), [a, b], "nvptx")
    except stepwell.ScheduleError as error:
        assert "only some threads of the block would reach" in str(error)
        return False
    arrays = [stepwell.nd.array(array, stepwell.device("emulate")) for array in (data, ~expected)]
    function(*arrays)
    np.testing.assert_array_equal(arrays[1].numpy(), expected, f"seed {seed}")
    return True


@pytest.mark.parametrize(
    "seeds",
    [
        range(36, 44),
        *(pytest.param(range(k, k + 100), marks=pytest.mark.sweep) for k in range(0, 2000, 100)),
    ],
    ids=str,
)
def test_a_kernel_is_right_or_refused(seeds):
    assert sum(map(is_accepted, seeds)) >= LEAST_ACCEPTED * len(seeds)
