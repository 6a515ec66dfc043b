"""Index expressions, as functions of a batch."""

import functools
import operator
from collections.abc import Callable, Hashable
from typing import Any, TypeAlias

import numpy as np
from xdsl.ir import SSAValue

from stepwell.dialects import tir
from stepwell.dialects.types import Array
from stepwell.simulator.gpu.batch import Batch, Fault, along
from stepwell.support.index import Expr, Index, variables_of
from stepwell.support.index.expr import Atom, FloorDiv, Max, Min, Mod, Variable, of_atom

Number: TypeAlias = int | Array
Evaluate: TypeAlias = Callable[[Batch], Number]


def _least(a: Number, b: Number) -> Number:
    return min(a, b) if isinstance(a, int) and isinstance(b, int) else np.minimum(a, b)


def _greatest(a: Number, b: Number) -> Number:
    return max(a, b) if isinstance(a, int) and isinstance(b, int) else np.maximum(a, b)


def _quotient(dividend: Number, divisor: Number) -> Number:
    # A size may be 0 in a loop that is about to do nothing.
    return dividend // _greatest(divisor, 1)


def _remainder(dividend: Number, divisor: Number) -> Number:
    divisor = _greatest(divisor, 1)
    return dividend - dividend // divisor * divisor  # NumPy's `%` is several times slower


_COMBINERS: dict[type[Atom], Callable[[Any, Any], Number]] = {
    FloorDiv: _quotient,
    Mod: _remainder,
    Min: _least,
    Max: _greatest,
}


class Slots:
    """Where a batch keeps each value of a kernel. `settled` never change within a batch."""

    def __init__(self, settled: set[SSAValue]) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._settled = {*settled, tir.LANE}

    def __len__(self) -> int:
        return len(self._numbers)

    def __getitem__(self, key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def index(self, index: Index, lanes: int | None = None) -> Evaluate:
        if isinstance(index, int):
            return lambda batch: index
        settled = {
            atom: scale
            for atom, scale in index.terms.items()
            if self._settled.issuperset(variables_of(of_atom(atom)))
        }
        varying = {atom: scale for atom, scale in index.terms.items() if atom not in settled}
        if not settled:
            return self._sum(index, lanes)
        first = self._remembered(Expr(settled, 0 if varying else index.constant), lanes)
        if not varying:
            return first
        rest = self._sum(Expr(varying, index.constant), lanes)
        return lambda batch: first(batch) + rest(batch)

    def _remembered(self, index: Expr, lanes: int | None) -> Evaluate:
        slot, compute = self[index, lanes], self._sum(index, lanes)

        def evaluate(batch: Batch) -> Number:
            value: Number | None = batch.values[slot]
            if value is None:
                value = batch.values[slot] = compute(batch)
            return value

        return evaluate

    def _sum(self, index: Expr, lanes: int | None) -> Evaluate:
        terms = [(self._atom(atom, lanes), scale) for atom, scale in index.terms.items()]

        def evaluate(batch: Batch) -> Number:
            total: Number = index.constant
            by_shape: dict[tuple[int, ...], Array] = {}  # so that few additions broadcast
            for term, scale in terms:
                value = term(batch) if scale == 1 else term(batch) * scale
                if isinstance(value, int):
                    total += value
                else:
                    earlier = by_shape.get(value.shape)
                    by_shape[value.shape] = value if earlier is None else earlier + value
            for part in by_shape.values():
                total = total + part
            return total

        return evaluate

    def _atom(self, atom: Atom, lanes: int | None) -> Evaluate:
        if not isinstance(atom, Variable):
            operands = [self.index(operand, lanes) for operand in atom.operands]
            combine = _COMBINERS.get(type(atom), operator.mul)
            return lambda batch: functools.reduce(combine, [each(batch) for each in operands])
        if atom.key == tir.LANE:
            numbers = along(0, np.arange(lanes or 1))
            return lambda batch: numbers
        if isinstance(atom.key, str):
            raise Fault(f"depends on {atom.key}, which nothing binds; run to-low-tir first")
        slot = self[atom.key]
        return lambda batch: batch.values[slot]
