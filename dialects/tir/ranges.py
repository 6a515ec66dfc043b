"""Every value that an index takes in a block, from the loops and branches around it.

Intervals cannot see that the size of a tile and its padding change together. Tiles are few, so
this tries them all.
"""

import math
from collections.abc import Collection, Iterator
from typing import Any

from xdsl.ir import Block

from stepwell.dialects import tir
from stepwell.support.index import Facts, Index, substitute, variables_of

_MOST_POINTS = 1 << 12


def _context(block: Block) -> tuple[list[tir.ForOp], list[Index]]:
    """The loops around the block, outermost first, and the conditions that hold in it."""
    loops: list[tir.ForOp] = []
    conditions: list[Index] = []
    current: Block | None = block
    while current is not None and (op := current.parent_op()) is not None:
        if isinstance(op, tir.ForOp):
            loops.insert(0, op)
        elif isinstance(op, tir.IfOp) and isinstance(test := op.condition.owner, tir.TestOp):
            if current is op.then_region.block:
                conditions += test.indices
            elif len(test.indices) == 1:
                conditions.append(-1 - test.indices[0])
        current = op.parent
    return loops, conditions


def facts_in(block: Block) -> Facts:
    loops, conditions = _context(block)
    facts = Facts()
    for loop in loops:
        facts = facts.with_range(loop.counter, *loop.indices)
    return facts.assuming(*conditions)


def _points(loops: list[tir.ForOp], point: dict[Any, Index]) -> Iterator[dict[Any, Index]]:
    if not loops:
        yield point
        return
    begin, end = (substitute(bound, point) for bound in loops[0].indices)
    assert isinstance(begin, int) and isinstance(end, int)
    for value in range(begin, end):
        yield from _points(loops[1:], {**point, loops[0].counter: value})


def possible_values(index: Index, block: Block) -> Collection[int] | None:
    """A set that includes them all, and usually no others; None if they have no bound."""
    if isinstance(index, int):
        return [index]
    (loops, conditions), needed = _context(block), set(variables_of(index))
    for loop in reversed(loops):
        if loop.counter in needed:
            needed.update(variables_of(*loop.indices))
    loops, facts = [loop for loop in loops if loop.counter in needed], facts_in(block)
    counts = (facts.bounds(loop.indices[1] - loop.indices[0]).high for loop in loops)
    if len(loops) == len(needed) and math.prod(counts) <= _MOST_POINTS:
        known = [c for c in conditions if needed.issuperset(variables_of(c))]
        values = (
            substitute(index, point)
            for point in _points(loops, {})
            if all(Facts().proves(substitute(condition, point)) for condition in known)
        )
        return {value for value in values if isinstance(value, int)}
    low, high = facts.bounds(index)
    return None if math.isinf(high - low) else range(int(low), int(high) + 1)


def extremes(index: Index, block: Block) -> tuple[float, float]:
    """The least and the greatest of them. A block that never runs gives an empty range."""
    if (values := possible_values(index, block)) is None:
        return facts_in(block).bounds(index)
    if isinstance(values, range) and values:
        return values[0], values[-1]
    return min(values, default=math.inf), max(values, default=-math.inf)
