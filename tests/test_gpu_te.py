"""Schedules and kernels for a GPU, written as TVM's tutorials write them."""

import numpy as np
import pytest

import stepwell
from stepwell import te, tir
from tests.harness import normal


@pytest.fixture
def build(gpu_device, gpu_target):
    def built(schedule, tensors):
        """A check of some inputs against the outputs that they should give."""
        function = stepwell.build(schedule, tensors, gpu_target)

        def check(inputs, *expected):
            spoilt = [np.full_like(array, -77) for array in expected]
            arrays = [stepwell.nd.array(array, gpu_device) for array in (*inputs, *spoilt)]
            function(*arrays)
            for found, wanted in zip(arrays[len(inputs) :], expected, strict=True):
                np.testing.assert_allclose(found.numpy(), wanted, rtol=1e-4, atol=1e-4)

        return check

    return built


def bind(stage, **loops):
    """`bx=loop` binds it to blockIdx.x, `ty=loop` to threadIdx.y, and `vx=loop` to a vthread."""
    for (kind, axis), loop in loops.items():
        tag = {"b": f"blockIdx.{axis}", "t": f"threadIdx.{axis}", "v": "vthread"}[kind]
        stage.bind(loop, te.thread_axis(tag))


def spread(stage, loop, threads):
    block, thread = stage.split(loop, factor=threads)
    bind(stage, bx=block, tx=thread)
    return block, thread


@pytest.mark.parametrize("lanes", [1, 4])
def test_vector_add(lanes, build):
    n = te.var("n")
    A, B = te.placeholder((n,), name="A"), te.placeholder((n,), name="B")
    C = te.compute(A.shape, lambda i: A[i] + B[i], name="C")
    s = te.create_schedule(C.op)
    outer, inner = s[C].split(C.op.axis[0], factor=lanes)
    spread(s[C], outer, 64)
    s[C].vectorize(inner)
    check = build(s, [A, B, C])
    for size in (0, 1, 256, 1001):
        a, b = normal(2, size)
        check([a, b], a + b)


def row_sums():
    A = te.placeholder((te.var("n"), m := te.var("m")), name="A")
    k = te.reduce_axis((0, m), "k")
    B = te.compute(A.shape[:1], lambda i: te.sum(A[i, k], axis=k), name="B")
    return A, B, te.create_schedule(B.op)


def test_a_reduction_in_each_thread(build):
    A, B, s = row_sums()
    s[B].split(B.op.reduce_axis[0], factor=16)
    spread(s[B], B.op.axis[0], 32)
    build(s, [A, B])([a := normal(45, 21)], a.sum(1))


@pytest.mark.parametrize(("threads", "rows"), [(16, 32), (32, 2), (96, 3), (7, 5)])
def test_a_reduction_across_threads(threads, rows, build):
    A, B, s = row_sums()
    _, ki = s[B].split(B.op.reduce_axis[0], factor=threads)
    BF = s.rfactor(B, ki)
    xo, xi = s[B].split(s[B].op.axis[0], factor=rows)
    bind(s[B], bx=xo, ty=xi)
    s[B].bind(s[B].op.reduce_axis[0], tx := te.thread_axis("threadIdx.x"))
    s[BF].compute_at(s[B], s[B].op.reduce_axis[0])
    s[B].set_store_predicate(tx.var.equal(0))
    check = build(s, [A, B])
    for shape in [(37, 130), (1, 3), (2, 0)]:
        check([a := normal(*shape)], a.sum(1))


def test_argmax_across_threads(build):
    def combine(x, y):
        first = te.any(x[1] > y[1], te.all(x[1].equal(y[1]), x[0] < y[0]))
        return tir.Select(first, x[0], y[0]), tir.Select(first, x[1], y[1])

    argmax = te.comm_reducer(combine, lambda i, v: (tir.const(-1, i), te.min_value(v)))
    A, k = te.placeholder((5, 150), name="A"), te.reduce_axis((0, 150), "k")
    at, most = te.compute((5,), lambda i: argmax((k.var, A[i, k]), axis=k), name="T")
    s = te.create_schedule(at.op)
    bind(s[at], bx=at.op.axis[0], tx=s[at].split(k, factor=64)[1])
    a = normal(5, 150).round()  # with ties
    build(s, [A, at, most])([a], a.argmax(1).astype(at.dtype), a.max(1))


def test_softmax_in_one_launch(build):
    A = te.placeholder((te.var("n"), 100), name="A")
    j, k = te.reduce_axis((0, 100), "j"), te.reduce_axis((0, 100), "k")
    most = te.compute(A.shape[:1], lambda i: te.max(A[i, j], axis=j), name="most")
    exp = te.compute(A.shape, lambda i, c: te.exp(A[i, c] - most[i]), name="exp")
    total = te.compute(A.shape[:1], lambda i: te.sum(exp[i, k], axis=k), name="total")
    B = te.compute(A.shape, lambda i, c: exp[i, c] / total[i], name="B")
    s = te.create_schedule(B.op)
    s[exp].compute_inline()
    bind(s[B], bx=B.op.axis[0], tx=s[B].split(B.op.axis[1], nparts=64)[0])
    for tensor, axis in ((most, j), (total, k)):
        bind(s[tensor], tx=s[tensor].split(axis, factor=64)[1])
        s[tensor].compute_at(s[B], B.op.axis[0])
    powers = np.exp(a := normal(3, 100))
    build(s, [A, B])([a], powers / powers.sum(1, keepdims=True))


def tile_for_threads(stage, y, x, block, threads, *, bz=None):
    """Blocks, two virtual threads and threads, on each axis. Returns the innermost bound loop."""
    levels = []
    for loop in (y, x):
        outer, loop = stage.split(loop, factor=block)
        virtual, loop = stage.split(loop, nparts=2)
        levels.append((outer, virtual, *stage.split(loop, nparts=threads)))
    (by, vy, ty, yi), (bx, vx, tx, xi) = levels
    stage.reorder(*([] if bz is None else [bz]), by, bx, vy, vx, ty, tx, yi, xi)
    bind(stage, by=by, bx=bx, vy=vy, vx=vx, ty=ty, tx=tx)
    return tx


def fetch_together(stage, y, x, threads):
    ty, yi = stage.split(y, nparts=threads)
    tx, xi = stage.split(x, nparts=threads)
    stage.reorder(ty, tx, *(axis for axis in stage.op.axis if axis is not y and axis is not x), yi)
    bind(stage, ty=ty, tx=tx)
    stage.vectorize(stage.split(xi, factor=4)[1])


@pytest.mark.parametrize(
    ("sizes", "shapes"),
    [((64, 32, 24), [(64, 32, 24)]), (None, [(33, 45, 19), (2, 3, 0)])],
    ids=["fixed", "symbolic"],
)
def test_gemm(sizes, shapes, build):
    m, n, depth = sizes or map(te.var, "mnl")
    A, B = te.placeholder((depth, m), name="A"), te.placeholder((depth, n), name="B")
    k = te.reduce_axis((0, depth), name="k")
    C = te.compute((m, n), lambda i, j: te.sum(A[k, i] * B[k, j], axis=k), name="C")
    s = te.create_schedule(C.op)
    AA, BB = s.cache_read(A, "shared", [C]), s.cache_read(B, "shared", [C])
    AL, BL = s.cache_read(AA, "local", [C]), s.cache_read(BB, "local", [C])
    CC = s.cache_write(C, "local")
    s[CC].compute_at(s[C], tile_for_threads(s[C], *C.op.axis, block=32, threads=4))
    ko, ki = s[CC].split(k, factor=8)
    kt, ki = s[CC].split(ki, factor=1)
    s[CC].reorder(ko, kt, ki, *s[CC].op.axis)
    s[CC].unroll(kt)
    for shared, local in ((AA, AL), (BB, BL)):
        s[shared].compute_at(s[CC], ko)
        s[local].compute_at(s[CC], kt)
        fetch_together(s[shared], *s[shared].op.axis, threads=4)
        s[shared].double_buffer()
    check = build(s, [A, B, C])
    for rows, columns, terms in shapes:
        a, b = normal(terms, rows), normal(terms, columns)
        check([a, b], a.T @ b)


def test_convolution(build):
    size, channels, filters, batch = 3, 16, 32, 32
    A = te.placeholder((size, size, channels, batch), name="A")
    W = te.placeholder((3, 3, channels, filters), name="W")

    def padded(y, x, c, n):
        inside = tir.all(y >= 1, y - 1 < size, x >= 1, x - 1 < size)
        return tir.if_then_else(inside, A[y - 1, x - 1, c, n], tir.const(0.0, "float32"))

    Apad = te.compute((size + 2, size + 2, channels, batch), padded, name="Apad")
    rc, ry, rx = (te.reduce_axis((0, extent)) for extent in (channels, 3, 3))
    B = te.compute(
        (size, size, filters, batch),
        lambda y, x, f, n: te.sum(Apad[y + ry, x + rx, rc, n] * W[ry, rx, rc, f], [ry, rx, rc]),
        name="B",
    )
    s = te.create_schedule(B.op)
    s[Apad].compute_inline()
    AA, WW = s.cache_read(Apad, "shared", [B]), s.cache_read(W, "shared", [B])
    AL, WL = s.cache_read(AA, "local", [B]), s.cache_read(WW, "local", [B])
    BL = s.cache_write(B, "local")
    hi, wi, fi, ni = s[B].op.axis
    bind(s[B], bz=(bz := s[B].fuse(hi, wi)))
    s[BL].compute_at(s[B], tile_for_threads(s[B], fi, ni, block=32, threads=4, bz=bz))
    ry, rx, rc = s[BL].op.reduce_axis
    rco, rci = s[BL].split(rc, factor=8)
    s[BL].reorder(rco, ry, rx, rci, *s[BL].op.axis[2:])
    for shared, local in ((AA, AL), (WW, WL)):
        s[shared].compute_at(s[BL], rx)
        s[local].compute_at(s[BL], rci)
        fetch_together(s[shared], *s[shared].op.axis[2:], threads=4)
    a, w = normal(*A.shape), normal(*W.shape)
    wide = np.pad(a, [(1, 1), (1, 1), (0, 0), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(wide, (3, 3), (0, 1))
    build(s, [A, W, B])([a, w], np.einsum("yxcnij,ijcf->yxfn", windows, w))


def test_a_transpose_through_a_padded_tile(build):
    A = te.placeholder((40, 21), name="A")
    B = te.compute((21, 40), lambda i, j: A[j, i], name="B")
    s = te.create_schedule(B.op)
    AA = s.cache_read(A, "shared", [B])
    by, bx, ty, tx = s[B].tile(*B.op.axis, 16, 16)
    bind(s[B], by=by, bx=bx, ty=ty, tx=tx)
    s[AA].compute_at(s[B], bx)
    bind(s[AA], ty=s[AA].op.axis[0], tx=s[AA].op.axis[1])
    s[AA].storage_align(s[AA].op.axis[0], 16, 1)
    build(s, [A, B])([a := normal(40, 21)], a.T)


def test_a_scan_launches_each_step(build):
    X = te.placeholder((te.var("m"), te.var("n")), name="X")
    state = te.placeholder(X.shape)
    init = te.compute((1, X.shape[1]), lambda _, i: X[0, i])
    update = te.compute(X.shape, lambda t, i: state[t - 1, i] + X[t, i])
    scan = te.scan(init, update, state, inputs=[X])
    s = te.create_schedule(scan.op)
    for stage in (init, update):
        spread(s[stage], stage.op.axis[1], 32)
    build(s, [X, scan])([x := normal(5, 70)], x.cumsum(0))


def kernel(A, shape, write):
    """`write(builder, a, out)` gives the statements of an extern."""

    def body(ins, outs):
        builder = tir.ir_builder.create()
        write(builder, builder.buffer_ptr(ins[0]), builder.buffer_ptr(outs[0]))
        return builder.get()

    B = te.extern(shape, [A], body, name="B", dtype=A.dtype)
    return te.create_schedule(B.op), [A, B]


def launch(builder, blocks, threads):
    bx, tx = te.thread_axis("blockIdx.x"), te.thread_axis("threadIdx.x")
    builder.scope_attr(bx, "thread_extent", blocks)
    builder.scope_attr(tx, "thread_extent", threads)
    return bx.var, tx.var


@pytest.mark.parametrize("waits", [True, False], ids=["with_barriers", "without"])
def test_a_tree_of_sums_in_shared_memory(waits, build):
    A = te.placeholder((n := te.var("n"),), name="A")

    def write(ib, a, out):
        bx, tx = launch(ib, (n + 63) // 64, 64)
        parts = ib.allocate("float32", 64, name="parts", scope="shared")
        parts[tx] = tir.if_then_else(bx * 64 + tx < n, a[bx * 64 + tx], 0.0)
        with ib.for_range(0, 6) as level:
            if waits:
                ib.emit(tir.call_intrin("int32", "tir.tvm_storage_sync", "shared"))
            with ib.if_scope(tx < (half := 32 >> level)):
                parts[tx] += parts[tx + half]
        with ib.if_scope(tx == 0):
            out[bx] = parts[0]

    a = normal(150)
    build(*kernel(A, [(n + 63) // 64], write))([a], np.add.reduceat(a, [0, 64, 128]))


def test_two_kernels_with_a_buffer_between(build):
    def write(ib, a, out):
        squares = ib.allocate("float32", 96, name="squares")
        with ib.new_scope():
            bx, tx = launch(ib, 3, 32)
            squares[bx * 32 + tx] = a[bx * 32 + tx] * a[bx * 32 + tx]
        with ib.new_scope():
            bx, tx = launch(ib, 2, 48)
            out[bx * 48 + tx] = squares[95 - bx * 48 - tx]

    build(*kernel(te.placeholder((96,)), [96], write))([a := normal(96)], a[::-1] ** 2)
