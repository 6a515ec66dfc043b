"""Code for machines that may not be at hand uses their full vectors, and spills no accumulator."""

import re

import pytest

from benchmarks.network import Network
from stepwell._building import native_op
from stepwell.dialects.module import target_of
from stepwell.lowering.llvm.codegen import assembly
from stepwell.lowering.pipelines import Level, Options, lower
from tests.harness import imported

MACHINES = {
    "avx2": ("llvm -mtriple=x86_64-linux-gnu -mcpu=haswell", r"vfmadd\w+ps\s.*(%ymm\d+)$", 16),
    "avx512": ("llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64-v4", r"vfmadd\w+ps\s.*(%zmm\d+)$", 32),
    "neon": ("llvm -mtriple=aarch64-linux-gnu -mcpu=neoverse-n1", r"fmla\s+(v\d+)\.4s", 32),
}
ANY_MULTIPLY_ADD = re.compile(r"^\t(?:vfmadd|fmla|fmadd)", re.M)
VECTOR_ON_STACK = re.compile(r"%[xyz]mm.*\(%rsp\)|\(%rsp\).*%[xyz]mm|\b[qv]\d+.*\[sp")
VECTOR_STORE = re.compile(r"vmov[au]ps\t%.mm\d+, .*\(|\tst(?:u?r|p|1)\t[q{]")
LOOP = re.compile(r"^(\.LBB\w+):.*\n((?:[\t ].*\n)*?)\t(?:j\w+|b\.\w+|cbnz.*,)\s+\1$", re.M)
LAYERS = {
    "pointwise": lambda net, x: net.conv(x, "conv", 128, 1),
    "strided": lambda net, x: net.conv(x, "conv", 128, 3, 2),
    "winograd": lambda net, x: net.conv(x, "conv", 128, 3),
}


@pytest.mark.parametrize("layer", LAYERS)
@pytest.mark.parametrize("machine", MACHINES)
def test_the_inner_loop_of_a_convolution(machine, layer):
    (target, full_width, registers), net = MACHINES[machine], Network()
    module, _ = imported(net.finish(LAYERS[layer](net, net.input("x", [1, 128, 24, 24]))))
    lower(module, Level.LLVM, Options(target))
    loops = [
        body for _, body in LOOP.findall(assembly(native_op(module).text.data, target_of(module)))
    ]
    products = [body for body in loops if not VECTOR_STORE.search(body)]  # transforms do store
    hottest = max(products, key=lambda body: len(ANY_MULTIPLY_ADD.findall(body)))
    accumulators = re.findall(full_width, hottest, re.M)
    assert len(accumulators) == len(ANY_MULTIPLY_ADD.findall(hottest))
    assert len(set(accumulators)) >= registers // 2
    assert not VECTOR_ON_STACK.search(hottest)
