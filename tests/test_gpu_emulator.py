"""The GPU emulator on hand-written kernels: each fault is reported, and its corrected twin runs."""

import itertools
import math
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from stepwell import IRError, RunError
from stepwell.dialects import tir
from stepwell.dialects.text import parse_module
from stepwell.dialects.types import scalar_type
from stepwell.dialects.verify import verify_module
from stepwell.simulator.gpu import Emulator, kernel


def emulator(body, signature, blocks=1, threads=4, attributes="", target="nvptx"):
    """Several lengths go to x, y and z."""
    for name, sizes in (("thread", threads), ("block", blocks)):
        for axis, size in zip("xyz", sizes if isinstance(sizes, tuple) else [sizes], strict=False):
            body = (
                f'tir.for %{name[0]}{axis} in 0 to {size} thread "{name}Idx.{axis}" {{\n{body}\n}}'
            )
    text = f"""builtin.module attributes {{stepwell.target = "{target}"}} {{
      func.func private @k({signature}) attributes {{stepwell.gpu_kernel{attributes}}} {{
        {body}
        func.return
      }}
    }}"""
    verify_module(parse_module(text))
    return Emulator(text)


def aligned(values, dtype=None, skew=0):
    values = np.asarray(values, dtype)
    room = np.zeros(values.nbytes + 32, np.uint8)
    start = -room.ctypes.data % 16 + skew
    copy = room[start : start + values.nbytes].view(values.dtype)
    copy[:] = values
    return copy


def launch(body, blocks=1, threads=4, target="nvptx", **arrays):
    signature = ", ".join(f"%{n}: {tir.BufferType(a.shape, a.dtype)}" for n, a in arrays.items())
    built = emulator(body, signature, blocks, threads, target=target)
    return built.launch("k", [array.ctypes.data for array in arrays.values()])


def run(body, blocks=1, threads=4, size=None, **options):
    """On %a, which counts from 1, and %out, which starts as zeros."""
    size = size or int(np.prod(blocks) * np.prod(threads))
    a, out = aligned(np.arange(1, size + 1), "f4"), aligned(np.zeros(size), "f4")
    assert launch(body, blocks, threads, a=a, out=out, **options) is None
    return out.tolist()


def refused(message, *arguments, **options):
    with pytest.raises(RunError, match=message):
        run(*arguments, **options)


@pytest.fixture(params=["all blocks at once", "a block at a time"])
def batching(request, monkeypatch):
    if request.param == "a block at a time":
        monkeypatch.setattr(kernel, "BATCH_THREADS", 1)


def only(condition, body, name="c"):
    return f"%{name} = tir.test {condition} : i1\ntir.if %{name} {{\n{body}\n}}\n"


TILE = """
%tile = tir.alloc "shared" : !tir.buffer<4xf32>
%x = tir.load %a[%bx * 4 + %tx] : f32
"""


@pytest.mark.usefixtures("batching")
class TestSharedRaces:
    def test_a_read_after_a_write(self):
        body = f"""{TILE}
        tir.store %x, %tile[%tx]
        tir.barrier
        %y = tir.load %tile[3 - %tx] : f32 loc("reverse")
        tir.store %y, %out[%bx * 4 + %tx]"""
        assert run(body, 2) == [4, 3, 2, 1, 8, 7, 6, 5]
        message = (
            "node 'reverse': tir.load in kernel k: race on element 3 of shared buffer %tile: "
            "thread 0 of block 0 reads it, and thread 3 of block 0 writes it, "
            "with no barrier between"
        )
        refused(message, body.replace("tir.barrier", ""), 2)

    def test_a_write_after_the_last_iterations_read(self):
        body = """tir.for %k in 0 to 2 {
          %tile = tir.alloc "shared" : !tir.buffer<4xf32>
          %x = tir.load %a[%k * 4 + %tx] : f32
          tir.store %x, %tile[%tx]
          tir.barrier
          %y = tir.load %tile[3 - %tx] : f32
          tir.store %y, %out[%k * 4 + %tx]
          WAIT
        }"""
        assert run(body.replace("WAIT", "tir.barrier"), size=8) == [4, 3, 2, 1, 8, 7, 6, 5]
        refused("race.*thread 0 .* writes it.*thread 3 .* reads", body.replace("WAIT", ""), size=8)

    def test_writers_must_agree_and_may_then_read(self):
        body = f"""{TILE}
        %same = tir.load %a[%bx] : f32
        tir.store %same, %tile[0]
        %y = tir.load %tile[0] : f32
        tir.store %y, %out[%bx * 4 + %tx]"""
        assert run(body, 2) == [1] * 4 + [2] * 4
        refused("race on element 0.*different value", body.replace("store %same", "store %x"), 2)

    def test_a_barrier_orders_only_the_blocks_that_reach_it(self):
        body = f"""{TILE}
        tir.store %x, %tile[%tx]
        {only("%bx < 2", "tir.barrier")}
        %y = tir.load %tile[3 - %tx] : f32
        tir.store %y, %out[%bx * 4 + %tx]"""
        assert run(body, 2) == [4, 3, 2, 1, 8, 7, 6, 5]
        refused("race.* of block 2 reads it, and thread 3 of block 2 writes", body, 3)

    def test_views_of_different_types_meet(self):
        body = f"""{TILE}
        %bytes = tir.view %tile : !tir.buffer<16xi8>
        tir.store %x, %tile[%tx]
        tir.barrier
        %top = tir.load %bytes[15 - %tx * 4] : i8
        %y = tir.cast %top : i8 to f32
        tir.store %y, %out[%tx]"""
        assert run(body) == [0x40, 0x40, 0x40, 0x3F]
        refused("race on element 15 of shared buffer %bytes", body.replace("tir.barrier", ""))


@pytest.mark.usefixtures("batching")
class TestGlobalRaces:
    def test_between_blocks(self):
        body = "%x = tir.load %a[FROM] : f32\ntir.store %x, %out[%tx]"
        assert run(body.replace("FROM", "%tx"), 2)[:4] == [1, 2, 3, 4]
        message = "race on element 0 of global buffer %out.*different value.*nothing orders"
        refused(message, body.replace("FROM", "%bx * 4 + %tx"), 2)

    def test_a_barrier_orders_threads_and_not_blocks(self):
        body = """%x = tir.load %a[%bx * 4 + %tx] : f32
        tir.store %x, %out[%bx * 4 + %tx]
        tir.barrier
        %y = tir.load %out[FROM] : f32
        tir.barrier
        tir.store %y, %out[%bx * 4 + %tx]"""
        within = body.replace("FROM", "%bx * 4 + 3 - %tx")
        assert run(within, 2) == [4, 3, 2, 1, 8, 7, 6, 5]
        refused("race.*no barrier between", within.replace("tir.barrier", "", 1), 2)
        refused("race.*nothing orders", body.replace("FROM", "7 - %bx * 4 - %tx"), 2)

    def test_through_arguments_that_overlap(self):
        body, data = "%x = tir.load %a[%tx] : f32\ntir.store %x, %b[%tx]", aligned(range(16), "f4")
        assert launch(body, threads=8, a=data[:8], b=data[8:]) is None
        assert data.tolist() == [*range(8)] * 2
        with pytest.raises(RunError, match="race on element 0 of global buffer %b"):
            launch(body, threads=8, a=data[:8], b=data[4:12])


def has_race(accesses, shared):
    """By trying every pair. An access is (block, thread, epoch, cell, value or None), in order."""

    def is_read_back(k):
        return any(a[:4] == accesses[k][:4] and a[4] is not None for a in accesses[:k])

    for (i, a), (j, b) in itertools.permutations(enumerate(accesses), 2):
        concurrent = not shared if a[0] != b[0] else a[1] != b[1] and a[2] == b[2]
        if i != j and concurrent and a[3] == b[3] and a[4] is not None:
            if a[4] != b[4] and not (b[4] is None and is_read_back(j)):
                return True
    return False


def random_program(seed, shared):
    rng, lines, accesses, epochs = random.Random(seed), [], [], [0, 0]
    lines += ['%m = tir.alloc "shared" : !tir.buffer<12xf32>'] * shared
    for k in range(rng.randint(2, 5)):
        blocks = rng.choice([(0, 2), (0, 2), (0, 1), (1, 2)])
        threads = rng.choice([(0, 3), (0, 1), (1, 3), (2, 3)])
        where = f"%bx >= {blocks[0]} and %bx < {blocks[1]}"
        if rng.random() < 0.3:
            lines.append(only(where, "tir.barrier", f"w{k}"))
            epochs = [epoch + (b in range(*blocks)) for b, epoch in enumerate(epochs)]
        by_block, by_thread, first = rng.choice([0, 3]), rng.choice([0, 1]), rng.randint(0, 1)
        place, value = f"%m[%bx * {by_block} + %tx * {by_thread} + {first}]", None
        line = f"%v{k} = tir.load {place} : f32"
        if rng.random() < 0.6:
            value = rng.choice([1.0, 1.0, 2.0])
            line = f"%v{k} = arith.constant {value} : f32\ntir.store %v{k}, {place}"
        lines.append(only(f"{where} and %tx >= {threads[0]} and %tx < {threads[1]}", line, f"c{k}"))
        for b, t in itertools.product(range(*blocks), range(*threads)):
            accesses.append((b, t, epochs[b], b * by_block + t * by_thread + first, value))
    return "\n".join(lines), has_race(accesses, shared)


@pytest.mark.usefixtures("batching")
@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("count", [30, pytest.param(2500, marks=pytest.mark.sweep)])
def test_races_are_those_found_by_trying_every_pair(shared, count):
    verdicts = set()
    for seed in range(count):
        body, expected = random_program(seed, shared)
        try:
            found = launch(body, 2, 3, **{"unused" if shared else "m": aligned([0] * 12, "f4")})
        except RunError as error:
            found = str(error)
        assert ("race on" in found if found else False) == expected, f"{found}\n{body}"
        verdicts.add(expected)
    assert verdicts == {False, True}


@pytest.mark.parametrize("scope", ["global", "shared", "local"])
@pytest.mark.parametrize(("index", "element"), [("%tx + 1", 4), ("%tx - 1", -1), ("4", 4)])
def test_out_of_bounds(scope, index, element):
    made = (
        f'tir.alloc "{scope.replace("local", "stack")}"' if scope != "global" else "tir.view %out"
    )
    start = f"%b = {made} : !tir.buffer<4xf32>\n%x = tir.load %a[%tx] : f32\n"
    message = f"element {element} of {scope} buffer %b, which is out of bounds: it has 4"
    refused(f"writes {message}", f"{start}tir.store %x, %b[{index}]", size=8)
    refused(f"reads {message}", f"{start}%y = tir.load %b[{index}] : f32", size=8)
    right = f"{start}tir.store %x, %b[%tx]\n%y = tir.load %b[%tx] : f32\ntir.store %y, %out[%tx]"
    assert run(right) == [1, 2, 3, 4]


def test_a_view_is_bounded_by_its_source():
    body = """%row = tir.view %a at %tx * 8 : !tir.buffer<2xf32>
    %x = tir.load %row[1] : f32
    tir.store %x, %out[%tx]"""
    assert run(body, size=8)[:4] == [2, 4, 6, 8]
    refused("thread 3 .* element 1 of global buffer %row, which is out of bounds", body, size=7)


def test_what_is_masked_off_is_not_accessed():
    body = """%m = tir.test %tx * 4 + lane < 6 : vector<4xi1>
    %x = tir.masked_load %a[%tx * 4 + lane] where %m : vector<4xf32>
    tir.masked_store %x, %out[5 - %tx * 4 - lane] where %m"""
    assert run(body, size=6) == [6, 5, 4, 3, 2, 1]
    refused("thread 1 of block 0 reads element 6", body.replace("< 6", "< 7"), size=6)
    zeros = """%m = tir.test lane < 2 : vector<4xi1>
    %x = tir.masked_load %a[lane + 2] where %m : vector<4xf32>
    tir.store %x, %out[lane]"""
    assert run(zeros) == [3, 4, 0, 0]


def test_only_a_wide_access_needs_more_alignment():
    body = "%x = tir.load %a[%tx * 4 + lane] : vector<4xf32>\ntir.store %x, %out[%tx * 4 + lane]"
    a, out = aligned(range(20), "f4", skew=4), aligned([0] * 16, "f4")
    with pytest.raises(RunError, match=r"element 0 of global buffer %a, which is misaligned.* 16 "):
        launch(body, a=a, out=out)
    launch(body.replace("lane]", "lane + 1]", 1), a=a, out=out)
    assert out.tolist() == [*range(1, 17)]
    askew = "%v = tir.view %a at 2 : !tir.buffer<2xf32>\n%x = tir.load %v[0] : f32"
    refused("misaligned: an access of 4 bytes", askew)


def test_every_thread_must_reach_a_barrier():
    message = r"thread \(0, 0\) of block 1 waits at a barrier that thread \(0, 1\) of block 1 does"
    refused(message, only("%ty + %bx < 2", "tir.barrier"), 2, (2, 2))
    refused("does not reach", "tir.for %i in 0 to %tx + 1 { tir.barrier }")
    assert run("tir.for %i in 0 to %bx + 1 { tir.barrier }", 2) == [0] * 8


def test_shuffles():
    body = "%x = tir.load %a[%tx] : f32\n%y = tir.shuffle %x xor 2 : f32\ntir.store %y, %out[%tx]"
    assert run(only("%tx < 4", body), threads=6) == [3, 4, 1, 2, 0, 0]
    refused("thread 1 .* shuffle for thread 3 .* does not reach", only("%tx < 3", body))
    refused("thread 4 .* number 6, and a block has only 6", body, threads=6)
    far = body.replace("xor 2", "xor 32")
    refused("beyond its warp of 32", far, threads=64)
    assert run(far, threads=64, target="rocm -mcpu=gfx90a") == [*range(33, 65), *range(1, 33)]


@pytest.mark.parametrize("scope", ["shared", "stack"])
class TestUnwrittenMemory:
    def start(self, scope):
        """%y is twice %x, but for thread 3."""
        return f"""%b = tir.alloc "{scope}" : !tir.buffer<4xf32>
        %x = tir.load %a[%tx] : f32
        {only("%tx < 3", "tir.store %x, %b[%tx]")}
        %r = tir.load %b[%tx] : f32
        %y = arith.addf %r, %x : f32
        """

    @pytest.mark.parametrize(
        ("use", "message"),
        [
            ("tir.store %y, %out[%tx]", "stores in global buffer %out"),
            ("%p = tir.cmp lt %y, %x : i1\ntir.if %p { }", "branches on"),
            ('%p = tir.cmp lt %x, %y : i1\ntir.check %p "no"', "checks"),
            (
                "%i = tir.cast %y : f32 to index\n%z = tir.load %a[%i] : f32",
                "makes an address from",
            ),
            ("%i = tir.cast %y : f32 to index\ntir.for %j in 0 to %i { }", "bounds a loop by"),
        ],
    )
    def test_is_a_fault_only_where_it_matters(self, scope, use, message):
        origin = r"element 3 of \w+ buffer %b, which nothing has written"
        refused(f"thread 3 of block 0 {message} a value.*{origin}", self.start(scope) + use, size=9)
        out = run(self.start(scope) + only("%tx < 3", use, "d"), size=9)
        assert out[:4] == ([2, 4, 6, 0] if "store" in use else [0] * 4)

    def test_may_be_selected_away(self, scope):
        body = f"""{self.start(scope)}
        %p = tir.cmp lt %x, %y : i1
        %q = arith.andi %p, %c : i1
        %z = tir.select %q, %y, %x : f32
        tir.store %z, %out[%tx]"""
        assert run(body) == [2, 4, 6, 4]
        refused("nothing has written", body.replace("select %q", "select %p"))

    def test_is_followed_through_memory_and_shuffles(self, scope):
        body = f"""{self.start(scope)}
        %kept = tir.alloc "stack" : !tir.buffer<1xf32>
        tir.store %y, %kept[0]
        %z = tir.load %kept[0] : f32
        %w = tir.shuffle %z xor 1 : f32
        tir.store %w, %out[%tx]"""
        refused("thread 2 .* element 3 of .* %b, which nothing has written", body)

    def test_is_unwritten_again_in_each_iteration(self, scope):
        body = f"""tir.for %k in 0 to 2 {{
          %b = tir.alloc "{scope}" : !tir.buffer<4xf32>
          %x = tir.load %a[%tx] : f32
          {only("%k < 1", "tir.store %x, %b[%tx]")}
          %y = tir.load %b[%tx] : f32
          tir.store %y, %out[%tx]
        }}"""
        refused("nothing has written", body)
        assert run(body.replace("%k < 1", "%k < 2")) == [1, 2, 3, 4]


@pytest.mark.usefixtures("batching")
def test_every_axis_of_the_grid():
    body = """%n = tir.index ((((%bz * 3 + %by) * 2 + %bx) * 2 + %tz) * 2 + %ty) * 3 + %tx : index
    %x = tir.cast %n : index to f32
    tir.store %x, %out[%n]"""
    assert run(body, (2, 3, 2), (3, 2, 2)) == [*range(144)]


def test_loops_and_branches_that_diverge():
    body = """%sum = tir.alloc "stack" : !tir.buffer<1xf32>
    %zero = arith.constant 0.0 : f32
    tir.store %zero, %sum[0]
    tir.for %i in %tx to %tx * 2 {
      %even = tir.test %i mod 2 < 1 : i1
      %term = tir.if %even -> f32 {
        %x = tir.load %a[%i] : f32
        tir.yield %x
      } else {
        %y = arith.constant 100.0 : f32
        tir.yield %y
      }
      %old = tir.load %sum[0] : f32
      %new = arith.addf %old, %term : f32
      tir.store %new, %sum[0]
    }
    %total = tir.load %sum[0] : f32
    tir.store %total, %out[%tx]"""
    assert run(body, size=6)[:4] == [0, 100, 103, 205]


def test_while_and_copy():
    body = """%flag = tir.alloc "stack" : !tir.buffer<1xi1>
    %own = tir.alloc "stack" : !tir.buffer<1xf32>
    %from = tir.view %a at %tx * 4 : !tir.buffer<1xf32>
    %to = tir.view %out at %tx * 4 : !tir.buffer<1xf32>
    tir.copy 4 bytes from %from to %own
    %true = arith.constant true
    tir.store %true, %flag[0]
    tir.while %flag {
      %x = tir.load %own[0] : f32
      %y = arith.addf %x, %x : f32
      tir.store %y, %own[0]
      %limit = arith.constant 7.0 : f32
      %more = tir.cmp lt %y, %limit : i1
      tir.store %more, %flag[0]
    }
    tir.copy 4 bytes from %own to %to"""
    assert run(body) == [8, 8, 12, 8]
    refused("out of bounds", body.replace("4 bytes", "5 bytes"))


def test_sizes_are_bound_by_the_last_arguments():
    body = only("%bx * 4 + %tx < %n", "%x = tir.load %a[%bx * 4 + %tx] : f32\n"
                "tir.store %x, %out[%bx * 4 + %tx]")  # fmt: skip
    signature = "%a: !tir.buffer<(N)xf32>, %out: !tir.buffer<(M)xf32>, %n: index, %m: index"
    built = emulator(body, signature, "(%n + 3) floordiv 4", 4, ', stepwell.symbols = ["N", "M"]')

    def copied(n, m):
        a, out = aligned(range(1, 12), "f4"), aligned([0] * 11, "f4")
        built.launch("k", [a.ctypes.data, out.ctypes.data, n, m])
        return np.count_nonzero(out)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(copied, range(12), range(12))) == [*range(12)]
    with pytest.raises(RunError, match="writes element 8 of global buffer %out"):
        copied(9, 8)


def test_a_failed_check_is_returned_and_may_stop_its_threads():
    body = """%ok = tir.test %tx < 3 : i1
    %x = tir.load %a[%tx] : f32
    %high = tir.test %tx >= 2 : i1
    tir.if %high { tir.check %ok "first" STOP }
    tir.barrier
    tir.check %ok "second"
    tir.store %x, %out[%tx]"""
    for stop, expected in (("", [1, 2, 3, 4]), ("stop", [1, 2, 0, 0])):
        a, out = aligned([1, 2, 3, 4], "f4"), aligned([0] * 4, "f4")
        assert launch(body.replace("STOP", stop), a=a, out=out) == "first"
        assert out.tolist() == expected
    assert run(body.replace("STOP", "stop"), threads=3) == [1, 2, 3]


NAN, INF = math.nan, math.inf


@pytest.mark.parametrize(
    ("op", "given", "operands", "gives", "expected"),
    [
        ("arith.addf %0, %1 : f32", "f4", [[2**24], [1]], "f4", [2**24]),
        ("arith.addf %0, %1 : f16", "f2", [[2048, 6e4], [1, 6e4]], "f2", [2048, INF]),
        ("tir.muladd %0, %1, %2 : f32", "f4", [[4097], [4097], [-(2**24)]], "f4", [8193]),
        (
            "tir.muladd %0, %1, %2 : f64",
            "f8",
            [[2**30 + 1, INF], [2**30 + 1, 2], [-(2**60), 1]],
            "f8",
            [2**31 + 1, INF],
        ),
        ("arith.maximumf %0, %1 : f32", "f4", [[0, -0.0, 1], [-0.0, 0, NAN]], "f4", [0, 0, NAN]),
        ("arith.minimumf %0, %1 : f32", "f4", [[0, -0.0], [-0.0, 0]], "f4", [-0.0, -0.0]),
        ("math.roundeven %0 : f32", "f4", [[0.5, 1.5, -2.5]], "f4", [0, 2, -2]),
        ("math.erf %0 : f64", "f8", [[0.5]], "f8", [math.erf(0.5)]),
        ("math.powf %0, %1 : f32", "f4", [[-2, -2], [3, 0.5]], "f4", [-8, NAN]),
        ("arith.muli %0, %1 : i8", "i1", [[100], [3]], "i1", [44]),
        ("arith.divsi %0, %1 : i32", "i4", [[-7, 7], [2, -2]], "i4", [-3, -3]),
        ("arith.remsi %0, %1 : i32", "i4", [[-7, 7], [2, -2]], "i4", [-1, 1]),
        ("arith.divui %0, %1 : i64", "u8", [[2**64 - 2], [2]], "u8", [2**63 - 1]),
        ("arith.shrui %0, %1 : i8", "u1", [[200], [3]], "u1", [25]),
        ("arith.shrsi %0, %1 : i8", "i1", [[-56], [3]], "i1", [-7]),
        ("arith.maxui %0, %1 : i16", "u2", [[60000], [1]], "u2", [60000]),
        ("arith.addi %0, %1 : i1", "?", [[1, 1, 0], [1, 0, 0]], "?", [0, 1, 0]),
        ("tir.cmp ult %0, %1 : i1", "u1", [[1, 200], [200, 1]], "?", [1, 0]),
        ("tir.cmp ne %0, %1 : i1", "f4", [[NAN, 1], [NAN, 1]], "?", [1, 0]),
        ("tir.cast %0 : f32 to i8", "f4", [[300, -300, -1.9, NAN]], "i1", [127, -128, -1, 0]),
        ("tir.cast %0 : f32 to i64", "f4", [[INF, -INF]], "i8", [2**63 - 1, -(2**63)]),
        ("tir.cast unsigned %0 : f16 to i8", "f2", [[300, -3, 200]], "u1", [255, 0, 200]),
        ("tir.cast unsigned %0 : i8 to f32", "u1", [[200]], "f4", [200]),
        ("tir.cast unsigned %0 : i1 to i32", "?", [[1, 0]], "i4", [1, 0]),
        ("tir.cast %0 : i32 to i8", "i4", [[300]], "i1", [44]),
        ("arith.bitcast %0 : f32 to i32", "f4", [[1]], "i4", [0x3F800000]),
        ('tir.call_extern "cosf"(%0) : f32', "f4", [[1]], "f4", [math.cos(1)]),
        ('tir.call_extern "round"(%0) : f64', "f8", [[2.5, -0.5]], "f8", [3, -1]),
    ],
)
def test_arithmetic(op, given, operands, gives, expected):
    arrays = {f"in{k}": aligned(values, given) for k, values in enumerate(operands)}
    type_, out = scalar_type(np.dtype(given)), aligned([0] * len(expected), gives)
    loads = "".join(f"%{k} = tir.load %in{k}[%tx] : {type_}\n" for k in range(len(operands)))
    launch(f"{loads}%y = {op}\ntir.store %y, %out[%tx]", threads=len(out), out=out, **arrays)
    assert str(out.tolist()) == str(np.array(expected, gives).tolist())  # tells -0.0 from 0.0


def test_what_cannot_be_run_is_refused():
    call = '%x = tir.load %a[0] : f32\n%y = tir.call_extern "NAME"(%x) : f32 loc("odd")'
    refused(r"'odd'.*cannot call mine\(f32\)", call.replace("NAME", "mine"))
    refused(r"cannot call cos\(f32\)", call.replace("NAME", "cos"))
    refused("tir.static in kernel k: cannot be in a kernel", "%s = tir.static : !tir.buffer<1xf32>")
    with pytest.raises(RunError, match="there is no kernel 'j'"):
        emulator("", "").launch("j", [])
    with pytest.raises(RunError, match="takes 1 arguments, not 0"):
        emulator("", "%n: index").launch("k", [])
    with pytest.raises(RunError, match="is not given every size"):
        emulator("", "%a: !tir.buffer<(N)xf32>").launch("k", [0])
    with pytest.raises(IRError, match="needs a GPU as the target"):
        emulator("", "", target="llvm")
