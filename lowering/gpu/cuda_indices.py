"""Index arithmetic in CUDA C: `int` for each step that is known to fit, else `long long`."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from xdsl.ir import SSAValue

from stepwell.dialects import tir
from stepwell.lowering.gpu.cuda_expressions import (
    BOOL,
    INT,
    LONG,
    Code,
    call,
    cast,
    infix,
    literal,
    prefix,
)
from stepwell.lowering.llvm.ranges import IndexRanges, Range
from stepwell.support.index import Index, substitute, variables_of
from stepwell.support.index.expr import (
    Atom,
    Expr,
    FloorDiv,
    Max,
    Min,
    Mod,
    Variable,
    linear,
    of_atom,
)


class _Bounded(NamedTuple):
    code: Code
    range: Range


def _number(number: int) -> _Bounded:
    range_ = Range(number, number)
    return _Bounded(literal(number, INT if range_.fits_32_bits else LONG), range_)


def _step(left: _Bounded, symbol: str, right: _Bounded) -> _Bounded:
    ends = [{"+": a + b, "-": a - b, "*": a * b}[symbol] for a in left.range for b in right.range]
    range_, a, b = Range(min(ends), max(ends)), left.code, right.code
    wide = LONG in (a.dtype, b.dtype)
    if not wide and not range_.fits_32_bits:
        a, b = (a, cast(b, LONG)) if b.number is not None else (cast(a, LONG), b)
    return _Bounded(infix(a, symbol, b, LONG if LONG in (a.dtype, b.dtype) else INT), range_)


def _alike(a: Code, b: Code) -> tuple[Code, Code]:
    return (a, b) if a.dtype == b.dtype else (cast(a, LONG), cast(b, LONG))


def comparison(condition: Index) -> tuple[Index, str, Index]:
    """That it is not negative, with no minus on either side."""
    if isinstance(condition, int):
        return condition, ">=", 0
    more = linear({atom: scale for atom, scale in condition.terms.items() if scale > 0})
    less, constant = more + condition.constant - condition, condition.constant
    if less == 0:
        return more, ">=", -constant
    if more == 0 or constant >= 0:
        return less, "<", more + constant + 1
    return less - constant - 1, "<", more


class IndexWriter:
    """`lookup` gives a variable's lane, and `age` orders variables by when they were defined."""

    def __init__(
        self,
        ranges: IndexRanges,
        lookup: Callable[[SSAValue, int], Code],
        age: Callable[[SSAValue], int],
    ) -> None:
        self._ranges, self._lookup, self._age = ranges, lookup, age
        self.named: dict[Expr, Code] = {}
        """The variables in scope that hold an index with no constant term."""

    def value(self, index: Index, lane: int = 0) -> Code:
        return self._sum(substitute(index, {tir.LANE: lane}), lane).code

    def holds(self, condition: Index, lane: int = 0) -> Code:
        """That it is not negative."""
        condition = substitute(condition, {tir.LANE: lane})
        if isinstance(condition, int):
            return literal(condition >= 0, BOOL)
        left, symbol, right = comparison(condition)
        return infix(self.value(left, lane), symbol, self.value(right, lane), BOOL)

    def counts_in_int(self, loop: tir.ForOp) -> bool:
        begin = self._ranges.of(loop.indices[0])
        return begin.fits_32_bits and self._ranges.of_loop(loop).fits_32_bits

    def _sum(self, index: Index, lane: int) -> _Bounded:
        if isinstance(index, int):
            return _number(index)
        if name := self.named.get(varying := Expr(index.terms)):
            total, constant = _Bounded(name, self._ranges.of(varying)), index.constant
            return _step(total, "+-"[constant < 0], _number(abs(constant))) if constant else total

        # Outer variables come first, so that each partial sum can be hoisted out of inner loops.
        def age(term: tuple[Atom, int]) -> int:
            return max(map(self._age, variables_of(of_atom(term[0]))))

        terms: list[tuple[Atom | None, int]] = [*sorted(index.terms.items(), key=age)]
        if index.constant:
            terms.insert(
                0 if terms[0][1] < 0 < index.constant else len(terms), (None, index.constant)
            )
        total = self._term(*terms[0], lane)
        for atom, scale in terms[1:]:
            total = _step(total, "-" if scale < 0 else "+", self._term(atom, abs(scale), lane))
        return total

    def _term(self, atom: Atom | None, scale: int, lane: int) -> _Bounded:
        if atom is None:
            return _number(scale)
        term = _Bounded(self._atom(atom, lane), self._ranges.of(of_atom(atom)))
        if scale == -1:
            negated = _step(_number(0), "-", term)
            dtype = negated.code.dtype
            return _Bounded(prefix("-", cast(term.code, dtype), dtype), negated.range)
        return term if scale == 1 else _step(term, "*", _number(scale))

    def _atom(self, atom: Atom, lane: int) -> Code:
        if isinstance(atom, Variable):
            code = self._lookup(atom.key, lane)
            return code if code.dtype == INT else cast(code, LONG)
        if name := self.named.get(of_atom(atom)):
            return name
        operands = [self._sum(operand, lane) for operand in atom.operands]
        if isinstance(atom, Min | Max):
            a, b = _alike(*(operand.code for operand in operands))
            return call("min" if isinstance(atom, Min) else "max", a.dtype, a, b)
        if isinstance(atom, FloorDiv | Mod):
            return self._divide(isinstance(atom, Mod), *operands)
        return functools.reduce(lambda a, b: _step(a, "*", b), operands).code

    def _divide(self, remainder: bool, dividend: _Bounded, divisor: _Bounded) -> Code:
        a, b = dividend.code, divisor.code
        if b.number is not None and (size := int(b.number)).bit_count() == 1 and b.dtype == INT:
            symbol, operand = ("&", size - 1) if remainder else (">>", size.bit_length() - 1)
            return infix(a, symbol, literal(operand, INT), a.dtype)
        if divisor.range.low < 1:  # a size may be 0 in a loop that is about to do nothing
            b = call("max", b.dtype, b, literal(1, b.dtype))
        a, b = _alike(a, b)
        if dividend.range.low >= 0:
            return infix(a, "%" if remainder else "/", b, a.dtype)
        return call("floor_mod" if remainder else "floor_div", a.dtype, a, b)
