"""Index arithmetic, on scalars and vectors alike."""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir

from stepwell.dialects import tir
from stepwell.lowering.llvm.ranges import IndexRanges
from stepwell.lowering.llvm.values import (
    INDEX,
    INT32,
    broadcast,
    call_intrinsic,
    constant,
    resized,
    vector_of,
    word_type,
)
from stepwell.support.index import Index
from stepwell.support.index.expr import Atom, Expr, FloorDiv, Max, Min, Mod, Variable, of_atom


class IndexEmitter:
    """`age` orders variables by when they were defined. A 64-bit CPU needs no `ranges`."""

    def __init__(
        self,
        builder: ir.IRBuilder,
        lookup: Callable[[Any], ir.Value],
        age: Callable[[Index], int],
        ranges: IndexRanges | None,
    ) -> None:
        self._builder, self._lookup, self._age, self._ranges = builder, lookup, age, ranges

    def emit(self, index: Index, lanes: int | None = None) -> ir.Value:
        value = self._sum(index, lanes, self._type_for([index], lanes))
        return resized(self._builder, value, INDEX)

    def offset(self, index: Index, lanes: int | None = None) -> ir.Value:
        """For an address, which has no use for the bits beyond a pointer's."""
        return self._sum(index, lanes, word_type(self._builder.module))

    def counter_type(self, loop: tir.ForOp) -> ir.IntType:
        return INT32 if self._ranges and self._ranges.of_loop(loop).fits_32_bits else INDEX

    def _type_for(self, indices: list[Index], lanes: int | None) -> ir.IntType:
        ranges = self._ranges
        fits = ranges and all(ranges.of(index, lanes).fits_32_bits for index in indices)
        return INT32 if fits else INDEX

    def _sum(self, index: Index, lanes: int | None, element: ir.IntType) -> ir.Value:
        """In 32 bits a term may wrap, and the low bits of the sum are right all the same."""
        type_ = vector_of(element, lanes)
        if isinstance(index, int):
            return constant(type_, index)
        builder, terms, flags = self._builder, [], self._sum_flags(index, lanes, element)
        # Outer variables come first, so that each partial sum can be hoisted out of inner loops.
        for atom, scale in sorted(index.terms.items(), key=lambda t: self._age(of_atom(t[0]))):
            term = self._atom(atom, lanes, element)
            terms.append(
                term if scale == 1 else builder.mul(term, constant(type_, scale), flags=flags)
            )
        if index.constant:
            terms.append(constant(type_, index.constant))
        return functools.reduce(lambda a, b: builder.add(a, b, flags=flags), terms)

    def _sum_flags(self, index: Expr, lanes: int | None, element: ir.IntType) -> list[str]:
        return _flags(element)

    def _atom(self, atom: Atom, lanes: int | None, element: ir.IntType) -> ir.Value:
        builder = self._builder
        if isinstance(atom, Variable):
            if atom.key == tir.LANE and lanes is not None:
                return ir.Constant(ir.VectorType(element, lanes), list(map(element, range(lanes))))
            return broadcast(builder, resized(builder, self._lookup(atom.key), element), lanes)
        if not isinstance(atom, Min | Max | FloorDiv | Mod):
            factors = [self._sum(operand, lanes, element) for operand in atom.operands]
            return functools.reduce(lambda a, b: builder.mul(a, b, flags=_flags(element)), factors)
        exact = self._type_for(list(atom.operands), lanes)  # these need every bit of an operand
        operands = [self._sum(operand, lanes, exact) for operand in atom.operands]
        if isinstance(atom, Min | Max):
            value = call_intrinsic(builder, "smin" if isinstance(atom, Min) else "smax", operands)
        else:
            value = self._divide(atom, operands[0], operands[1], exact, lanes)
        return resized(builder, value, element)

    def _divide(
        self,
        atom: FloorDiv | Mod,
        dividend: ir.Value,
        divisor: ir.Value,
        element: ir.IntType,
        lanes: int | None,
    ) -> ir.Value:
        builder, size = self._builder, atom.operands[1]
        if isinstance(size, int) and size.bit_count() == 1:
            if isinstance(atom, Mod):
                return builder.and_(dividend, constant(dividend.type, size - 1))
            return builder.ashr(dividend, constant(dividend.type, size.bit_length() - 1))
        if not isinstance(size, int):  # a size may be 0 in a loop that is about to do nothing
            divisor = call_intrinsic(builder, "smax", [divisor, constant(divisor.type, 1)])
        if self._ranges and self._ranges.of(atom.operands[0], lanes).is_natural:
            return (builder.udiv if isinstance(atom, FloorDiv) else builder.urem)(dividend, divisor)
        # Rounding down: for a negative x, x // d == ~(~x // d).
        sign = builder.ashr(dividend, constant(dividend.type, element.width - 1))
        quotient = builder.xor(builder.udiv(builder.xor(dividend, sign), divisor), sign)
        if isinstance(atom, FloorDiv):
            return quotient
        return builder.sub(dividend, builder.mul(quotient, divisor, flags=_flags(element)))


def _flags(element: ir.IntType) -> list[str]:
    return ["nsw"] if element == INDEX else []
