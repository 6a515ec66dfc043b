"""Products of any shape get a tile that fits the registers, on every width of vector."""

import math
import re

import pytest

from stepwell._building import native_op
from stepwell.dialects import tir
from stepwell.dialects.module import target_of
from stepwell.lowering.llvm.codegen import assembly
from stepwell.lowering.pipelines import Level, Options, lower
from tests.harness import imported, normal
from tests.test_assembly import ANY_MULTIPLY_ADD, LOOP, MACHINES, VECTOR_ON_STACK, VECTOR_STORE
from tests.transformers import Graph


def dense(*rows):
    g = Graph(x=normal(*rows, 64))
    return g.model(g.Relu(g.MatMul("x", g.weight(64, 96))))


def batched(*rows):
    g = Graph(x=normal(*rows, 64), y=normal(*rows[:-1], 64, 100))
    return g.model(g.MatMul("x", "y"))


def attention(*rows):
    g = Graph(q=normal(*rows, 64), k=normal(*rows[:-1], 64, 61), v=normal(*rows[:-1], 61, 64))
    return g.model(g.MatMul(g.Softmax(g.MatMul("q", "k")), "v"))


def lowered(model, level, target):
    module, _ = imported(model)
    lower(module, level, Options(target))
    return module


@pytest.mark.parametrize("rows", [(1, 197), (197, 1), (3, 77), (2, 1, 3, 23), (1, 1), (8, 1, 1201)])
@pytest.mark.parametrize("layer", [dense, batched, attention])
def test_bounds_inference_finds_the_tile(layer, rows):
    """Where it cannot, it gives a whole axis: the result is right, but all of it is unrolled."""
    module = lowered(layer(*rows), Level.TIR, MACHINES["avx2"][0])
    buffers = [op.result for op in module.walk() if isinstance(op, tir.AllocOp)]
    tiles = [b for b in buffers if re.match("matmul|product|weighted", b.name_hint or "")]
    assert tiles and all(math.prod(tile.type.shape) <= 16 * 8 for tile in tiles)


@pytest.mark.parametrize(("layer", "products"), [(dense, 1), (attention, 2)])
@pytest.mark.parametrize(
    "machine",
    [
        pytest.param(m, marks=pytest.mark.sweep if m in ("armv7", "rv64gc", "rvv") else ())
        for m in MACHINES
    ],
)
def test_accumulators_are_full_vectors_in_registers(machine, layer, products):
    target, full_width, registers = MACHINES[machine]
    module = lowered(layer(8, 192), Level.LLVM, target)
    loops = LOOP.findall(assembly(native_op(module).text.data, target_of(module)))
    sums = [body for _, body in loops if ANY_MULTIPLY_ADD.search(body) and is_clean(body)]
    accumulators = [set(re.findall(full_width, body, re.M)) for body in sums]
    # With so few registers, the queries of a panel divide evenly only into tiles of half of them.
    least = registers // 2 + (machine not in ("armv7", "rv64gc"))
    assert sum(len(names) >= least for names in accumulators) >= products


def is_clean(loop):
    return not VECTOR_STORE.search(loop) and not VECTOR_ON_STACK.search(loop)
