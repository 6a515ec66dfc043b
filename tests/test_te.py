"""Tensor expressions from Python, against NumPy."""

import numpy as np
import pytest

import stepwell
from stepwell import te, tir
from stepwell.contrib import cc
from stepwell.tools import cli
from tests.harness import normal, parsed

CHECKED = {"opt_level": 3, "config": {"tir.instrument_bound_checkers": True}}


def run(schedule, arguments, *inputs, shapes=None):
    """Build with bounds checks, through text, and return the outputs, which follow the inputs."""
    with stepwell.transform.PassContext(**CHECKED):
        function = stepwell.build(schedule, arguments)
    for level in ("te", "tir", "low-tir"):
        parsed(function.get_source(level))
    tensors = arguments[len(inputs) :]
    shapes = shapes or [tensor.shape for tensor in tensors]
    outputs = [np.zeros(s, tensor.dtype) for s, tensor in zip(shapes, tensors, strict=True)]
    function(*inputs, *outputs)
    return outputs[0] if len(outputs) == 1 else outputs


def evaluate(function, *arrays):
    tensors = [te.placeholder(a.shape, a.dtype) for a in arrays]
    out = te.compute(arrays[0].shape, lambda *i: function(*(t[i] for t in tensors)))
    return run(te.create_schedule(out.op), [*tensors, out], *arrays)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


def vector_add():
    n = te.var("n")
    a, b = te.placeholder((n,), name="A"), te.placeholder((n,), name="B")
    return a, b, te.compute(a.shape, lambda i: a[i] + b(i), name="C")


def matmul(n, m, k):
    a, b, r = (
        te.placeholder((n, k), name="A"),
        te.placeholder((m, k), name="B"),
        te.reduce_axis((0, k), "k"),
    )
    return a, b, te.compute((n, m), lambda i, j: te.sum(a[i, r] * b[j][r], axis=r), name="C")


A, B = np.arange(-9, 9, dtype=np.int32), np.tile(np.array([-4, 3, 5], np.int32), 6)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a // b,
        lambda a, b: a % b,
        lambda a, b: (a << 2) ^ (a >> (b & 7)) | ~b,
        lambda a, b: (a >> 40) + (a << 33),
        lambda a, b: 3 - a * -b,
        lambda a, b: (a < b) & (a != 0) | (a >= 7),
        lambda a, b: a.astype("uint8") // 3,
    ],
)
def test_integer_operators_mean_what_numpy_does(function):
    np.testing.assert_array_equal(evaluate(function, A, B), function(A, B))


def test_types_promote_as_in_tvm():
    small = te.placeholder((1,), "int8")[0]
    assert [(small + x).dtype for x in (1, 1000, 0.5, te.const(1, "int64"))] == [
        "int8",
        "int32",
        "float32",
        "int64",
    ]
    close(evaluate(lambda a, x: a * x + 1, A, normal(18)), A * normal(18) + 1)
    np.testing.assert_array_equal(evaluate(te.truncdiv, A, B), np.trunc(A / B))


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "log",
        "sqrt",
        "tanh",
        "floor",
        "ceil",
        "trunc",
        "sin",
        "cos",
        "tan",
        "log2",
        "log10",
        "abs",
        "sinh",
    ],
)
def test_scalar_maths(name):
    x = np.abs(normal(20)) + 0.1
    close(evaluate(getattr(te, name), x), getattr(np, name)(x))


def test_two_operand_reducers_and_rounding():
    x = np.array([-2.5, -0.5, 0.5, 1.5, 2.5], np.float32)
    assert evaluate(lambda v: te.max(te.min(v, 2), -1.0), x).tolist() == [-1, -0.5, 0.5, 1.5, 2]
    assert evaluate(te.round, x).tolist() == [-3, -1, 1, 2, 3]
    assert evaluate(te.nearbyint, x).tolist() == [-2, 0, 0, 2, 2]


def test_conditions_guard_reads():
    a, order = te.placeholder((6,)), te.placeholder((6,), "int64")
    out = te.compute(
        (8.0,), lambda i: te.if_then_else(te.all(i >= 1, i < 7, a[i - 1] > 0), a[order[i - 1]], -1)
    )
    x, indices = normal(6), np.arange(6)[::-1]
    s = te.create_schedule(out.op)
    s[out].vectorize(out.op.axis[0])
    close(run(s, [a, order, out], x, indices), [-1, *np.where(x > 0, x[::-1], -1), -1])


def test_the_remainder_of_floats_is_exact():
    a, b = np.array([1e8, 5, 1, -7], np.float32), np.array([3, 0.1, np.inf, 2], np.float32)
    np.testing.assert_array_equal(evaluate(te.floormod, a, b), a % b)


def test_symbolic_extents_that_are_empty_or_negative():
    n, m = te.var("n"), te.var("m")
    x, rows, columns = te.placeholder((n, m)), te.reduce_axis((3, n)), te.reduce_axis((3, m))
    corner = te.compute((1,), lambda _: te.sum(x[rows, columns], [rows, columns]))
    s = te.create_schedule(corner.op)
    s[corner].fuse(rows, columns)
    assert run(s, [x, corner], normal(1, 1)).tolist() == [0]

    shifted = x + 1
    out = shifted * 2
    s = te.create_schedule(out.op)
    s[shifted].compute_at(s[out], s[out].split(s[out].fuse(*out.op.axis), nparts=2)[0])
    assert run(s, [x, out], normal(3, 0), shapes=[(3, 0)]).size == 0


def test_scans_that_share_an_init_or_are_shorter_than_it():
    n = te.var("n")
    init, a, b = te.compute((2,), lambda _: 1.0), te.placeholder((n,)), te.placeholder((n,))
    doubled = te.compute((n,), lambda t: b[t - 1] * 2)
    counts = te.scan(init, te.compute((n,), lambda t: a[t - 1] + 1), a)
    powers = te.scan(init, te.compute((n,), lambda t: doubled[t]), b)
    s = te.create_schedule([counts.op, powers.op])
    close(run(s, [counts, powers], shapes=[4, 4]), [[1, 1, 2, 3], [1, 1, 2, 4]])
    close(run(s, [counts, powers], shapes=[1, 1]), [[1], [1]])
    with refused("never computed whole"):
        stepwell.lower(s, [counts, powers, doubled])


def test_a_lowered_module_prints_and_builds_under_a_new_name():
    a, b, c = vector_add()
    lowered = stepwell.lower(te.create_schedule(c.op), [a, b, c])
    assert "tir.for" in lowered["main"].script()
    assert stepwell.build(lowered, [a, b, c], "llvm", name="plus").entry_name == "plus"
    assert (te.placeholder((8,)).shape[0] // 2).value == 4


def test_arithmetic_on_whole_tensors():
    a, b, scale = te.placeholder((3, 1)), te.placeholder((4,)), te.var("scale", "float32")
    out = (2 * a - b / 4 + -a).astype("float64") * scale
    close(
        run(te.create_schedule(out.op), [a, b, scale, out], normal(3, 1), normal(4), 3),
        (normal(3, 1) - normal(4) / 4) * 3,
    )


@pytest.mark.parametrize("sizes", [(0, 3), (1, 1), (7, 9), (40, 33)])
def test_symbolic_sizes_with_temporaries(sizes):
    n, m = te.var("n"), te.var("n")  # the same name, but two variables
    a, k = te.placeholder((n, m)), te.reduce_axis((0, m))
    shifted = te.compute((n + 1, m), lambda i, j: te.if_then_else(i < n, a[i, j], 0))
    total = te.compute((n,), lambda i: te.sum(shifted[i, k] + shifted[i + 1, k], axis=k))
    out = te.compute((n, m), lambda i, j: total[i] / m.astype("float32") + a[i, j])
    s = te.create_schedule(out.op)
    outer, inner = s[out].split(s[out].fuse(*out.op.axis), factor=8)
    s[out].parallel(outer)
    s[out].vectorize(inner)
    s[total].compute_at(s[out], outer)
    s[shifted].compute_at(s[total], total.op.axis[0])
    x = normal(*sizes)
    expected = x + (x + np.vstack([x, np.zeros((1, sizes[1]))])[1:]).mean(1, keepdims=True)
    close(run(s, [a, out], x, shapes=[sizes]), expected)


@pytest.mark.parametrize("factor_axis", [0, 1])
@pytest.mark.parametrize("which", [0, 1])
def test_rfactor_with_a_tuple_reducer(which, factor_axis):
    def combine(x, y):
        first = te.any(x[1] > y[1], te.all(x[1] == y[1], x[0] < y[0]))
        return tir.Select(first, x[0], y[0]), tir.Select(first, x[1], y[1])

    argmax = te.comm_reducer(combine, lambda t0, t1: (te.max_value(t0), te.min_value(t1)))
    m = te.var("m")
    a, k = te.placeholder((5, m)), te.reduce_axis((2, m), "k")
    index, value = te.compute(
        (5,), lambda i: argmax((k, a[i, k]), axis=k, where=k % 3 != 0), "best"
    )
    s = te.create_schedule(index.op)
    partial, _ = s.rfactor(index, s[index].split(k, factor=4)[which], factor_axis)
    s[partial].parallel(partial.op.axis[factor_axis])
    assert (len(s[index].op.axis), len(s[index].op.reduce_axis)) == (1, 1)
    x = normal(5, 23)
    masked = np.where((np.arange(23) % 3 != 0) & (np.arange(23) >= 2), x, -np.inf)
    where, what = run(s, [a, index, value], x)
    assert where.tolist() == masked.argmax(1).tolist() and what.tolist() == masked.max(1).tolist()


def test_caches_prefetch_and_unrolling():
    a, b, c = matmul(13, 10, 7)
    s = te.create_schedule(c.op)
    local = s.cache_write(c, "local")
    panel = s.cache_read(b, "global", [local])
    assert s[local].op.input_tensors == [a, panel] and s[c].op.input_tensors == [local]
    _, jo, _, _ = s[c].tile(*c.op.axis, 4, 8)
    s[local].compute_at(s[c], jo)
    (i, j), (k,) = s[local].op.axis, s[local].op.reduce_axis
    s[local].reorder(k, i, j)
    s[local].vectorize(j)
    s[local].pragma(i, "auto_unroll_max_step", 4)
    s[local].prefetch(a, k, 2)
    s[panel].compute_at(s[c], jo)
    s[panel].compute_at(s[local], k)
    assert s[local].leaf_iter_vars == [k, i, j]
    text = str(stepwell.lower(s, [a, b, c], simple_mode=True))
    assert "!tir.buffer<8x1xf32>" in text and "tir.prefetch %A" in text and "to 4 unroll" in text
    close(run(s, [a, b, c], normal(13, 7), normal(10, 7)), normal(13, 7) @ normal(10, 7).T)


def test_a_store_predicate():
    a, b, c = vector_add()
    s = te.create_schedule(c.op)
    s[c].set_store_predicate(s[c].split(c.op.axis[0], factor=3)[1].var.equal(0))
    x = np.ones(7, np.float32)
    assert run(s, [a, b, c], x, x, shapes=[(7,)]).tolist() == [2, 0, 0, 2, 0, 0, 2]


def test_a_store_predicate_compares_the_axis_of_the_whole_tensor():
    a = te.placeholder((8,))
    copy = te.compute((8,), lambda j: a[j])
    out = te.compute((8,), lambda j: te.if_then_else(j >= 4, copy[j], 0))
    s = te.create_schedule(out.op)
    s[copy].compute_at(s[out], s[out].split(out.op.axis[0], factor=4)[0])
    s[copy].set_store_predicate(copy.op.axis[0] >= 4)
    close(run(s, [a, out], normal(8)), normal(8) * (np.arange(8) >= 4))


def test_a_scan_cannot_look_back_before_its_first_step():
    state = te.placeholder((6,))
    update = te.compute((6,), lambda t: state[t - 1] + state[t - 2])
    fibonacci, short = (te.scan(te.compute((k,), lambda _: 1.0), update, state) for k in (2, 1))
    assert run(te.create_schedule(fibonacci.op), [fibonacci]).tolist() == [1, 1, 2, 3, 5, 8]
    with refused("reads step -1"):
        stepwell.lower(te.create_schedule(short.op), [short])
    with refused("reads 1 to 6", stepwell.IRError):
        te.create_schedule(te.compute((6,), lambda t: fibonacci[t + 1]).op)


@pytest.mark.parametrize("sizes", [(1, 4), (9, 37), (None, None)])
def test_scan_with_two_states_and_a_cell_stage(sizes):
    m, n = (te.var(), te.var()) if sizes[0] else (6, 5)
    x = te.placeholder((m, n))
    total, previous = te.placeholder((m, n)), te.placeholder((m, n))
    inits = [te.compute((1, n), lambda _, i: x[0, i]), te.compute((1, n), lambda _, i: 0.0)]
    halved = te.compute((m, n), lambda t, i: total[t - 1, n - 1 - i] * 0.5)
    updates = [
        te.compute((m, n), lambda t, i: halved[t, i] + x[t, i]),
        te.compute((m, n), lambda t, i: previous[t - 1, i] + total[t - 1, i]),
    ]
    first, second = te.scan(inits, updates, [total, previous], inputs=[x])
    s = te.create_schedule(first.op)
    s[first].split(first.op.scan_axis, factor=4)
    outer, inner = s[updates[0]].split(updates[0].op.axis[1], factor=8)
    s[halved].compute_at(s[updates[0]], outer)
    s[updates[0]].vectorize(inner)
    s[updates[0]].parallel(outer)
    data = normal(*(sizes if sizes[0] else (m, n)))
    expected, sums = data.copy(), np.zeros_like(data)
    for t in range(1, len(data)):
        expected[t] += expected[t - 1, ::-1] * 0.5
        sums[t] = sums[t - 1] + expected[t - 1]
    close(run(s, [x, first, second], data, shapes=[data.shape] * 2), [expected, sums])


def test_extern_between_computes():
    n = te.var("n")
    a = te.placeholder((2, n))
    doubled = a * 2

    def running_maximum(ins, outs):
        ib = tir.ir_builder.create()
        source, result = ib.buffer_ptr(ins[0]), ib.buffer_ptr(outs[0])
        with ib.for_range(0, 2, kind="parallel") as row:
            best = ib.allocate("float32", 1, scope="local")
            best[0] = -np.inf
            with ib.for_range(0, n) as i:
                with ib.if_scope(source[row, i] > best[0]):
                    best[0] = source[row * n + i]
                    result[row, i] = tir.call_extern("float32", "cbrtf", best[0])
                with ib.else_scope():
                    result[row, i] = result[row, i - 1]
        return ib.get()

    out = te.extern(a.shape, [doubled], running_maximum) + 1
    actual = run(te.create_schedule(out.op), [a, out], normal(2, 9), shapes=[(2, 9)])
    close(actual, np.cbrt(np.maximum.accumulate(normal(2, 9) * 2, 1)) + 1)


def gemv_intrinsic(rows, columns, parts=(True, True, True), strided=True):
    a, b, k = (
        te.placeholder((columns,), name="a"),
        te.placeholder((rows, columns), name="b"),
        te.reduce_axis((0, columns)),
    )
    c = te.compute((rows,), lambda i: te.sum(a[k] * b[i, k], axis=k), name="c")

    def implement(ins, outs):
        def loops(clear, add):
            ib = tir.ir_builder.create()
            with ib.for_range(0, rows) as i:
                if clear:
                    ib.emit(outs[0].vstore(i, 0))
                with ib.for_range(0, columns if add else 0) as j:
                    if add:
                        ib.emit(outs[0].vstore(i, outs[0][i] + ins[0][j] * ins[1].vload([i, j])))
            return ib.get()

        given = loops(True, True), loops(True, False), loops(False, True)
        return [part if wanted else None for part, wanted in zip(given, parts, strict=True)]

    binds = {b: tir.decl_buffer(b.shape, b.dtype, "B", strides=[te.var("s"), 1], offset_factor=1)}
    return te.decl_tensor_intrin(c.op, implement, "gemv", binds if strided else None)


def tensorized(intrinsic, rows=4, columns=6, sizes=(3, 8, 12)):
    a, b, c = matmul(*sizes)
    s = te.create_schedule(c.op)
    (jo, ji), (ko, ki) = s[c].split(c.op.axis[1], rows), s[c].split(c.op.reduce_axis[0], columns)
    s[c].reorder(*([ko, jo, ji, ki] if columns < sizes[2] else [jo, ji, ko, ki]))
    s[c].tensorize(ji, intrinsic)
    return s, [a, b, c]


@pytest.mark.parametrize("columns", [6, 12])
@pytest.mark.parametrize("parts", [(True, True, True), (True, False, True), (False, True, True)])
def test_tensorize(columns, parts):
    s, arguments = tensorized(gemv_intrinsic(4, columns, parts), 4, columns)
    assert "tir.view" in str(stepwell.lower(s, arguments))
    close(run(s, arguments, normal(3, 12), normal(8, 12)), normal(3, 12) @ normal(8, 12).T)


def refused(match, kind=stepwell.ScheduleError):
    return pytest.raises(kind, match=rf"(?s)test_te\.py:\d+: .*{match}")


@pytest.mark.parametrize(
    ("settings", "split", "message"),
    [
        (
            {},
            (2, 6),
            r"computes \[1, 2\], not \[4\].*the stage: .*A\[i, k\] \* B\[j, k\].*the intrinsic: "
            r".*a\[rv\]",
        ),
        ({}, (4, 3), r"reduces \[3\], not \[6\]"),
        ({}, (4, 6, (3, 10, 12)), "partial tile"),
        ({"parts": (True, False, False)}, (4, 6), "it has no update"),
        ({"parts": (False, False, True)}, (4, 6), "it has no reset"),
        ({"strided": False}, (4, 6), r"%B has strides \[12, 1\], not \[6, 1\]"),
    ],
)
def test_an_intrinsic_that_does_not_match(settings, split, message):
    with refused(f"loop %j.inner of %C does not match .*{message}"):
        stepwell.lower(*tensorized(gemv_intrinsic(4, 6, **settings), *split))


@pytest.mark.parametrize(
    "term",
    [
        lambda a, b, j, k: a[k] + b[j, k],
        lambda a, b, j, k: a[k] * b[k, j],
        lambda a, b, j, k: a[5 - k] * b[j, k],
    ],
)
def test_an_intrinsic_for_another_computation(term):
    a, b, k = te.placeholder((6,)), te.placeholder((6, 6)), te.reduce_axis((0, 6))
    c = te.compute((6,), lambda j: te.sum(term(a, b, j, k), axis=k))
    s = te.create_schedule(c.op)
    s[c].tensorize(c.op.axis[0], gemv_intrinsic(6, 6))
    with refused("they compute different things"):
        stepwell.lower(s, [a, b, c])


def test_an_illegal_primitive_is_refused_at_once_and_changes_nothing():
    a, b, c = matmul(8, 8, 8)
    d = te.compute((8, 8), lambda i, j: c[i, j] + 1, name="D")
    s = te.create_schedule(d.op)
    (i, j), (k,) = c.op.axis, c.op.reduce_axis
    outer, inner = s[c].split(i, factor=3)
    for mistake, message in [
        (lambda: s[c].parallel(k), "depend on each other.*loop %k of %C one with rfactor"),
        (lambda: s[c].vectorize(k), "depend on each other"),
        (lambda: s[c].unroll(i), "loop %i of %C is replaced by te.split; use %i.outer or %i.inner"),
        (lambda: s[c].fuse(outer, j), "adjacent"),
        (lambda: s[c].fuse(j, k), "reduced loop with a spatial one"),
        (lambda: s[c].reorder(j, j), "distinct loops"),
        (lambda: s[c].split(j, factor=0), "at least 1"),
        (lambda: s[c].split(j), "either factor or nparts"),
        (lambda: s[d].unroll(inner), r"not a loop of D, but of C; the loops of D are \[i, j\]"),
        (s[c].compute_inline, "reduction cannot be inlined"),
        (lambda: s.rfactor(c, j), "is spatial"),
        (lambda: s.rfactor(c, k), "would be lost"),
        (lambda: s.cache_read(a, "local", [d]), "%D does not read %A"),
        (lambda: s.cache_write(c, "locl"), "did you mean 'local'"),
        (lambda: s[c].pragma(j, "fast"), "not supported"),
        (lambda: s[a], "A is an input"),
        (lambda: s[c].tile(outer, j, 2, 0), "at least 1"),
        (lambda: s[c].tensorize(j, print), "decl_tensor_intrin"),
        (lambda: s[c].compute_at(te.create_schedule(d.op)[d], d.op.axis[0]), "another schedule"),
    ]:
        with refused(message):
            mistake()
    close(run(s, [a, b, d], normal(8, 8), normal(8, 8)), normal(8, 8) @ normal(8, 8).T + 1)


def test_nested_unrolling_is_limited():
    a = te.placeholder((128, 1024), name="A")
    b = te.compute(a.shape, lambda i, j: a[i, j] * 2, "B")
    c = te.compute(a.shape, lambda i, j: b[i, j] + 1, "C")
    (i, j), (_, inner) = c.op.axis, b.op.axis

    def lowered(finish):
        s = te.create_schedule(c.op)
        s[c].unroll(i)
        s[b].compute_at(s[c], i)
        finish(s)
        return str(stepwell.lower(s, [a, c], simple_mode=True))

    for finish, message in [
        (lambda s: s[c].unroll(j), r"%i \(128\), %j \(1024\) makes 131072 copies .* of %C"),
        (lambda s: s[b].unroll(inner), r"%i\w* of %C \(128\), %j\w* \(1024\) .* of %B"),
        (lambda s: s[c].vectorize(j), r"\(64 vectors\) makes 8192 copies"),
    ]:
        with refused(message):
            lowered(finish)
    assert lowered(lambda s: s[c].pragma(j, "auto_unroll_max_step", 1024)).count(" unroll") == 1


@pytest.mark.parametrize("shape", [(1, 10, 1), (1, 1, 10)])
def test_fusing_a_loop_that_runs_once_keeps_bounds_tight(shape):
    a = te.placeholder(shape, name="A")
    b = te.compute(shape, lambda *at: a[at] * 2, "B")
    c = te.compute(shape, lambda *at: b[at] + 1, "C")
    s = te.create_schedule(c.op)
    s[b].compute_at(s[c], s[c].split(s[c].fuse(*c.op.axis), 4)[0])
    box = "x".join(str(min(size, 4)) for size in shape)
    assert f"!tir.buffer<{box}xf32>" in str(stepwell.lower(s, [a, c], simple_mode=True))
    close(run(s, [a, c], normal(*shape)), normal(*shape) * 2 + 1)


def test_what_depends_on_the_whole_schedule_is_refused_at_lowering():
    a, b, c = vector_add()
    d, e = (
        te.compute(a.shape, lambda i: a[i] * 2, "D"),
        te.compute(a.shape, lambda i: c[i] * 2, "E"),
    )
    for mistake, message in [
        (
            lambda s: s[c].compute_at(s[d], d.op.axis[0]),
            "%C cannot be computed at %i of %D, which does not use it; use a loop of %E",
        ),
        (lambda s: s[e].vectorize(e.op.axis[0]), "runs n times, not a constant; split it"),
        (lambda s: s[e].unroll(s[e].split(e.op.axis[0], 5000)[1]), "5000 times, more than 1024"),
        (lambda s: s[e].compute_inline(), "must be computed whole"),
    ]:
        mistake(s := te.create_schedule([e.op, d.op]))
        with refused(message):
            stepwell.lower(s, [a, b, d, e])


def test_gpu_schedules_lower_but_do_not_build_for_a_cpu():
    a, b, c = vector_add()
    s = te.create_schedule(c.op)
    s[c].bind(s[c].split(c.op.axis[0], factor=64)[0], te.thread_axis("blockIdx.x"))
    assert 'thread "blockIdx.x"' in str(stepwell.lower(s, [a, b, c]))
    with refused("no thread axis", stepwell.IRError):
        stepwell.build(s, [a, b, c])
    s = te.create_schedule(c.op)
    s.cache_read(a, "shared", c)
    with refused('no "shared" memory', stepwell.IRError):
        stepwell.build(s, [a, b, c])


def test_a_wrong_definition():
    a, k, state = te.placeholder((4,), name="A"), te.reduce_axis((0, 4), "k"), te.placeholder((4,))
    for mistake, message in [
        (lambda: te.compute((4,), lambda i: a[k]), "axis k is used outside"),
        (lambda: te.compute((4,), lambda i: te.sum(a[k], axis=k) + 1), "whole body"),
        (lambda: te.compute((4,), lambda i: te.sum(a[i], axis=i)), "from te.reduce_axis"),
        (lambda: te.compute((4,), lambda i: te.max(a[i], axis=0)), "from te.reduce_axis"),
        (lambda: te.compute((4,), lambda i: te.sum(a[k] > 0, k)), "astype to count"),
        (lambda: te.compute((4,), lambda i: a[i].astype("uint32") > -1), "negative constant"),
        (lambda: te.compute((4,), lambda i: 1 if a[i] == a[0] else 0), "te.if_then_else"),
        (lambda: te.extern((4,), [a], lambda ins, _: ins[0].vstore(0, 1)), "is an input"),
        (lambda: te.compute((4,), lambda i: a[i / 2]), "ambiguous"),
        (lambda: te.compute((4,), lambda i: a[i] if i < 2 else 0), "te.if_then_else"),
        (lambda: te.compute((4,), lambda i, j: a[i]), "takes 2 indices"),
        (lambda: te.compute((4,), lambda i: a[i, i]), "A has 1 axes"),
        (lambda: te.compute((2.5,), lambda i: a[i]), "whole number"),
        (lambda: te.placeholder((4,), "complex64"), "not supported"),
        (lambda: te.create_schedule(te.compute((4,), lambda i: a[i + 1]).op), "reads 1 to 4"),
        (lambda: stepwell.lower(te.create_schedule((out := a + 1).op), [out]), "reads A"),
        (
            lambda: stepwell.lower(
                te.create_schedule(
                    (
                        out := te.scan(
                            te.compute((1,), lambda t: a[0]),
                            te.compute((4,), lambda t: state[t]),
                            state,
                        )
                    ).op
                ),
                [a, out],
            ),
            "only at t - 1 and before",
        ),
    ]:
        with refused(message, stepwell.IRError):
            mistake()


def test_a_bounds_checked_build_reports_the_access():
    a, order = te.placeholder((te.var("n"),), name="A"), te.placeholder((8,), "int32")
    out = te.compute((8,), lambda i: a[order[i]])
    s = te.create_schedule(out.op)
    s[out].vectorize(out.op.axis[0])
    with stepwell.transform.PassContext(**CHECKED):
        function = stepwell.build(s, [a, order, out])
    result = np.zeros(8, np.float32)
    with refused(r"%A\[.*\] is outside its shape \[n\]", stepwell.RunError):
        function(normal(7), np.arange(8, dtype=np.int32), result)
    function(normal(8), np.arange(8, dtype=np.int32), result)
    close(result, normal(8))


@pytest.fixture(scope="module")
def add():
    a, b, c = vector_add()
    return stepwell.build(
        stepwell.lower(te.create_schedule(c.op), [c, a, b], name="add"), target="llvm"
    )


def test_arguments_of_every_kind(add):
    class OnlyDlpack:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    x, out = normal(10), np.zeros(10, np.float32)
    add(OnlyDlpack(out[::2]), stepwell.nd.array(x[:5]), x[::-2])
    close(out[::2], x[:5] + x[::-2])
    shifted = x.copy()
    add(shifted[1:], shifted[:-1], shifted[:-1])
    close(shifted[1:], x[:-1] * 2)
    assert np.shares_memory(np.from_dlpack(stepwell.nd.from_dlpack(x)), x)
    assert (
        len(
            add.time_evaluator(add.entry_name, stepwell.cpu(), number=2, repeat=3)(
                out, x, x
            ).results
        )
        == 3
    )


def test_wrong_arguments(add):
    x = normal(4)
    for arguments, message in [
        ((x, x), r"takes 3 arguments \(C, A, B\), but is given 2"),
        (
            (x.copy(), x, normal(5)),
            r"argument 2 \(B\) must have shape \[n\], with n = 4 from A, but has \[5\]",
        ),
        ((x.copy(), x[None], x), r"argument 1 \(A\) must have shape"),
        ((x.copy(), x.astype("float64"), x), "must be float32, but is float64"),
        ((np.broadcast_to(x, 4), x, x), "read-only"),
        (([0] * 4, x, x), "must be an array"),
    ]:
        with pytest.raises(stepwell.InputError, match=message):
            add(*arguments)


def test_a_size_that_no_argument_tells():
    n = te.var("n")
    out = te.compute((n + 1,), lambda i: i)
    with pytest.raises(stepwell.IRError, match="nothing tells the size n"):
        stepwell.build(te.create_schedule(out.op), [out])
    stepwell.build(te.create_schedule(out.op), [n, out])(2, result := np.zeros(3, np.int32))
    assert result.tolist() == [0, 1, 2]


@pytest.mark.parametrize("name", ["add.tar", "add.so", "add.o", "linked.so"])
def test_a_saved_function_loads_back(add, tmp_path, name):
    add.save(tmp_path / "add.o")
    cc.create_shared(tmp_path / "linked.so", [tmp_path / "add.o"])
    add.export_library(tmp_path / "add.tar")
    add.export_library(tmp_path / "add.so")
    stepwell.runtime.load_module(tmp_path / name)["add"](
        out := np.zeros(3, np.float32), normal(3), normal(3)
    )
    close(out, normal(3) * 2)
    assert "fadd" in add.get_source() and "stepwell_run" in add.get_source("asm")


def test_editing_a_split_in_dumped_text_changes_the_loops_and_keeps_the_answer(tmp_path, capsys):
    a, b, c = matmul(16, 4, 4)
    s = te.create_schedule(c.op)
    s[c].split(c.op.axis[0], factor=4)
    text = stepwell.build(s, [a, b, c]).get_source("te")
    (tmp_path / "f.mlir").write_text(text.replace("by 4", "by 8"))
    np.savez(tmp_path / "in.npz", A=normal(16, 4), B=normal(4, 4))
    assert (
        cli.main(
            [
                "compile",
                str(tmp_path / "f.mlir"),
                "-o",
                str(tmp_path / "f.tar"),
                "--dump-code",
                "tir",
            ]
        )
        == 0
    )
    assert "%i.inner in 0 to 8" in (tmp_path / "f.tar.tir.mlir").read_text()
    assert (
        cli.main(
            [
                "run",
                str(tmp_path / "f.tar"),
                "-i",
                str(tmp_path / "in.npz"),
                "-o",
                str(tmp_path / "o.npz"),
            ]
        )
        == 0
    )
    close(np.load(tmp_path / "o.npz")["output_0"], normal(16, 4) @ normal(4, 4).T)
