"""Separate the steady state of a loop from its borders.

A test on padding or on the tail of a split is cheap once a tile and ruinous inside one. So the loop
around the tile gets a copy of its body for where the test holds throughout the tile, and keeps the
original for the rest. `tir-simplify` then removes the test from the first, and often from both.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, i1
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from stepwell.dialects import tir
from stepwell.dialects.locations import stamp
from stepwell.dialects.module import functions
from stepwell.dialects.tir.copying import Copier
from stepwell.dialects.tir.gpu import is_gpu_loop
from stepwell.passes.tir.scopes import facts_in_branches, facts_in_loop, is_in_sram
from stepwell.support.index import Expr, Facts, Index, Span, span_of, variable, variables_of
from stepwell.support.index.facts import normalize_condition

_TILE_KINDS = (tir.LoopKind.UNROLL, tir.LoopKind.VECTORIZE)


def _tests(
    block: Block, tile: dict[SSAValue, Span]
) -> Iterator[tuple[Index, dict[SSAValue, Span]]]:
    """Each condition under `block`, with the unrolled and vector loops around it."""
    for op in block.ops:
        if isinstance(op, tir.TestOp) and op.result.type == i1:
            yield from ((condition, tile) for condition in op.indices)
        inside = tile
        if isinstance(op, tir.ForOp) and op.kind in _TILE_KINDS:
            begin, end = op.indices
            inside = {**tile, op.counter: Span(begin, end - begin)}
        for region in op.regions:
            yield from _tests(region.block, inside)


def _steady_conditions(loop: tir.ForOp) -> list[Expr]:
    """Conditions on the loop's counter, under each of which some test inside always holds."""
    inner = list(loop.body.walk())
    innermost = all(op.kind in _TILE_KINDS for op in inner if isinstance(op, tir.ForOp))
    defined_inside: set[SSAValue] = {value for op in inner for value in op.results}
    defined_inside |= {op.counter for op in inner if isinstance(op, tir.ForOp)}
    strongest: dict[Expr, int] = {}
    for condition, tile in _tests(loop.body.block, {}):
        if (span := span_of(condition, tile)) is None:
            continue
        steady = normalize_condition(span.start)
        used = variables_of(steady)
        if not isinstance(steady, Expr) or loop.counter not in used or defined_inside & set(used):
            continue
        if span.extent != 1 or (innermost and _cut_point(loop, steady) is not None):
            terms = Expr(steady.terms)
            strongest[terms] = min(steady.constant, strongest.get(terms, steady.constant))
    return [Expr(terms.terms, constant) for terms, constant in strongest.items()]


def _cut_point(loop: tir.ForOp, condition: Expr) -> int | None:
    """The iteration at which the condition changes, if the loop can simply be cut there."""
    if loop.kind is tir.LoopKind.SERIAL and all(isinstance(bound, int) for bound in loop.indices):
        if condition - condition.constant == variable(loop.counter):
            return -condition.constant
        if condition - condition.constant == -variable(loop.counter):
            return condition.constant + 1
    return None


def _partition_block(block: Block, facts: Facts, depth: int) -> None:
    for op in list(block.ops):
        if isinstance(op, tir.IfOp):
            for region, inside in zip(op.regions, facts_in_branches(op, facts), strict=True):
                _partition_block(region.block, inside, depth)
        elif isinstance(op, tir.ForOp) and op.kind not in _TILE_KINDS and depth > 0:
            _partition_loop(op, _steady_conditions(op), facts, depth)


def _partition_loop(loop: tir.ForOp, conditions: list[Expr], facts: Facts, depth: int) -> None:
    inside = facts_in_loop(loop, facts)
    conditions = [condition for condition in conditions if inside.decide(condition) is None]
    for condition in conditions if depth > 0 else ():
        if (cut := _cut_point(loop, condition)) is not None:
            assert loop.parent is not None
            (begin, end), second = loop.indices, loop.clone()
            loop.parent.insert_op_after(second, loop)
            loop.set_indices([begin, cut])
            second.set_indices([cut, end])
            for part in (loop, second):
                _partition_loop(part, _steady_conditions(part), facts, depth - 1)
            return
    _specialise(loop.body.block, conditions, inside, depth)


def _specialise(block: Block, conditions: list[Expr], facts: Facts, depth: int) -> None:
    """Give the block one version for where the first condition holds, and one for elsewhere."""
    conditions = [condition for condition in conditions if facts.decide(condition) is None]
    if not conditions or depth <= 0:
        _partition_block(block, facts, depth)
        return
    ops, steady, border = list(block.ops), Block(), Block()
    Copier().copy(ops, border)
    steady.add_ops(map(block.detach_op, ops))
    test = tir.TestOp(conditions[:1])
    branch = tir.IfOp(test.result, steady, border)
    block.add_ops([test, branch])
    for op in (test, branch):
        stamp(op, ops[0].location)
    for version, inside in zip((steady, border), facts_in_branches(branch, facts), strict=True):
        _specialise(version, conditions[1:], inside, depth - 1)


@dataclass(frozen=True)
class PartitionLoopsPass(ModulePass):
    """Split loops so that their steady state is free of padding and tail tests."""

    name = "tir-partition-loops"
    max_depth: int = 4
    """The most splits around any one statement; code grows by at most 2 to this power."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            # An accelerator pads as it loads, and needs each loop nest whole to see that.
            # The threads of a GPU must stay together, and a test costs them little.
            if not any(is_in_sram(inner) or is_gpu_loop(inner) for inner in function.walk()):
                _partition_block(function.body.block, Facts(), self.max_depth)
