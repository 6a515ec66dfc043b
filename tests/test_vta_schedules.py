"""Schedules written by hand run on VTA and give NumPy's answer, or say why they cannot."""

import linecache

import numpy as np
import pytest

import stepwell
from stepwell import te, vta
from stepwell.vta.testing import simulator

ENV = vta.get_env()
TILE = (ENV.BATCH, ENV.BLOCK_OUT)


def check(s, args, inputs, expected):
    function = vta.build(s, args)
    for behaviour in ("fsim", "hardware"):
        result = np.zeros(expected.shape, np.int8)
        with simulator.configure(behaviour=behaviour, checks=True):
            function(*inputs, result)
        np.testing.assert_array_equal(result, expected.astype(np.int8))


def product(rows, depth, columns):
    """A matrix product of tiles, shifted and clipped: its schedule, and its stages by name."""
    a = te.placeholder((rows, depth, *TILE), "int8", "a")
    b = te.placeholder((columns, depth, 16, 16), "int8", "b")
    a_buf, b_buf = (te.compute(t.shape, lambda *i, t=t: t(*i), f"{t.name}_buf") for t in (a, b))
    k, v = te.reduce_axis((0, depth), "k"), te.reduce_axis((0, 16), "v")

    def element(i, j, n, o):
        return te.sum(a_buf[i, k, n, v].astype("int32") * b_buf[j, k, o, v].astype("int32"), [k, v])

    total = te.compute((rows, columns, *TILE), element, "total")
    clipped = te.compute(total.shape, lambda *i: te.min(total(*i) >> 10, 100), "clipped")
    result = te.compute(total.shape, lambda *i: clipped(*i).astype("int8"), "result")
    s = te.create_schedule(result.op)
    scopes = ENV.inp_scope, ENV.wgt_scope, ENV.acc_scope, ENV.acc_scope
    for stage, scope in zip((a_buf, b_buf, total, clipped), scopes, strict=True):
        s[stage].set_scope(scope)
    return s, {t.name: t for t in (a, b, a_buf, b_buf, total, clipped, result)}


def check_random_product(seed):
    """Any tiles, with tails; operands at any loop; threads or double buffers on some."""
    random = np.random.default_rng(seed)
    sizes = [int(n) for n in random.integers(1, 8, 3)]
    (rows, depth, columns), factors = sizes, [int(random.integers(1, n + 1)) for n in sizes]
    s, t = product(rows, depth, columns)
    result, total = s[t["result"]], s[t["total"]]
    *outer, i, _ = result.tile(*result.op.axis[:2], factors[0], factors[2])
    outer = [outer[k] for k in random.permutation(2)]
    result.reorder(*outer)
    if threaded := random.random() < 0.4:
        outer[1:] = result.split(outer[1], 2)
        result.bind(outer[-1], te.thread_axis("cthread"))
    result.pragma(i, ENV.dma_copy)
    step, k = total.split(total.op.reduce_axis[0], factors[1])
    total.reorder(step, *total.op.axis[:2], k, *total.op.axis[2:])
    total.tensorize(total.op.axis[2], ENV.gemm)
    for stage in (total, s[t["clipped"]]):
        stage.compute_at(result, outer[-1])
    sites = [None, (result, outer[0]), (result, outer[-1]), (total, step), (total, step)]
    for name in ("a_buf", "b_buf"):
        if site := sites[random.integers(len(sites))]:
            s[t[name]].compute_at(*site)
    for name in ("a_buf", "b_buf", "total"):
        if not threaded and random.random() < 0.7:
            s[t[name]].double_buffer()
    a = random.integers(-128, 128, (rows, depth, *TILE), np.int8)
    b = random.integers(-128, 128, (columns, depth, 16, 16), np.int8)
    expected = np.minimum(np.einsum("iknv,jkov->ijno", a.astype(int), b.astype(int)) >> 10, 100)
    check(s, [t["a"], t["b"], t["result"]], [a, b], expected)


@pytest.mark.parametrize("seed", range(8))
def test_random_products(seed):
    check_random_product(seed)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(8, 400))
def test_many_random_products(seed):
    check_random_product(seed)


def through_accumulator(source, body, name):
    """The stages that load `source`, apply `body` and store, and what schedules them."""
    loaded = te.compute(source.shape, lambda *i: source[i], f"{name}_in")
    changed = te.compute(source.shape, lambda *i: body(loaded(*i)), name)
    stored = te.compute(source.shape, lambda *i: changed(*i).astype("int8"), f"{name}_out")

    def schedule(s):
        tile, _ = s[stored].split(stored.op.axis[0], 4)
        for stage in (loaded, changed):
            s[stage].set_scope(ENV.acc_scope)
            s[stage].compute_at(s[stored], tile)
            s[stage].double_buffer()

    return stored, schedule


@pytest.mark.parametrize("size", [0, 1, 8, 11])
def test_a_symbolic_size(size):
    x = te.placeholder((te.var("n"), *TILE), "int32", "x")
    y, schedule = through_accumulator(x, lambda value: (value << 18) >> 20, "shifted")
    schedule(s := te.create_schedule(y.op))
    array = np.random.default_rng(size).integers(-(2**31), 2**31, (size, *TILE), np.int32)
    check(s, [x, y], [array], (array << 18) >> 20)


def test_the_cpu_works_between_two_stages_on_vta():
    x = te.placeholder((9, *TILE), "int32", "x")
    first, schedule_first = through_accumulator(x, lambda value: value, "copied")
    squares = te.compute(x.shape, lambda *i: first(*i).astype("int32") * first(*i), "squares")
    y, schedule_second = through_accumulator(squares, lambda value: (value - 5) >> 7, "scaled")
    s = te.create_schedule(y.op)
    schedule_first(s)
    schedule_second(s)
    array = np.random.default_rng(0).integers(-128, 128, (9, *TILE), np.int32)
    check(s, [x, y], [array], (array * array - 5) >> 7)


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda value: value * 3, "the hardware's ALU cannot multiply"),
        (lambda value: value + 100_000, "the number must be from -32768 to 32767"),
        (lambda value: value ^ 1, "the ALU can only take one value through a chain"),
    ],
)
def test_work_that_the_alu_lacks_names_its_stage_and_line(body, reason):
    x = te.placeholder((4, *TILE), "int32", "x")
    y, schedule = through_accumulator(x, body, "odd")
    schedule(s := te.create_schedule(y.op))
    with pytest.raises(
        stepwell.ScheduleError, match=rf"\.py:\d+: stage %odd cannot run on VTA: {reason}"
    ):
        vta.build(s, [x, y], ENV.target)


def test_an_error_names_its_own_stage_when_a_later_one_reuses_its_accumulators():
    x = te.placeholder((4, *TILE), "int32", "x")
    loaded = te.compute(x.shape, lambda *i: x[i], "loaded")
    tripled = te.compute(x.shape, lambda *i: loaded(*i) * 3, "tripled")
    halved = te.compute(x.shape, lambda *i: tripled(*i) >> 1, "halved")
    y = te.compute(x.shape, lambda *i: halved(*i).astype("int8"), "y")
    s = te.create_schedule(y.op)
    for stage in (loaded, tripled, halved):
        s[stage].set_scope(ENV.acc_scope)
    with pytest.raises(stepwell.ScheduleError, match="stage %tripled cannot") as error:
        vta.build(s, [x, y], ENV.target)
    assert "tripled =" in linecache.getline(__file__, int(str(error.value).split(":")[1]))


def reduction(x, reducer, extent, outside=True):
    """The schedule of a reduction over the second axis, one row at a time, and its arguments."""
    loaded = te.compute(x.shape, lambda *i: x[i], "loaded")

    def element(i, b, v):
        k = te.reduce_axis((0, extent(i)), "k")
        return reducer(loaded[i, k, b, v], axis=k)

    total = te.compute((x.shape[0], *TILE), element, "total")
    y = te.compute(total.shape, lambda *i: total(*i).astype("int8"), "y")
    s = te.create_schedule(y.op)
    if outside:
        s[total].reorder(total.op.axis[0], *total.op.reduce_axis, *total.op.axis[1:])
    for stage in (loaded, total):
        s[stage].set_scope(ENV.acc_scope)
    s[total].compute_at(s[y], y.op.axis[0])
    return s, [x, y]


ROWS = te.placeholder((5, 4, *TILE), "int32", "x")
VALUES = np.random.default_rng(0).integers(-(2**31), 2**31, (5, 4, *TILE), np.int32)


@pytest.mark.parametrize(("reducer", "expected"), [(te.max, np.max), (te.min, np.min)])
def test_a_reduction_starts_from_a_number_wider_than_an_immediate(reducer, expected):
    check(*reduction(ROWS, reducer, lambda _: 4), [VALUES], expected(VALUES, 1))


def test_a_reduction_within_a_tile_says_how_to_move_it():
    with pytest.raises(stepwell.ScheduleError, match=r"%total .* reduction's loops must be"):
        vta.build(*reduction(ROWS, te.sum, lambda _: 4, outside=False), ENV.target)


def test_the_alu_reaches_its_source_when_there_are_few_inputs():
    x = te.placeholder((64, *TILE), "int32", "x")
    first, second = (te.compute(x.shape, lambda *i: x[i], name) for name in "ab")
    total = te.compute(x.shape, lambda *i: first(*i) + second(*i), "total")
    y = te.compute(x.shape, lambda *i: total(*i).astype("int8"), "y")
    s = te.create_schedule(y.op)
    for stage in (first, second, total):
        s[stage].set_scope(ENV.acc_scope)
    array = np.arange(64 * 16, dtype=np.int32).reshape(64, *TILE)
    with vta.Environment({"LOG_INP_BUFF_SIZE": 9}):
        check(s, [x, y], [array], 2 * array)


def test_tiles_that_do_not_fit():
    s, t = product(64, 2, 64)
    with pytest.raises(stepwell.ScheduleError, match=r"%total cannot .* 4096 elements of ACC"):
        vta.build(s, [t["a"], t["b"], t["result"]], ENV.target)


def test_a_cpu_has_no_sram():
    s, t = product(2, 2, 2)
    with pytest.raises(stepwell.IRError, match=r"only VTA has .* memory; build for target vta"):
        stepwell.build(s, [t["a"], t["b"], t["result"]], "llvm")
