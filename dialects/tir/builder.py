"""Writing scalar and vector arithmetic with Python's operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IndexType, IntegerAttr, IntegerType, f16, f32, f64
from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.module import appending_to
from stepwell.dialects.types import DType, lanes_of, scalar_type, with_lanes
from stepwell.support.index import Index, variable

BOOL = np.dtype(bool)


def number_attribute(number: float, dtype: DType) -> FloatAttr | IntegerAttr:
    type_ = scalar_type(dtype)
    if isinstance(type_, IntegerType):
        return IntegerAttr(int(number), type_, truncate_bits=True)
    if type_ == f16:  # xDSL raises on a number that should round to infinity
        with np.errstate(over="ignore"):
            return FloatAttr(float(np.float16(number)), f16)
    return FloatAttr(float(number), f32 if dtype.itemsize == 4 else f64)


def constant_of(value: SSAValue) -> float | None:
    """The number that `value` holds in every lane, if it is a constant."""
    if isinstance(value.owner, tir.BroadcastOp):
        value = value.owner.input
    if isinstance(value.owner, arith.ConstantOp):
        if isinstance(attribute := value.owner.value, FloatAttr | IntegerAttr):
            return attribute.value.data
    return None


class ScalarBuilder:
    """Inserts arithmetic through an xDSL builder or rewriter."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    def emit(self, op: Operation, dtype: DType) -> Scalar:
        self.builder.insert(op)
        return Scalar(self, op.results[0], dtype)

    def inside(self, block: Block) -> AbstractContextManager[None]:
        return appending_to(block, self.builder)

    def constant(self, number: float, dtype: DType, lanes: int | None = None) -> Scalar:
        scalar = self.emit(arith.ConstantOp(number_attribute(number, dtype)), dtype)
        return scalar if lanes is None else self.emit(tir.BroadcastOp(scalar.value, lanes), dtype)

    def index_value(self, index: Index, dtype: DType) -> Scalar:
        if isinstance(index, int):
            return self.constant(index, dtype)
        value = self.builder.insert(tir.IndexOp(index)).result
        return self.emit(tir.CastOp(value, scalar_type(dtype)), dtype)

    def when(
        self,
        conditions: Sequence[Index],
        then: Callable[[], Scalar],
        otherwise: Callable[[], Scalar],
    ) -> Scalar:
        """`then()` where no condition is negative, else `otherwise()`. Only one is evaluated."""
        if any(isinstance(condition, int) and condition < 0 for condition in conditions):
            return otherwise()
        if not (open_conditions := [c for c in conditions if not isinstance(c, int)]):
            return then()
        test = self.builder.insert(tir.TestOp(open_conditions))
        blocks = Block(), Block()
        for block, branch in zip(blocks, (then, otherwise), strict=True):
            with self.inside(block):
                result = branch()
                self.builder.insert(tir.YieldOp(result.value))
        return self.emit(tir.IfOp(test.result, *blocks, [result.value.type]), result.dtype)


BinaryBuilder: TypeAlias = Callable[[SSAValue, SSAValue], Operation]


@dataclass(frozen=True, eq=False)
class Scalar:
    """A scalar or vector value, with the element type whose sign its IR type leaves out."""

    ops: ScalarBuilder
    value: SSAValue
    dtype: DType

    def like(self, other: Operand) -> Scalar:
        """`other` as a value of this type."""
        if isinstance(other, Scalar):
            return other
        return self.ops.constant(other, self.dtype, lanes_of(self.value.type))

    def apply(self, build: Callable[..., Operation], *others: Operand) -> Scalar:
        """An op whose operands and result all have this type."""
        return self.ops.emit(build(self.value, *(self.like(o).value for o in others)), self.dtype)

    def _by_kind(
        self,
        other: Operand,
        floating: BinaryBuilder,
        signed: BinaryBuilder,
        unsigned: BinaryBuilder | None = None,
    ) -> Scalar:
        build = {"f": floating, "i": signed}.get(self.dtype.kind, unsigned or signed)
        return self.apply(build, other)

    def __add__(self, other: Operand) -> Scalar:
        return self._by_kind(other, arith.AddfOp, arith.AddiOp)

    def __sub__(self, other: Operand) -> Scalar:
        return self._by_kind(other, arith.SubfOp, arith.SubiOp)

    def __mul__(self, other: Operand) -> Scalar:
        return self._by_kind(other, arith.MulfOp, arith.MuliOp)

    def __truediv__(self, other: Operand) -> Scalar:
        if self.dtype.kind == "f":
            return self.apply(arith.DivfOp, other)
        # The machine traps on x / 0 and on MIN / -1, so neither may reach it.
        divisor = self.like(other)
        by_zero = divisor.equals(0)
        if self.dtype.kind == "u":
            quotient = self.apply(arith.DivUIOp, by_zero.select(divisor.like(1), divisor))
        else:
            negates = divisor.equals(-1)
            safe = (by_zero | negates).select(divisor.like(1), divisor)
            quotient = negates.select(-self, self.apply(arith.DivSIOp, safe))
        return by_zero.select(self.like(0), quotient)

    def __rsub__(self, other: float) -> Scalar:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Scalar:
        return self.like(other) / self

    def __neg__(self) -> Scalar:
        return self.apply(arith.NegfOp) if self.dtype.kind == "f" else 0 - self

    def __and__(self, other: Operand) -> Scalar:
        return self.apply(arith.AndIOp, other)

    def __or__(self, other: Operand) -> Scalar:
        return self.apply(arith.OrIOp, other)

    def __xor__(self, other: Operand) -> Scalar:
        return self.apply(arith.XOrIOp, other)

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __lshift__(self, other: Operand) -> Scalar:
        return self.apply(arith.ShLIOp, other)

    def __rshift__(self, other: Operand) -> Scalar:
        return self.apply(arith.ShRSIOp if self.dtype.kind == "i" else arith.ShRUIOp, other)

    def maximum(self, other: Operand) -> Scalar:
        return self._by_kind(other, arith.MaximumfOp, arith.MaxSIOp, arith.MaxUIOp)

    def minimum(self, other: Operand) -> Scalar:
        return self._by_kind(other, arith.MinimumfOp, arith.MinSIOp, arith.MinUIOp)

    def _compare(self, predicate: str, other: Operand) -> Scalar:
        if self.dtype.kind in "ub" and predicate[0] == "l":
            predicate = "u" + predicate
        return self.ops.emit(tir.CmpOp(predicate, self.value, self.like(other).value), BOOL)

    def equals(self, other: Operand) -> Scalar:
        return self._compare("eq", other)

    def differs(self, other: Operand) -> Scalar:
        return self._compare("ne", other)

    def __lt__(self, other: Operand) -> Scalar:
        return self._compare("lt", other)

    def __le__(self, other: Operand) -> Scalar:
        return self._compare("le", other)

    def __gt__(self, other: Operand) -> Scalar:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Scalar:
        return self.like(other) <= self

    def select(self, if_true: Scalar, if_false: Scalar) -> Scalar:
        return self.ops.emit(tir.SelectOp(self.value, if_true.value, if_false.value), if_true.dtype)

    def astype(self, dtype: DType) -> Scalar:
        if dtype == BOOL and self.dtype != BOOL:
            return self.differs(0)
        if scalar_type(dtype) == scalar_type(self.dtype):
            return Scalar(self.ops, self.value, dtype)
        unsigned = (dtype if self.dtype.kind == "f" else self.dtype).kind in "ub"
        return self.ops.emit(tir.CastOp(self.value, scalar_type(dtype), unsigned), dtype)

    def reinterpret(self, dtype: DType) -> Scalar:
        """The same bits, as a type of the same width."""
        if (type_ := with_lanes(scalar_type(dtype), lanes_of(self.value.type))) == self.value.type:
            return Scalar(self.ops, self.value, dtype)
        return self.ops.emit(arith.BitcastOp(self.value, type_), dtype)

    def as_index(self) -> Index:
        cast = tir.CastOp(self.value, IndexType(), unsigned=self.dtype.kind in "ub")
        return variable(self.ops.builder.insert(cast).result)


Operand: TypeAlias = Scalar | float
