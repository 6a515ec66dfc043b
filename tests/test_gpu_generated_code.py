"""The CUDA C and LLVM IR of whole layers and of awkward kernels, run on the CPU and on any GPU."""

import mmap

import numpy as np
import pytest

import stepwell
from stepwell import RunError
from stepwell.dialects.types import scalar_type
from stepwell.lowering.gpu.llvm_indices import reciprocal
from stepwell.lowering.pipelines import Level, Options, lower
from tests.gpu_on_cpu import replace_emulator, run_generated
from tests.gpu_runners import RUNNERS, Runner, kernel_module, mostly_swept
from tests.harness import assert_match, imported, normal, run_onnxruntime, small_network
from tests.random_kernels import RandomAccesses, random_indices
from tests.test_gpu_schedules import LAYERS, check, run, with_random_knobs
from tests.test_random_graphs import seeds
from tests.transformers import bert

sweep = pytest.mark.sweep
TARGET = "nvptx -multiprocessors=2"


@pytest.fixture(params=["cuda", "nvptx"])
def cpu(request, monkeypatch):
    replace_emulator(monkeypatch, request.param)
    return stepwell.device("emulate")


@pytest.fixture(params=RUNNERS)
def runner(request, gpu_target):
    return Runner(*request.param, gpu_target)


@pytest.mark.parametrize("name", mostly_swept(LAYERS, "convolution", "softmax of one row"))
def test_each_default_schedule(name, cpu):
    check(*LAYERS[name](), cpu, TARGET)


@sweep
def test_whole_models(cpu):
    check(*bert(2, 10, 2, 8, 14), cpu, TARGET)
    check(model := small_network(), {model.graph.input[0].name: normal(1, 3, 12, 12)}, cpu, TARGET)


@pytest.mark.parametrize("seed", seeds(0, 2 * len(LAYERS)))
def test_any_mix_of_knobs(seed, cpu):
    model, inputs = LAYERS[name := [*LAYERS][seed % len(LAYERS)]]()
    module, weights = imported(model)
    lower(module, Level.FUSED, Options(TARGET, weights=weights))
    knobs = with_random_knobs(module, seed)
    actual = run(module, weights, inputs.values(), cpu, TARGET)
    assert_match(actual, run_onnxruntime(model, inputs), 2e-5, f"{name}: {knobs}")


@pytest.mark.parametrize("seed", seeds(1, 40))
def test_indices_near_the_limit_of_32_bits(seed, runner):
    body, expected = random_indices(seed, blocks=3, threads=20, count=24)
    actual = runner.kernel(body, {}, expected, blocks=3, threads=20)
    np.testing.assert_array_equal(actual, expected, body)


@pytest.mark.parametrize("runner", RUNNERS[1:], indirect=True)
@pytest.mark.parametrize("seed", seeds(1, 40))
def test_accesses_keep_their_order(seed, runner, gpu_target):
    made = RandomAccesses(seed)
    a = np.random.default_rng(seed).integers(-(2**31), 2**31, 3 * made.CELLS * made.THREADS, "i4")
    expected = Runner("nvptx", "emulate", gpu_target).kernel(made.body, {"a": a}, a)
    np.testing.assert_array_equal(runner.kernel(made.body, {"a": a}, a), expected, made.body)


def test_a_reciprocal_divides_every_number_in_its_range():
    for divisor in (3, 7, 28, 49, 784, 3136):
        for most in (0, divisor - 1, divisor, 255, 25087, 2**15 - 1):
            multiplier, shift = reciprocal(divisor, most)
            x = np.arange(most + 1, dtype=np.uint32)
            np.testing.assert_array_equal(x * np.uint32(multiplier) >> shift, x // divisor)
    assert reciprocal(7, 2**31 - 1) is None


@pytest.mark.parametrize("kind", ["cuda", "nvptx"])
def test_a_buffer_of_more_than_2_to_the_32_elements(kind):
    try:  # pages that are never touched take no memory
        large = np.frombuffer(mmap.mmap(-1, 3 * 2**31 + 4), np.int8)
    except OSError as error:
        pytest.skip(f"cannot reserve 6 GB of addresses: {error}")
    for k in range(4):
        large[k * 2**31 + k] = k + 1
    body = f"%x = tir.load %a[%tx * {2**31 + 1}] : i8\ntir.store %x, %out[%tx]"
    out = np.zeros(4, np.int8)
    run_generated(kernel_module(body, kind, {"a": large}, {"out": out}), kind, [large, out])
    assert out.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "dtype", mostly_swept(["bool", "int8", "int64", "float16", "float32", "float64"], "int64")
)
def test_shuffles_in_a_partial_warp_and_in_a_branch(dtype, runner):
    end = {"bool": 2, "float16": 2000}.get(dtype, 2**62)
    a = np.random.default_rng(0).integers(0, end, 40).astype(dtype)
    type_ = scalar_type(a.dtype)
    body = f"""%x = tir.load %a[%tx] : {type_}
    %y = tir.shuffle %x xor 4 : {type_}
    %some = tir.test %tx mod 4 < 2 : i1
    %z = tir.if %some -> {type_} {{
      %w = tir.shuffle %y xor 1 : {type_}
      tir.yield %w
    }} else {{
      tir.yield %y
    }}
    tir.store %z, %out[%tx]"""
    expected = a[[k ^ 4 ^ (k % 4 < 2) for k in range(40)]]
    np.testing.assert_array_equal(runner.kernel(body, {"a": a}, a, threads=40), expected)


def test_a_barrier_orders_global_memory(runner):
    body = """%x = tir.load %a[%tx] : i32
    tir.store %x, %out[%tx]
    tir.for %k in 0 to 3 {
      tir.barrier
      %left = tir.load %out[(%tx + 63) mod 64] : i32
      %own = tir.load %out[%tx] : i32
      %sum = arith.addi %left, %own : i32
      tir.barrier
      tir.store %sum, %out[%tx]
    }"""
    expected = a = np.arange(64, dtype=np.int32) ** 2
    for _ in range(3):
        expected = expected + np.roll(expected, 1)
    np.testing.assert_array_equal(runner.kernel(body, {"a": a}, a, threads=64), expected)


@pytest.mark.parametrize("stop", ["stop", pytest.param("", marks=sweep)])
def test_a_check_that_fails_before_a_barrier_hangs_nothing(stop, runner):
    body = f"""%x = tir.load %a[%tx] : i32
    %limit = arith.constant 40 : i32
    %ok = tir.cmp lt %x, %limit : i1
    tir.check %ok "too large" {stop}
    tir.barrier
    tir.check %ok "a later failure"
    tir.store %x, %out[%tx]"""
    a = np.arange(64, dtype=np.int32)
    with pytest.raises(RunError, match="too large"):
        runner.kernel(body, {"a": a}, a, threads=64)


@sweep
def test_a_while_loop_whose_length_varies(runner):
    body = """%more = tir.alloc "stack" : !tir.buffer<1xi1>
    %first = tir.load %a[%tx] : i32
    tir.store %first, %out[%tx]
    %true = arith.constant true
    tir.store %true, %more[0]
    tir.while %more {
      %x = tir.load %out[%tx] : i32
      %y = arith.addi %x, %x : i32
      tir.store %y, %out[%tx]
      %limit = arith.constant 7 : i32
      %below = tir.cmp lt %y, %limit : i1
      tir.store %below, %more[0]
    }"""
    a = np.int32([1, 2, 3, 5])
    assert runner.kernel(body, {"a": a}, a).tolist() == [8, 8, 12, 10]
