"""Branches, loops, recursion and sizes known only in the run, from IR text."""

import gc
import os

import numpy as np
import pytest

from stepwell import reference
from stepwell._building import build
from stepwell.dialects.text import print_module
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.runtime.archive import read_archive
from stepwell.runtime.executable import Instance
from stepwell.support.errors import InputError, IRError, RunError
from stepwell.support.limits import MAX_CALL_DEPTH
from tests.harness import assert_match, normal, parsed, run_executable


def module_of(text):
    return parsed(text.replace("T<", "!relay.tensor<"))


def runners(text, levels=(0, 3)):
    """The reference, and the code at each level. One instance serves all of its calls."""
    module = module_of(text)
    found = [lambda *inputs: reference.run_module(module, list(map(np.asarray, inputs)), {})]
    for level in levels:
        instance = Instance(build(module.clone(), {}, Options(opt_level=level)).load())

        def run(*inputs, instance=instance):
            for position, array in enumerate(inputs):
                instance.set_input(position, array)
            instance.run()
            return list(map(instance.output, range(len(instance.executable.outputs))))

        found.append(run)
    return found


def check(text, oracle, *cases, levels=(0, 3)):
    for run in runners(text, levels):
        for inputs in cases:
            assert_match(run(*inputs), list(map(np.asarray, oracle(*inputs))))


BRANCH = """
func.func @main(%c: T<i1>, %x: T<(N)xf32>) -> (T<(K)xf32>, T<(N)xf32>) {
  %e = relay.exp %x : T<(N)xf32>
  %y, %z = relay.if %c -> T<(K)xf32>, T<(N)xf32> binds ["K"] {
    %twice = relay.concat %e, %x axis 0 : T<(N * 2)xf32>
    relay.yield %twice, %x
  } else {
    %fixed = relay.constant [1.0, 2.0, 3.0] : T<3xf32>
    %n = relay.negative %e : T<(N)xf32>
    relay.yield %fixed, %n
  }
  %r = relay.relu %y : T<(K)xf32>
  func.return %r, %z : T<(K)xf32>, T<(N)xf32>
}
"""


def branch(c, x):
    if c:
        return np.maximum(np.concatenate([np.exp(x), x]), 0), x
    return np.float32([1, 2, 3]), -np.exp(x)


def test_branches_may_give_different_sizes():
    check(BRANCH, branch, *((c, normal(n)) for n in (3, 0, 1000, 1) for c in (True, False)))


FIBONACCI = """
func.func @main(%most: T<i64>) -> (T<(K)xi64>, T<i64>, T<i64>) {
  %zero = relay.constant [0] : T<i64>
  %one = relay.constant [1] : T<i64>
  %go = relay.less %zero, %most : T<i1>
  %p, %q, %r, %s, %all = relay.loop %i while %go
      carry (%a = %zero, %b = %one, %u = %zero, %v = %one)
      -> T<i64>, T<i64>, T<i64>, T<i64>, T<(K)xi64> binds ["K"] {
    %sum = relay.add %a, %b : T<i64>
    %again = relay.less %b, %most : T<i1>
    relay.yield %again, %b, %sum, %v, %u, %a
  }
  func.return %all, %r, %s : T<(K)xi64>, T<i64>, T<i64>
}
"""


def fibonacci(most):
    numbers, a, b = [], 0, 1
    while a < most:
        numbers.append(a)
        a, b = b, a + b
    return np.array(numbers, np.int64), len(numbers) % 2, 1 - len(numbers) % 2


def test_a_loop_stacks_rows_and_may_swap_what_it_carries():
    check(FIBONACCI, fibonacci, (10,), (0,), (10**18,), (2,))


GROWING = """
func.func @main(%x: T<(N)x2xf32>) -> (T<(L)x2xf32>, T<(N)x3xi64>) {
  %y, %table = relay.loop %i < N carry (%kept = %x) -> T<(L)x2xf32>, T<(N)x3xi64> binds ["L"] {
    %total = relay.reduce %kept kind "sum" axes [0] : T<1x2xf32>
    %row = relay.tanh %total : T<1x2xf32>
    %more = relay.concat %kept, %row axis 0 : T<(L + 1)x2xf32>
    %products = relay.loop %j < 3 -> T<3xi64> {
      %product = relay.multiply %i, %j : T<i64>
      relay.yield %product
    }
    relay.yield %more, %products
  }
  func.return %y, %table : T<(L)x2xf32>, T<(N)x3xi64>
}
"""


def growing(x):
    table = np.outer(np.arange(len(x)), np.arange(3))
    for _ in range(len(x)):
        x = np.concatenate([x, np.tanh(x.sum(0, keepdims=True))])
    return x, table


def test_loops_nest_and_what_they_carry_may_grow():
    check(GROWING, growing, *((normal(n, 2),) for n in (2, 0, 40, 1)))


REPEAT = """
func.func @repeat(%f: (T<4xf32>) -> T<4xf32>, %n: T<i64>, %x: T<4xf32>) -> T<4xf32> {
  %one = relay.constant [1] : T<i64>
  %done = relay.less %n, %one : T<i1>
  %y = relay.if %done -> T<4xf32> {
    relay.yield %x
  } else {
    %fewer = relay.subtract %n, %one : T<i64>
    %inner = relay.call @repeat(%f, %fewer, %x) : T<4xf32>
    %outer = relay.apply %f(%inner)
    relay.yield %outer
  }
  func.return %y : T<4xf32>
}
func.func @shift(%by: T<(M)xf32>, %x: T<(M)xf32>) -> T<(M)xf32> {
  %y = relay.add %x, %by : T<(M)xf32>
  func.return %y : T<(M)xf32>
}
func.func private @turn(%x: T<4xf32>) -> T<4xf32> {
  %y = relay.slice %x starts [3] steps [-1] : T<4xf32>
  func.return %y : T<4xf32>
}
func.func @main(%n: T<i64>, %x: T<4xf32>) -> T<4xf32> {
  %steps = relay.constant [1.0, 2.0, 3.0, 4.0] : T<4xf32>
  %add = relay.closure @shift(%steps) : (T<4xf32>) -> T<4xf32>
  %flip = relay.closure @turn() : (T<4xf32>) -> T<4xf32>
  %a = relay.call @repeat(%add, %n, %x) : T<4xf32>
  %b = relay.call @repeat(%flip, %n, %a) : T<4xf32>
  func.return %b : T<4xf32>
}
"""


def repeat(n, x):
    return [(x + n * np.float32([1, 2, 3, 4]))[:: -1 if n % 2 else 1]]


def test_a_recursive_function_takes_functions():
    x = np.float32([5, 6, 7, 8])
    check(REPEAT, repeat, (3, x), (0, x), (1200, x))


def test_endless_recursion_fails_the_run_and_the_next_one_works():
    (_, run), x = runners(REPEAT, [3]), np.zeros(4, np.float32)
    with pytest.raises(RunError, match="calls are nested over 5,000 deep"):
        run(MAX_CALL_DEPTH, x)
    assert_match(run(MAX_CALL_DEPTH - 1, x), repeat(MAX_CALL_DEPTH - 1, x))


HALVES = """
func.func @main(%x: T<(N)xf32>) -> T<1xf32> {
  %count = relay.sizes values [N] : T<i64>
  %two = relay.constant [2] : T<i64>
  %short = relay.less %count, %two : T<i1>
  %y = relay.if %short -> T<1xf32> {
    %sum = relay.reduce %x kind "sum" axes [0] : T<1xf32>
    relay.yield %sum
  } else {
    %left = relay.slice %x starts [0] steps [1] : T<(N floordiv 2)xf32>
    %right = relay.slice %x starts [N floordiv 2] steps [1] : T<(N - N floordiv 2)xf32>
    %a = relay.call @main(%left) : T<1xf32>
    %b = relay.call @main(%right) : T<1xf32>
    %difference = relay.subtract %a, %b : T<1xf32>
    relay.yield %difference
  }
  func.return %y : T<1xf32>
}
"""


def halves(x):
    if len(x) < 2:
        return [x.sum(keepdims=True)]
    return [halves(x[: len(x) // 2])[0] - halves(x[len(x) // 2 :])[0]]


def test_recursion_may_change_sizes_and_keeps_each_calls_tensors_apart():
    check(HALVES, halves, *((normal(n),) for n in (11, 0, 1, 64)))


FILL = """
func.func @main(%n: T<i64>, %x: T<f32>) -> T<(K)x(K)x(K)xf32> {
  relay.bind_size "K" %n
  %y = relay.broadcast_to %x : T<(K)x(K)x(K)xf32>
  func.return %y : T<(K)x(K)x(K)xf32>
}
"""


def test_a_size_from_data_is_checked():
    _, run = runners(FILL, [3])
    for count, message in (
        (-1, "not from 0 to"),
        (2**31, "not from 0 to"),
        (2**22, "not enough mem"),
    ):
        with pytest.raises(RunError, match=message):
            run(count, 1.0)
    assert_match(run(2, 7.0), [np.full((2, 2, 2), 7, np.float32)])


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="needs Linux's /proc")
def test_an_instance_frees_what_its_runs_allocated():
    def pages():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1])

    executable, before = build(module_of(FILL), {}, Options()).load(), pages()
    for _ in range(8):
        run_executable(executable, [216, 1.0])  # 40 MB
        gc.collect(0)
    assert (pages() - before) * os.sysconf("SC_PAGE_SIZE") < 150e6


def test_a_failed_kernel_ends_a_loop():
    text = """
    func.func @main(%x: T<3xi1>) -> T<(K)xi1> {
      %go = relay.constant [true] : T<i1>
      %seen = relay.loop %i while %go -> T<(K)xi1> binds ["K"] {
        %again = relay.take %x, %i axis 0 checked : T<i1>
        relay.yield %again, %again
      }
      func.return %seen : T<(K)xi1>
    }"""
    _, run = runners(text, [3])
    assert_match(run([True, False, True]), [np.array([True, False])])
    with pytest.raises(RunError, match="an index is outside axis 0"):
        run([True, True, True])


PAIR = """
func.func @main(%a: T<(N)x(M)xf32>, %b: T<(M)xf32>) -> T<(N)x(M)xf32> {
  %y = relay.add %a, %b : T<(N)x(M)xf32>
  func.return %y : T<(N)x(M)xf32>
}
"""


def test_an_archive_checks_that_named_sizes_agree(tmp_path):
    build(module_of(PAIR), {}, Options()).save(tmp_path / "m.tar")
    executable = read_archive(tmp_path / "m.tar")
    a, b = normal(3, 5), normal(5)
    assert_match(run_executable(executable, [a, b]), [a + b])
    message = r"'input_1' must have shape \[M\], with M = 5 from 'input_0', but has \[4\]"
    with pytest.raises(InputError, match=message):
        run_executable(executable, [a, normal(4)])


@pytest.mark.parametrize(
    "text, oracle, inputs",
    [
        (GROWING, growing, (normal(3, 2),)),
        (REPEAT, repeat, (3, normal(4))),
        (HALVES, halves, (normal(7),)),
    ],
    ids=["loops", "closures", "sizes"],
)
def test_every_level_parses_back_and_runs(text, oracle, inputs):
    module = module_of(text)
    for level in (Level.FUSED, Level.TE, Level.TIR, Level.LOW_TIR, Level.LLVM):
        lower(module, level, Options())
        assert print_module(parsed(print_module(module, generic=True))) == print_module(module)
        module = parsed(print_module(module))
    actual = run_executable(build(module, {}, Options()).load(), inputs)
    assert_match(actual, oracle(*inputs))


@pytest.mark.parametrize(
    "text, message",
    [
        (FILL.replace('relay.bind_size "K" %n', ""), "nothing tells the size K"),
        (FILL.replace('"K" %n', '"K" %n\nrelay.bind_size "K" %n'), "K is bound already"),
        (PAIR.replace("(N)", "(N + 1)"), "nothing tells the size N"),
    ],
    ids=["unbound", "twice", "part"],
)
def test_each_symbol_is_bound_once(text, message):
    with pytest.raises(IRError, match=message):
        build(module_of(text), {}, Options())
