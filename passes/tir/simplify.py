"""Simplify indices from the ranges of the loops and branches around them, and act on it."""

# Facts flow from the outside in, so this is one walk rather than a set of patterns, each of which
# would have to gather them again.

from collections.abc import Iterable
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, i1
from xdsl.ir import Block, BlockArgument, Operation, OpResult
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.dead_code_elimination import is_trivially_dead

from stepwell.dialects import tir
from stepwell.dialects.module import ancestors, functions
from stepwell.dialects.tir.builder import constant_of
from stepwell.dialects.tir.copying import replace_variable
from stepwell.dialects.tir.gpu import is_gpu_loop
from stepwell.passes.tir.scopes import facts_in_branches, facts_in_loop, is_checked
from stepwell.support.index import Facts, Index, ceildiv, maximum, minimum, variable, variables_of
from stepwell.support.index.expr import coefficient_of
from stepwell.support.index.facts import normalize_condition


def _simplify_block(block: Block, facts: Facts) -> None:
    op = block.first_op
    while op is not None:
        previous, following = op.prev_op, op.next_op
        if _simplify_op(op, facts):
            op = following
        else:
            op = block.first_op if previous is None else previous.next_op
    for op in list(reversed(block.ops)):
        if _is_dead(op):
            block.erase_op(op)


def _is_dead(op: Operation) -> bool:
    if op.results:
        return not any(result.first_use for result in op.results) and is_trivially_dead(op)
    return isinstance(op, tir.ForOp | tir.IfOp) and not any(r.block.first_op for r in op.regions)


def _simplify_op(op: Operation, facts: Facts) -> bool:
    """False if the op gave way to its contents, which are still to be visited."""
    if isinstance(op, tir.ForOp):
        return _simplify_loop(op, facts)
    if isinstance(op, tir.IfOp):
        return _simplify_branch(op, facts)
    if isinstance(op, tir.TestOp) and is_checked(op):
        return True  # a check is there to catch mistakes, this pass's included
    if isinstance(op, tir.TestOp) and op.result.type == i1:
        _simplify_test(op, facts)
    elif isinstance(op, tir.IndexedOp):
        old = op.indices
        if (new := list(map(facts.simplify, old))) != old:
            op.set_indices(new)
    return True


def _open_conditions(test: tir.TestOp, facts: Facts) -> list[Index]:
    conditions = (normalize_condition(facts.simplify(condition)) for condition in test.indices)
    return [condition for condition in dict.fromkeys(conditions) if not facts.proves(condition)]


def _simplify_test(test: tir.TestOp, facts: Facts) -> None:
    conditions = _open_conditions(test, facts)
    if conditions and False not in map(facts.decide, conditions):
        test.set_indices(conditions)
    else:
        Rewriter.replace_op(test, arith.ConstantOp(IntegerAttr(int(not conditions), i1)))


def _replace_with_block(op: Operation, block: Block) -> None:
    yielded = block.last_op if op.results else None
    Rewriter.inline_block(block, InsertPoint.before(op))
    Rewriter.replace_op(op, [], yielded.operands if yielded else [])
    if yielded:
        Rewriter.erase_op(yielded)


def _simplify_branch(branch: tir.IfOp, facts: Facts) -> bool:
    if (taken := constant_of(branch.condition)) is not None:
        _replace_with_block(branch, branch.regions[0 if taken else 1].block)
        return False
    for region, inside in zip(branch.regions, facts_in_branches(branch, facts), strict=True):
        _simplify_block(region.block, inside)
    return True


def _simplify_loop(loop: tir.ForOp, facts: Facts) -> bool:
    _absorb_guard(loop, facts)
    begin, end = loop.indices
    if facts.proves(begin - end):
        Rewriter.erase_op(loop)
        return True
    if facts.simplify(end - begin) == 1 and not is_gpu_loop(loop):
        replace_variable(loop.counter, begin)
        loop.body.block.erase_arg(loop.counter)
        _replace_with_block(loop, loop.body.block)
        return False
    _simplify_block(loop.body.block, facts_in_loop(loop, facts))
    return not _absorb_guard(loop, facts)


def _may_differ_by_lane(key: object) -> bool:
    """Such a value cannot bound a loop, since all the lanes of a vector go round together."""
    if isinstance(key, BlockArgument):
        loops: Iterable[object] = [key.owner.parent_op()]
    else:
        loops = ancestors(key.owner) if isinstance(key, OpResult) else ()
    return any(isinstance(op, tir.ForOp) and op.kind is tir.LoopKind.VECTORIZE for op in loops)


def _is_on_gpu_threads(loop: tir.ForOp) -> bool:
    """Such a loop has one length wherever it stands, and even one iteration is a launch."""
    around = (loop, *ancestors(loop))
    return is_gpu_loop(loop) or (loop.thread is not None and any(map(is_gpu_loop, around)))


def _absorb_guard(loop: tir.ForOp, facts: Facts) -> bool:
    """Simplify the bounds, and turn `for i { if i < n {...} }` into a shorter loop."""
    begin, end = map(facts.simplify, loop.indices)
    if isinstance(count := loop.indices[1] - loop.indices[0], int):
        end = begin + count
    loop.set_indices([begin, end])
    test, guard = loop.body.block.first_op, loop.body.block.last_op
    if (
        not isinstance(test, tir.TestOp)
        or not isinstance(guard, tir.IfOp)
        or test.next_op is not guard
    ):
        return False
    if guard.condition is not test.result or not test.result.has_one_use():
        return False
    if guard.else_region.block.first_op is not None or _is_on_gpu_threads(loop):
        return False
    kept, absorbed = [], False
    for condition in _open_conditions(test, facts_in_loop(loop, facts)):
        slope = coefficient_of(condition, loop.counter) or 0
        rest = condition - variable(loop.counter) * slope
        new_begin = facts.simplify(maximum(begin, ceildiv(-rest, slope))) if slope > 0 else begin
        new_end = facts.simplify(minimum(end, rest // -slope + 1)) if slope < 0 else end
        any_length = loop.kind in (tir.LoopKind.SERIAL, tir.LoopKind.PARALLEL)
        uniform = not any(map(_may_differ_by_lane, variables_of(rest)))
        if slope and uniform and (any_length or isinstance(new_end - new_begin, int)):
            begin, end, absorbed = new_begin, new_end, True
        else:
            kept.append(condition)
    if absorbed:
        loop.set_indices([begin, end])
        test.set_indices(kept or [0])
    return absorbed


@dataclass(frozen=True)
class SimplifyPass(ModulePass):
    """Simplify indices, decide branches, shorten guarded loops, and drop trivial ones."""

    name = "tir-simplify"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in functions(op):
            _simplify_block(function.body.block, Facts())
