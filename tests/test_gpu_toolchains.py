"""What NVIDIA's tools and LLVM's AMDGPU back end make of the generated code. It needs no GPU."""

import functools
import re
import struct
import subprocess
from collections import Counter
from typing import NamedTuple

import numpy as np
import pytest

from benchmarks import models
from benchmarks.transformers import seeded_minilm
from stepwell import IRError, StepwellError, TargetError
from stepwell._functions import lower_to
from stepwell.dialects.tir.gpu import gpu_kernels
from stepwell.lowering.gpu import cuda_source, llvm_kernels
from stepwell.lowering.gpu.cuda_names import Names
from stepwell.lowering.gpu.cuda_prelude import HELPERS
from stepwell.lowering.gpu.kernels import kernel_symbol
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.support.nvcc import run_nvcc
from stepwell.targets.gpu import _AMD, _NVIDIA
from stepwell.targets.target import parse_target
from tests.edge_arithmetic import DTYPES, EXACT, EXPANDED, FROM_LIBRARY, on_all_pairs, scheduled
from tests.gpu_runners import kernel_module, needs_nvcc, needs_ptxas
from tests.harness import imported, single_op, small_network
from tests.random_kernels import RandomAccesses, random_indices
from tests.test_gpu_arithmetic import random_expressions
from tests.test_gpu_schedules import LAYERS, conv

sweep = pytest.mark.sweep
FAITHFUL = "-diag-suppress=177,186,550"
"""Unused values, and unsigned numbers compared with 0, are in the TIR too."""
KINDS = [pytest.param("nvptx", marks=needs_ptxas), pytest.param("cuda", marks=needs_nvcc), "rocm"]


class Kernels:
    def __init__(self, module, target):
        self.gpu, kernels = parse_target(target).gpu, gpu_kernels(module)
        self.symbols = set(map(kernel_symbol, kernels))
        self.generator = cuda_source if self.gpu.kind == "cuda" else llvm_kernels
        self.source = self.generator.source(kernels, self.gpu, [])

    @classmethod
    def of_model(cls, model, target):
        module, weights = imported(model)
        lower(module, Level.LOW_TIR, Options(target, weights=weights))
        return cls(module, target)

    @classmethod
    def of_schedule(cls, schedule, tensors, target):
        return cls(lower_to(Level.LOW_TIR, target, schedule, tensors, None, None)._module, target)

    @classmethod
    def of_body(cls, body, target, like, **grid):
        return cls(kernel_module(body, target, {"a": like}, {"out": like}, **grid), target)

    def assembly(self):
        return self.generator.assembly(self.source, self.gpu)

    @functools.cached_property
    def binary(self):
        return self.generator.binary(self.source, self.gpu)


class Usage(NamedTuple):
    registers: int | None
    """Only ptxas reports them."""
    local_bytes: int
    """Of the stack frame and the spills."""


def _reported_by_ptxas(messages):
    assert "warning" not in messages, messages
    found = re.findall(
        r"properties for (\w+)\s+(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes "
        r"spill loads\n.*Used (\d+) registers",
        messages,
    )
    return {name: Usage(int(count), sum(map(int, sizes))) for name, *sizes, count in found}


def _defined_in_elf(code):
    """The contents of each named object or function."""
    assert code[:4] == b"\x7fELF" and struct.unpack_from("<H", code, 18) == (224,)  # EM_AMDGPU
    start, size, count = struct.unpack_from("<Q10xHH", code, 40)
    sections = [struct.unpack_from("<4xI16xQQI", code, start + k * size) for k in range(count)]
    ((_, table, length, strings),) = (section for section in sections if section[0] == 2)
    return {
        code[sections[strings][1] + name :].partition(b"\0")[0].decode(): code[
            sections[home][1] + offset :
        ][:size]
        for name, home, offset, size in struct.iter_unpack("<I2xHQQ", code[table : table + length])
        if 0 < home < count and size
    }


def _usage_on_amd(code, symbols):
    defined = _defined_in_elf(code)
    assert symbols <= defined.keys()
    descriptors = {name[:-3]: data for name, data in defined.items() if name.endswith(".kd")}
    return {
        name: Usage(None, struct.unpack_from("<4xI", kd)[0]) for name, kd in descriptors.items()
    }


def compiled(kernels, folder):
    """What each kernel uses, once it is machine code."""
    gpu = kernels.gpu
    if gpu.kind == "rocm":
        usage = _usage_on_amd(kernels.binary, kernels.symbols)
    elif gpu.kind == "cuda":
        options = [*cuda_source.nvcc_options(gpu), "-Xptxas=-v", FAITHFUL]
        usage = _reported_by_ptxas(run_nvcc(kernels.source, options).messages)
    else:
        (folder / "kernels.ptx").write_bytes(kernels.binary)
        command = ["ptxas", "-v", f"-arch={gpu.architecture}", "kernels.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        usage = _reported_by_ptxas(done.stderr)
    assert usage.keys() == kernels.symbols != set()
    return usage


def check_all_in_registers(model, target, folder, but_bytes=0):
    usage = compiled(Kernels.of_model(model, target), folder)
    print(f"{len(usage)} kernels; registers:", sorted({used.registers for used in usage.values()}))
    assert {name: used for name, used in usage.items() if used.local_bytes > but_bytes} == {}


NETWORKS = {
    "resnet18": models.resnet18,
    "resnet50": models.resnet50,
    "resnet50 of 32": lambda: models.resnet50(shape=[32, *models.IMAGE[1:]]),
    "minilm": lambda: seeded_minilm(1)[0],
    "minilm of 32": lambda: seeded_minilm(32)[0],
}


@sweep
@pytest.mark.parametrize(
    "target",
    [
        *(pytest.param(f"nvptx -mcpu={sm}", marks=needs_ptxas) for sm in ("sm_80", "sm_90")),
        *(pytest.param(f"cuda -arch={sm}", marks=needs_nvcc) for sm in ("sm_80", "sm_90")),
        "rocm",
    ],
)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_whole_network_compiles_without_spills(name, target, tmp_path):
    check_all_in_registers(NETWORKS[name](), target, tmp_path)


@pytest.mark.parametrize("kind", KINDS)
def test_a_small_network_compiles_without_spills(kind, tmp_path):
    check_all_in_registers(small_network(), kind, tmp_path)


@sweep
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("option", ["", " -multiprocessors=1"])
@pytest.mark.parametrize("name", LAYERS)
def test_each_layer_keeps_its_arrays_in_registers(name, option, kind, tmp_path):
    """ptxas may choose to spill one word, if that lets it fit another block."""
    check_all_in_registers(LAYERS[name]()[0], kind + option, tmp_path, but_bytes=16)


def all_arithmetic(dtype, target, lanes):
    operations = EXACT | (EXPANDED if dtype == "float32" else {})
    if not target.startswith("rocm") and dtype != "float16":
        operations |= EXPANDED | FROM_LIBRARY
    return Kernels.of_schedule(*scheduled(*on_all_pairs(dtype, operations, lanes), lanes), target)


@sweep
@needs_nvcc
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("dtype", DTYPES)
def test_all_arithmetic_compiles(dtype, lanes, kind, tmp_path):
    assert len(compiled(all_arithmetic(dtype, kind, lanes), tmp_path)) == 1


@sweep
@pytest.mark.parametrize(
    "target",
    [
        *(pytest.param(f"nvptx -mcpu={name}", marks=needs_ptxas) for name in _NVIDIA),
        *(pytest.param(f"cuda -arch={name}", marks=needs_nvcc) for name in _NVIDIA),
        *(f"rocm -mcpu={name}" for name in _AMD),
    ],
)
def test_every_architecture(target, tmp_path):
    for model in (small_network(), LAYERS["argmax"]()[0]):
        check_all_in_registers(model, target, tmp_path)
    assert len(compiled(all_arithmetic("float16", target, 2), tmp_path)) == 1


@sweep
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(4))
def test_random_kernels_compile(seed, kind, tmp_path):
    made, (body, indices) = RandomAccesses(seed), random_indices(seed, 3, 20, 12)
    for kernels in (
        Kernels.of_body(made.body, kind, np.zeros(3 * made.CELLS * made.THREADS, np.int32)),
        Kernels.of_body(body, kind, indices, blocks=3, threads=20),
        Kernels.of_schedule(*scheduled(*random_expressions(seed), 1 + seed), kind),
    ):
        assert len(compiled(kernels, tmp_path)) == 1


@sweep
@pytest.mark.parametrize("kind", KINDS)
def test_an_array_stays_in_registers_though_its_loops_are_not_marked(kind, tmp_path):
    body = """%own = tir.alloc "stack" : !tir.buffer<24xf32>
    tir.for %i in 0 to %tx + 21 {
      %x = tir.load %a[%tx * 24 + %i] : f32
      tir.store %x, %own[%i]
    }
    tir.barrier
    tir.for %j in %tx to 21 {
      %y = tir.load %own[20 - %j] : f32
      tir.store %y, %out[%tx * 24 + %j]
    }"""
    (usage,) = compiled(Kernels.of_body(body, kind, np.zeros(96, np.float32)), tmp_path).values()
    assert usage.local_bytes == 0


@pytest.mark.parametrize(
    ("kind", "apart", "fused"),
    [
        ("nvptx", r"mul\.rn\.f32", r"fma\.rn\.f32"),
        pytest.param("cuda", r"mul\.rn\.f32", r"fma\.rn\.f32", marks=[needs_nvcc, sweep]),
        ("rocm", "v_mul_f32", "v_fmac?_f32"),
    ],
)
def test_only_a_muladd_is_fused(kind, apart, fused):
    """ptxas fuses a product unless its rounding is spelled out."""
    body = """%x = tir.load %a[%tx] : f32
    %square = arith.mulf %x, %x : f32
    %y = arith.addf %square, %x : f32
    %z = tir.muladd %y, %y, %x : f32
    tir.store %z, %out[%tx]"""
    assembly = Kernels.of_body(body, kind, np.zeros(4, np.float32)).assembly()
    assert len(re.findall(apart, assembly)) == len(re.findall(fused, assembly)) == 1


PRODUCTS = {
    "matmul": lambda: single_op("MatMul", *[np.zeros((4096, 4096), np.float32)] * 2, variable=2)[0],
    "convolution": lambda: conv((32, 128, 28, 28), 128, (3, 3), pads=[1] * 4)[0],
}


@sweep
@pytest.mark.parametrize("kind", KINDS[:2])
@pytest.mark.parametrize("name", PRODUCTS)
def test_a_large_product_is_mostly_multiply_adds(name, kind):
    entries = Kernels.of_model(PRODUCTS[name](), kind).assembly().split(".entry")
    ptx = max(entries, key=lambda entry: entry.count("fma."))
    counts = Counter(re.findall(r"^\s+(?:@!?%p\d+ )?([a-z][\w.]+)", ptx, re.M))

    def total(pattern):
        return sum(count for op, count in counts.items() if re.match(pattern, op))

    assert total(r"ld\.shared") == total(r"ld\.shared\.v4") <= total("fma") // 8
    assert total(r"ld\.global") == total(r"ld\.global\.nc") > total(r"ld\.global(?!.*v4)")
    assert total(r"st\.global") == total(r"st\.global\.v4") > 0
    assert total(r".*local|div|rem|(mul\.(lo|hi)|mad\.lo|shr)\..64") == 0


@sweep
@needs_nvcc
def test_no_variable_is_named_as_a_macro_or_as_what_a_kernel_calls():
    listed = run_nvcc("#include <cuda_fp16.h>", ["-E", "-Xcompiler=-dM"]).code.decode()
    macros = set(re.findall(r"^#define (\w+)(?![\w(])", listed, re.M))
    called = set(re.findall(r"(\w+)\(", all_arithmetic("float32", "cuda", 4).source))
    called -= {name for name in called if name in FROM_LIBRARY or name[:-1] in FROM_LIBRARY}
    taken = macros | {"atomicCAS", *HELPERS} | {name for name in called if name[:2] != "k0"}
    assert {"INFINITY", "fmaf"} <= taken
    assert {Names([]).fresh(name) for name in taken} & taken == set()


@sweep
@needs_ptxas
def test_a_kernel_takes_as_many_arguments_as_a_gpu_allows_and_no_more(tmp_path):
    def joined(count):
        return single_op("Concat", *[np.zeros((2, 1), np.int8)] * count, variable=count, axis=1)[0]

    assert len(compiled(Kernels.of_model(joined(510), "nvptx"), tmp_path)) == 1
    module, weights = imported(joined(511))
    with pytest.raises(IRError, match=r"'layer'.*would take 512 tensors.*a GPU allows 511"):
        lower(module, Level.LLVM, Options("nvptx", weights=weights))


def test_nvcc_that_is_missing_or_fails_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.delenv("CUDA_PATH", raising=False)
    with pytest.raises(TargetError, match=r"needs nvcc.*or use the target nvptx"):
        run_nvcc("", [])
    (nvcc := tmp_path / "bin/nvcc").parent.mkdir()
    for script, message in {
        "#!/bin/sh\necho no such type; exit 1": "could not compile the kernels:\nno such type",
        "#!/bin/sh\necho warning; echo 'k.cu(3): error: x'; exit 1": r"kernels:\nk.cu\(3\): error",
        "#!/bin/sh\n": "wrote no code",
        "not a program": "cannot run",
    }.items():
        nvcc.write_text(script)
        nvcc.chmod(0o700)
        with pytest.raises(StepwellError, match=message):
            run_nvcc("", [])
