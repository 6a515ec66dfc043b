"""LLVM types, intrinsics and index arithmetic, on scalars and vectors alike."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from xdsl.dialects import builtin
from xdsl.ir import Attribute

from stepwell.dialects import tir
from stepwell.dialects.types import element_of, lanes_of
from stepwell.support.index import Index
from stepwell.support.index.expr import Atom, FloorDiv, Max, Min, Mod, Variable, of_atom

POINTER = ir.PointerType()
BIT, BYTE, INT32, INDEX = (ir.IntType(width) for width in (1, 8, 32, 64))
HALF = ir.IntType(16)
"""A float16 is kept as its bits; `halves.py` says why."""


def vector_of(element: ir.Type, lanes: int | None) -> ir.Type:
    return element if lanes is None else ir.VectorType(element, lanes)


def llvm_type(type_: Attribute) -> ir.Type:
    if isinstance(type_, tir.BufferType):
        return POINTER
    element = element_of(type_)
    if isinstance(element, builtin.IntegerType):
        return vector_of(ir.IntType(element.bitwidth), lanes_of(type_))
    known: dict[Attribute, ir.Type] = {
        builtin.IndexType(): INDEX,
        builtin.f16: HALF,
        builtin.f32: ir.FloatType(),
        builtin.f64: ir.DoubleType(),
    }
    return vector_of(known[element], lanes_of(type_))


def stored_type(type_: Attribute) -> ir.Type:
    """In memory a bool takes a byte."""
    return vector_of(BYTE, lanes_of(type_)) if element_of(type_) == builtin.i1 else llvm_type(type_)


def constant(type_: ir.Type, number: float) -> ir.Constant:
    if isinstance(type_, ir.VectorType):
        return ir.Constant(type_, [ir.Constant(type_.element, number)] * type_.count)
    return ir.Constant(type_, number)


def broadcast(builder: ir.IRBuilder, value: ir.Value, lanes: int | None) -> ir.Value:
    if lanes is None or isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    first = builder.insert_element(empty, value, INT32(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(INT32, lanes), None))


def _mangled(type_: ir.Type) -> str:
    if isinstance(type_, ir.VectorType):
        return f"v{type_.count}{_mangled(type_.element)}"
    return str(type_.intrinsic_name)


def call_external(
    builder: ir.IRBuilder, name: str, result: ir.Type, arguments: Sequence[ir.Value]
) -> ir.Value:
    function = builder.module.globals.get(name) or ir.Function(
        builder.module, ir.FunctionType(result, [argument.type for argument in arguments]), name
    )
    return builder.call(function, arguments)


def call_intrinsic(
    builder: ir.IRBuilder,
    name: str,
    arguments: Sequence[ir.Value],
    result: ir.Type | None = None,
    overloads: Sequence[ir.Type] = (),
) -> ir.Value:
    """By default the result has the first argument's type, which also selects the overload."""
    full_name = ".".join(["llvm", name, *map(_mangled, overloads or [arguments[0].type])])
    return call_external(builder, full_name, result or arguments[0].type, arguments)


def lane_by_lane(
    builder: ir.IRBuilder, type_: ir.VectorType, element: Callable[[int], ir.Value]
) -> ir.Value:
    vector = ir.Constant(type_, ir.Undefined)
    for lane in range(type_.count):
        vector = builder.insert_element(vector, element(lane), INT32(lane))
    return vector


class IndexEmitter:
    """Evaluates index expressions. `age` orders variables by when they were defined."""

    def __init__(
        self, builder: ir.IRBuilder, lookup: Callable[[Any], ir.Value], age: Callable[[Index], int]
    ) -> None:
        self._builder, self._lookup, self._age = builder, lookup, age

    def emit(self, index: Index, lanes: int | None = None) -> ir.Value:
        type_ = vector_of(INDEX, lanes)
        if isinstance(index, int):
            return constant(type_, index)
        terms = []
        # Outer variables come first, so that each partial sum can be hoisted out of inner loops.
        for atom, scale in sorted(index.terms.items(), key=lambda t: self._age(of_atom(t[0]))):
            term = self._atom(atom, lanes)
            terms.append(term if scale == 1 else self._multiply(term, constant(type_, scale)))
        if index.constant:
            terms.append(constant(type_, index.constant))
        return functools.reduce(lambda a, b: self._builder.add(a, b, flags=["nsw"]), terms)

    def _multiply(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return self._builder.mul(a, b, flags=["nsw"])

    def _atom(self, atom: Atom, lanes: int | None) -> ir.Value:
        builder = self._builder
        if isinstance(atom, Variable):
            if atom.key == tir.LANE and lanes is not None:
                return ir.Constant(ir.VectorType(INDEX, lanes), list(map(INDEX, range(lanes))))
            return broadcast(builder, self._lookup(atom.key), lanes)
        operands = [self.emit(operand, lanes) for operand in atom.operands]
        if isinstance(atom, Min | Max):
            return call_intrinsic(builder, "smin" if isinstance(atom, Min) else "smax", operands)
        if not isinstance(atom, FloorDiv | Mod):
            return functools.reduce(self._multiply, operands)
        (dividend, divisor), size = operands, atom.operands[1]
        if isinstance(size, int) and size.bit_count() == 1:
            if isinstance(atom, Mod):
                return builder.and_(dividend, constant(dividend.type, size - 1))
            return builder.ashr(dividend, constant(dividend.type, size.bit_length() - 1))
        if not isinstance(size, int):  # a size may be 0 in a loop that is about to do nothing
            divisor = call_intrinsic(builder, "smax", [divisor, constant(divisor.type, 1)])
        # Rounding down: for a negative x, x // d == ~(~x // d).
        sign = builder.ashr(dividend, constant(dividend.type, INDEX.width - 1))
        quotient = builder.xor(builder.udiv(builder.xor(dividend, sign), divisor), sign)
        if isinstance(atom, FloorDiv):
            return quotient
        return builder.sub(dividend, self._multiply(quotient, divisor))
