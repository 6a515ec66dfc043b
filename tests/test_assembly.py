"""Code for machines that may not be at hand uses their full vectors, and spills no accumulator."""

import itertools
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
    "armv7": ("llvm -mtriple=armv7l-linux-gnueabihf -mcpu=cortex-a9", r"vmla.f32\s+(q\d+)", 16),
    "rv64gc": ("llvm -mtriple=riscv64-linux-gnu", r"fmadd.s\s+(f\w+)", 32),
    "rvv": ("llvm -mtriple=riscv64-linux-gnu -mattr=+v", r"vfmacc.vf\s+(v\d+)", 32),
}
ANY_MULTIPLY_ADD = re.compile(r"^\t(?:vfmadd|fmla|fmadd|vmla|vfmacc)", re.M)
VECTOR_ON_STACK = re.compile(
    r"%[xyz]mm.*\(%rsp\)|\(%rsp\).*%[xyz]mm|\b[qv]\d+.*\[sp|\(sp\)|, sp, #"
)
VECTOR_STORE = re.compile(r"vmov[au]ps\t%.mm\d+, .*\(|\tst(?:u?r|p|1)\t[q{]|\tvst1|\tfsw|\tvse32")
LOOP = re.compile(r"^(\.LBB\w+):.*\n((?:[\t ].*\n)*?)\t(?:j\w+|b\.?\w+|[bc]\w+\t.*,)\s+\1$", re.M)
LAYERS = {
    "pointwise": lambda net, x: net.conv(x, "conv", 128, 1),
    "strided": lambda net, x: net.conv(x, "conv", 128, 3, 2),
    "winograd": lambda net, x: net.conv(x, "conv", 128, 3),
    "dense": lambda net, x: net.node("MatMul", [x, net.weight("w", (24, 96), 0, 1)]),
}


def cases():
    for machine, layer in itertools.product(MACHINES, LAYERS):
        quick = (
            layer in ("pointwise", "dense") if machine in ("armv7", "rv64gc") else layer != "dense"
        )
        marks = () if quick and machine != "rvv" else pytest.mark.sweep
        yield pytest.param(machine, layer, marks=marks)


@pytest.mark.parametrize(("machine", "layer"), list(cases()))
def test_the_inner_loop_of_a_product(machine, layer):
    (target, full_width, registers), net = MACHINES[machine], Network()
    module, _ = imported(net.finish(LAYERS[layer](net, net.input("x", [1, 128, 24, 24]))))
    lower(module, Level.LLVM, Options(target))
    text = assembly(native_op(module).text.data, target_of(module))
    loops = [body for _, body in LOOP.findall(text)]
    products = [body for body in loops if not VECTOR_STORE.search(body)]  # transforms do store
    hottest = max(products, key=lambda body: len(ANY_MULTIPLY_ADD.findall(body)))
    accumulators = re.findall(full_width, hottest, re.M)
    assert len(accumulators) == len(ANY_MULTIPLY_ADD.findall(hottest))
    assert len(set(accumulators)) >= registers // 2
    assert not VECTOR_ON_STACK.search(hottest)
    if machine == "armv7":  # indices take one register, and only the pool divides by a call
        assert not re.search(r"\t(?:adc|sbc)", hottest)
        kernels = re.findall(r"^tir\..*?\.Lfunc_end", text, re.M | re.S)
        assert kernels and not re.search("__aeabi_u?[il]div", "".join(kernels))
