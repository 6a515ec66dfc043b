"""Which index values fit in 32 bits.

An index has 64 bits on every target. A 32-bit CPU or a GPU computes in one register whatever these
ranges prove to fit, so the result is the same, and the rest is only slower.
"""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from xdsl.dialects import func
from xdsl.dialects.builtin import IntegerType, ModuleOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.types import element_of
from stepwell.support.index import Index
from stepwell.support.index.expr import Atom, FloorDiv, Max, Min, Mod, Variable


class Range(NamedTuple):
    low: int
    high: int

    @property
    def fits_32_bits(self) -> bool:
        return self.low >= -(2**31) and self.high < 2**31

    @property
    def is_natural(self) -> bool:
        return self.low >= 0


_ANY = Range(-(2**63), 2**63 - 1)


def _hull(*numbers: int) -> Range:
    return Range(min(numbers), max(numbers))


def _product(a: Range, b: Range) -> Range:
    return _hull(*(x * y for x in a for y in b))


def _callers(module: ModuleOp) -> Mapping[str, Sequence[Operation]]:
    callers = defaultdict(list)
    for op in module.walk():
        if isinstance(op, tir.LaunchOp | tir.CallOp | func.CallOp):
            callers[op.callee.string_value()].append(op)
    return callers


class IndexRanges:
    """Plain interval arithmetic, from the bounds of loops and of launches."""

    def __init__(self, module: ModuleOp) -> None:
        self._callers = _callers(module)
        self._known: dict[SSAValue, Range] = {}

    def of(self, index: Index, lanes: int | None = None) -> Range:
        if isinstance(index, int):
            return Range(index, index)
        low = high = index.constant
        for atom, scale in index.terms.items():
            term = _product(self._atom(atom, lanes), Range(scale, scale))
            low, high = low + term.low, high + term.high
        return Range(low, high)

    def of_loop(self, loop: tir.ForOp) -> Range:
        """Of its counter and its end, if it runs at all."""
        begin, end = map(self.of, loop.indices)
        return Range(begin.low, max(end.high, begin.low + 1))

    def _atom(self, atom: Atom, lanes: int | None) -> Range:
        if isinstance(atom, Variable):
            return self._variable(atom.key, lanes)
        operands = [self.of(operand, lanes) for operand in atom.operands]
        if isinstance(atom, Min | Max):
            return Range(*map(min if isinstance(atom, Min) else max, zip(*operands, strict=True)))
        if not isinstance(atom, FloorDiv | Mod):
            return functools.reduce(_product, operands)
        dividend, divisors = operands[0], [max(divisor, 1) for divisor in operands[1]]
        if isinstance(atom, Mod):
            return Range(0, divisors[1] - 1)
        return _hull(*(x // divisor for x in dividend for divisor in divisors))

    def _variable(self, key: Any, lanes: int | None) -> Range:
        if not isinstance(key, SSAValue):
            return Range(0, lanes - 1) if key == tir.LANE and lanes else _ANY
        if key not in self._known:
            self._known[key] = _ANY  # for a task that launches itself
            self._known[key] = self._value(key)
        return self._known[key]

    def _value(self, value: SSAValue) -> Range:
        if isinstance(value, BlockArgument):
            owner = value.block.parent_op()
            if isinstance(owner, tir.ForOp):
                low, end = self.of_loop(owner)
                return Range(low, end - 1)
            return self._argument(owner, value.index) if isinstance(owner, func.FuncOp) else _ANY
        if isinstance(op := value.owner, tir.IndexOp):
            return self.of(op.indices[0])
        if isinstance(op, tir.CastOp) and isinstance(
            source := element_of(op.input.type), IntegerType
        ):
            count = 2**source.bitwidth
            if source.bitwidth < 64:
                return (
                    Range(-count // 2, count // 2 - 1)
                    if op.unsigned is None
                    else Range(0, count - 1)
                )
        return _ANY

    def _argument(self, function: func.FuncOp, position: int) -> Range:
        """Only a task has no caller outside the module."""
        ends: list[int] = []
        for op in self._callers.get(function.sym_name.data, ()):
            if not isinstance(op, tir.LaunchOp):
                return _ANY
            for value in (op.begin, op.end) if position < 2 else (op.captured[position - 3],):
                ends += self._variable(value, None)
        return _hull(*ends) if ends else _ANY
