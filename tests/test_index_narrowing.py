"""Indices that a 32-bit target computes in one register, run here against Python's integers."""

import ctypes
import itertools
import operator
import random

import llvmlite.binding as llvm
from llvmlite import ir
from xdsl.dialects.builtin import ModuleOp

from stepwell.lowering.llvm.indices import IndexEmitter
from stepwell.lowering.llvm.platforms import target_machine
from stepwell.lowering.llvm.ranges import IndexRanges, Range
from stepwell.lowering.llvm.values import INDEX, TargetModule
from stepwell.support.index import maximum, minimum, variable
from stepwell.targets.target import parse_target

BOUNDS = {"a": Range(0, 9), "b": Range(-(2**31), 2**31 - 1), "c": Range(-70_000, 2**31)}
NUMBERS = (1, 2, 3, 7, 64, 46_341, 2**31 - 1, 2**31, 2**32, 2**32 + 5)
POINTS = list(itertools.product(*((r.low, 1, r.high - 1, r.high) for r in BOUNDS.values())))


class GivenRanges(IndexRanges):
    def _variable(self, key, lanes):
        return BOUNDS[key]


def random_index(chance, depth):
    """An index, and its value at each of the points. Nothing in it overflows 64 bits."""
    if not depth:
        if chance.random() < 0.3:
            number = chance.choice(NUMBERS) * chance.choice((1, -1))
            return number, [number] * len(POINTS)
        k = chance.randrange(len(BOUNDS))
        return variable(list(BOUNDS)[k]), [point[k] for point in POINTS]
    while True:
        (a, xs), (b, ys) = (random_index(chance, d) for d in (depth - 1, chance.randrange(depth)))
        build = chance.choice(
            (operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, min, max)
        )
        if build in (operator.floordiv, operator.mod):
            if isinstance(b, int):
                b, ys = abs(b) or 1, [abs(b) or 1] * len(POINTS)
            else:
                b, ys = maximum(b, 1), [max(y, 1) for y in ys]
        values = list(map(build, xs, ys))
        if max(map(abs, values)) < 2**50:
            return {min: minimum, max: maximum}.get(build, build)(a, b), values


def test_random_indices_keep_their_values():
    chance, target, ranges = random.Random(0), parse_target("llvm"), GivenRanges(ModuleOp([]))
    cases, module = [random_index(chance, 1 + k % 3) for k in range(600)], TargetModule(target)
    for k, (index, _) in enumerate(cases):
        function = ir.Function(module, ir.FunctionType(INDEX, [INDEX] * len(BOUNDS)), f"f{k}")
        builder, values = ir.IRBuilder(function.append_basic_block()), function.args
        lookup = dict(zip(BOUNDS, values, strict=True)).get
        builder.ret(IndexEmitter(builder, lookup, lambda _: 0, ranges).emit(index))
    assert 100 < sum(ranges.of(index).fits_32_bits for index, _ in cases) < 500
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), target_machine(target))
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (1 + len(BOUNDS)))
    for k, (index, expected) in enumerate(cases):
        low, high = ranges.of(index)
        assert low <= min(expected) and max(expected) <= high, index
        compiled = signature(engine.get_function_address(f"f{k}"))
        assert [compiled(*point) for point in POINTS] == expected, index
