"""What NVIDIA's tools and LLVM's AMDGPU back end make of the generated code. It needs no GPU."""

import functools
import re
import struct
import subprocess
from typing import NamedTuple

import pytest

from benchmarks import models
from benchmarks.transformers import seeded_minilm
from stepwell._functions import lower_to
from stepwell.dialects.tir.gpu import gpu_kernels
from stepwell.lowering.gpu import cuda_source, llvm_kernels
from stepwell.lowering.gpu.kernels import kernel_symbol
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.support.nvcc import run_nvcc
from stepwell.targets.gpu import _AMD, _NVIDIA
from stepwell.targets.target import parse_target
from tests.edge_arithmetic import DTYPES, EXACT, EXPANDED, FROM_LIBRARY, on_all_pairs, scheduled
from tests.gpu_runners import needs_nvcc, needs_ptxas
from tests.harness import imported, small_network
from tests.test_gpu_schedules import LAYERS

sweep = pytest.mark.sweep
KINDS = [pytest.param("nvptx", marks=needs_ptxas), pytest.param("cuda", marks=needs_nvcc), "rocm"]


def target_for(kind, architecture):
    return f"{kind} -{'arch' if kind == 'cuda' else 'mcpu'}={architecture}"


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

    @functools.cached_property
    def binary(self):
        return self.generator.binary(self.source, self.gpu)


class Usage(NamedTuple):
    registers: int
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
    return {name: Usage(0, struct.unpack_from("<4xI", kd)[0]) for name, kd in descriptors.items()}


def compiled(kernels, folder):
    """What each kernel uses, once it is machine code."""
    gpu = kernels.gpu
    if gpu.kind == "rocm":
        usage = _usage_on_amd(kernels.binary, kernels.symbols)
    elif gpu.kind == "cuda":
        options = [*cuda_source.nvcc_options(gpu), "-Xptxas=-v"]
        usage = _reported_by_ptxas(run_nvcc(kernels.source, options).messages)
    else:
        (folder / "kernels.ptx").write_bytes(kernels.binary)
        command = ["ptxas", "-v", f"-arch={gpu.architecture}", "kernels.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        usage = _reported_by_ptxas(done.stderr)
    assert usage.keys() == kernels.symbols != set()
    return usage


def check_all_in_registers(model, target, folder):
    usage = compiled(Kernels.of_model(model, target), folder)
    print(f"{len(usage)} kernels, at most {max(u.registers for u in usage.values())} registers")
    assert {name: used for name, used in usage.items() if used.local_bytes} == {}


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
def test_each_layer_compiles_without_spills(name, option, kind, tmp_path):
    check_all_in_registers(LAYERS[name]()[0], kind + option, tmp_path)


def all_arithmetic(dtype, target, lanes):
    operations = EXACT | (EXPANDED if dtype == "float32" else {})
    if not target.startswith("rocm") and dtype != "float16":
        operations |= EXPANDED | FROM_LIBRARY
    schedule, tensors = scheduled(*on_all_pairs(dtype, operations, lanes), lanes)
    return Kernels(lower_to(Level.LOW_TIR, target, schedule, tensors, None, None)._module, target)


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
