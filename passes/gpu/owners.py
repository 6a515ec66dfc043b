"""Which thread of a block touches each element of a shared buffer, found by trying them all."""

import functools
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from stepwell.dialects import tir
from stepwell.dialects.module import ancestors
from stepwell.dialects.tir.gpu import Grid
from stepwell.dialects.tir.memory import buffer_type
from stepwell.dialects.types import lanes_of
from stepwell.passes.tir.scopes import is_checked
from stepwell.support.index import Facts, Index, ravel, variable, variables_of
from stepwell.support.index.expr import FloorDiv, Max, Min, Mod, Product, Variable, coefficient_of

Owners: TypeAlias = NDArray[np.int64]
"""For each element, a thread's number, `_NOBODY` or `_SEVERAL`."""
_NOBODY, _SEVERAL = -1, -2
_MOST_POINTS = 1 << 20
_OPERATIONS: dict[type, np.ufunc] = {
    FloorDiv: np.floor_divide,
    Mod: np.mod,
    Min: np.minimum,
    Max: np.maximum,
    Product: np.multiply,
}


def _evaluate(index: Index, values: Mapping[Any, Any]) -> Any:
    if isinstance(index, int):
        return index
    total = index.constant
    for atom, coefficient in index.terms.items():
        if isinstance(atom, Variable):
            term = values[atom.key]
        else:
            operands = (_evaluate(operand, values) for operand in atom.operands)
            term = functools.reduce(_OPERATIONS[type(atom)], operands)
        total = total + coefficient * term
    return total


def _conditions_for(op: Operation) -> list[Index]:
    """Some of what holds wherever the op runs, outermost first."""
    conditions: list[Index] = []
    for outer in reversed(list(ancestors(op))):
        if isinstance(outer, tir.ForOp):
            (begin, end), counter = outer.indices, variable(outer.counter)
            conditions += [counter - begin, end - 1 - counter]
        elif isinstance(outer, tir.IfOp) and isinstance(test := outer.condition.owner, tir.TestOp):
            if outer.then_region.is_ancestor(op):
                conditions += test.indices
            elif len(test.indices) == 1 and not is_checked(test):
                conditions.append(-1 - test.indices[0])
    return conditions


def _values_of(key: object, facts: Facts, element: Index, size: int) -> range | None:
    """A loop of symbolic length can go only as far as the buffer does."""
    low, high = facts.bounds(variable(key))
    if math.isinf(high - low) and (step := coefficient_of(element, key)):
        least, most = facts.bounds(element - variable(key) * step)
        ends = -most / step, (size - 1 - least) / step
        low, high = max(low, min(ends)), min(high, max(ends))
    return None if math.isinf(high - low) else range(math.ceil(low), math.floor(high) + 1)


def is_steered_by_data(access: Operation) -> bool:
    """If so, its owners are only those that could be, whatever the data."""
    steering = list(access.variables) if isinstance(access, tir.AccessOp) else []
    for outer in ancestors(access):
        if isinstance(outer, tir.IfOp) and isinstance(test := outer.condition.owner, tir.TestOp):
            steering += test.variables
        elif isinstance(outer, tir.IfOp | tir.ForOp):
            steering += outer.operands
    return any(isinstance(value.owner, Operation) for value in steering)


def owners_of(access: tir.AccessOp, grid: Grid) -> Owners | None:
    """Over all the times that it runs. None if that cannot be told, as when data decide."""
    type_, conditions = buffer_type(access.accessed), _conditions_for(access)
    if not isinstance(size := type_.size, int) or isinstance(access.accessed.owner, tir.ViewOp):
        return None
    facts = Facts().with_range(tir.LANE, 0, lanes_of(access.value_type) or 1)
    for outer in reversed(list(ancestors(access))):
        if isinstance(outer, tir.ForOp):
            facts = facts.with_range(outer.counter, *outer.indices)
    element, threads = ravel(access.indices, type_.shape), grid.thread_counters
    keys = list(dict.fromkeys([*threads.values(), *variables_of(element)]))
    ranges = [r for key in keys if (r := _values_of(key, facts, element, size)) is not None]
    if len(ranges) < len(keys) or math.prod(map(len, ranges)) > _MOST_POINTS:
        return None
    values = dict(zip(keys, np.ix_(*ranges), strict=True))
    runs = np.ones(list(map(len, ranges)), bool)
    for condition in (*conditions, element, size - 1 - element):
        if values.keys() >= set(variables_of(condition)):  # without the others, it touches more
            runs &= _evaluate(condition, values) >= 0
    thread = ravel(list(map(variable, threads.values())), list(map(grid.size, threads)))
    elements, numbers = (
        np.broadcast_to(_evaluate(index, values), runs.shape)[runs] for index in (element, thread)
    )
    owners = np.full(size, _NOBODY, np.int64)
    owners[elements] = numbers
    owners[elements[owners[elements] != numbers]] = _SEVERAL
    return owners


def may_meet(a: Owners | None, b: Owners | None) -> bool:
    """Whether one thread's access of the first may be to an element of another's second."""
    if a is None or b is None:
        return True
    return bool(np.any((a != _NOBODY) & (b != _NOBODY) & ((a != b) | (a == _SEVERAL))))
