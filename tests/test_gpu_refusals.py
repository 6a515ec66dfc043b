"""What a schedule for a GPU may not do, and what its writer is told."""

import re

import pytest

import stepwell
from stepwell import te, tir


def bind(stage, *loops, to):
    for loop, tag in zip(loops, to.split(), strict=True):
        stage.bind(loop, te.thread_axis(tag))


class Rows:
    """C adds up the rows of B, which doubles A."""

    def __init__(self, shape=(64, 48)):
        self.a, self.k = te.placeholder(shape, name="A"), te.reduce_axis((0, shape[1]), "k")
        self.b = te.compute(shape, lambda i, j: self.a[i, j] * 2, "B")
        self.c = te.compute(shape[:1], lambda i: te.sum(self.b[i, self.k], self.k), "C")
        self.s = te.create_schedule(self.c.op)
        self.doubles, self.sums = self.s[self.b], self.s[self.c]
        self.block, self.thread = self.sums.split(self.c.op.axis[0], factor=8)

    def launch(self, site=None, scope=None):
        bind(self.sums, self.block, self.thread, to="blockIdx.x threadIdx.x")
        if site is not None:
            self.doubles.compute_at(self.sums, site)
        if scope is not None:
            self.doubles.set_scope(scope)

    def refused(self, message, target="nvptx"):
        """The error must also name a line of this file."""
        with pytest.raises(
            stepwell.IRError, match=rf"test_gpu_refusals.py:\d+: .*{re.escape(message)}"
        ):
            stepwell.build(self.s, [self.a, self.c], target)


def test_a_stage_that_is_not_bound():
    (rows := Rows()).launch()
    rows.refused("%B is computed on the host, which cannot reach a GPU's memory; bind a loop")


def test_a_parallel_loop():
    (rows := Rows()).doubles.compute_inline()
    rows.sums.parallel(rows.block)
    rows.refused("a GPU has no parallel loop; bind it to blockIdx")


@pytest.mark.parametrize("reduced", [False, True])
def test_a_bound_loop_on_a_cpu(reduced):
    (rows := Rows()).doubles.compute_inline()
    bind(rows.sums, rows.k if reduced else rows.thread, to="threadIdx.x")
    rows.refused('a CPU has no thread axis "threadIdx.x"; build for a GPU', "llvm")


def test_shared_memory_on_a_cpu():
    (rows := Rows()).launch(rows.block)
    rows.refused("build for a GPU", "llvm")


@pytest.mark.parametrize(
    ("scope", "message"),
    [
        ("global", 'which is bound to blockIdx.x, so its scope must be "shared" or "local"'),
        ("warp", '%B must be "shared" or "local", not "warp"'),
    ],
)
def test_a_scope_that_a_block_lacks(scope, message):
    (rows := Rows()).launch(rows.thread, scope)
    rows.refused(message)


def test_shared_memory_outside_a_block():
    (rows := Rows()).launch(scope="shared")
    bind(rows.doubles, *rows.b.op.axis, to="blockIdx.x threadIdx.x")
    rows.refused("%B is shared memory, which lasts only as long as a block; compute it at a loop")


def test_too_much_shared_memory():
    (rows := Rows((64, 2048))).launch(rows.thread, "shared")
    rows.refused("65,536 of them for %B, and sm_80 allows 49,152; use smaller tiles")


def test_a_temporary_of_symbolic_size():
    (rows := Rows((64, te.var("m")))).launch(rows.thread, "shared")
    rows.refused("%B is shared memory, so its size cannot depend on m")
    (rows := Rows((te.var("n"), 48))).launch()
    bind(rows.doubles, *rows.b.op.axis, to="blockIdx.x threadIdx.x")
    rows.refused("the size of %B cannot depend on n; inline it, compute it at a loop, or pass it")


@pytest.mark.parametrize(
    ("scope", "tags", "message"),
    [
        ("shared", "threadIdx.y threadIdx.y", "since %i already is"),
        ("shared", "blockIdx.y threadIdx.y", "is computed inside %i.outer, by one block"),
        ("shared", "threadIdx.y threadIdx.x", "gives that axis 8 threads; split it"),
        ("local", "threadIdx.y threadIdx.z", 'only a part of the stage; make it "shared"'),
    ],
)
def test_a_wrong_binding_of_an_inner_stage(scope, tags, message):
    (rows := Rows()).launch(rows.thread, scope)
    bind(rows.doubles, *rows.b.op.axis, to=tags)
    rows.refused(message)


@pytest.mark.parametrize(
    ("length", "message"),
    [
        (te.var("m"), "it runs m times; split it, and bind the inner loop"),
        (2000, "2,000 iterations are bound to threadIdx.y, which can take 1,024"),
        (200, "a block of 8 x 200 x 1 has 1,600 threads, and a GPU allows 1,024"),
    ],
)
def test_too_many_threads(length, message):
    (rows := Rows((64, length))).launch()
    rows.doubles.compute_inline()
    bind(rows.sums, rows.k, to="threadIdx.y")
    rows.refused(message)


def test_a_spatial_loop_inside_a_reduction_across_threads():
    (rows := Rows()).doubles.compute_inline()
    rows.sums.reorder(rows.k, rows.thread)
    bind(rows.sums, rows.block, rows.k, to="blockIdx.x threadIdx.x")
    rows.refused("spatial %i.inner is inside the reduction; reorder it outside")


def test_an_axis_that_was_declared_with_another_length():
    (rows := Rows()).doubles.compute_inline()
    rows.sums.bind(rows.thread, te.thread_axis((0, 16), "threadIdx.x"))
    rows.refused("runs 8 times, but its threadIdx.x was declared with 16")


def test_what_is_refused_at_the_call():
    rows, x = Rows(), te.thread_axis("threadIdx.x")
    with pytest.raises(stepwell.ScheduleError, match="bind it to threadIdx, or use rfactor"):
        bind(rows.sums, rows.k, to="blockIdx.x")
    with pytest.raises(stepwell.ScheduleError, match="must start at 0, not 1"):
        rows.sums.bind(rows.thread, te.thread_axis((1, 9), "threadIdx.x"))
    with pytest.raises(stepwell.ScheduleError, match="is not one of the axes"):
        rows.sums.storage_align(rows.thread, 4, 1)
    rows.sums.bind(rows.k, x)
    with pytest.raises(stepwell.ScheduleError, match="must hold for thread 0"):
        rows.sums.set_store_predicate(x.var.equal(1))


def test_a_wrong_kernel_of_statements():
    builder, x = tir.ir_builder.create(), te.thread_axis((0, 8), "threadIdx.x")

    def memory_around_two_kernels():
        builder.allocate("float32", 8, "tile", scope="shared")
        with builder.new_scope():
            builder.scope_attr(x, "thread_extent", 8)

    for mistake, message in [
        (lambda: builder.scope_attr(x, "pragma_unroll", 8), "use 'thread_extent'"),
        (lambda: builder.scope_attr(te.var(), "thread_extent", 8), "needs a te.thread_axis"),
        (lambda: builder.scope_attr(x, "thread_extent", 4), "declared with 8 threads, not 4"),
        (lambda: tir.tvm_storage_sync("global"), "only a block's threads can wait"),
        (lambda: tir.call_intrin("float32", "tir.exp", 1), "use the function of that name"),
        (memory_around_two_kernels, "shared buffer tile is outside the kernel"),
    ]:
        with pytest.raises(stepwell.IRError, match=message):
            mistake()
