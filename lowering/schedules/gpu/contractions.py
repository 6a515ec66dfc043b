"""Seeing a reduction as a batch of matrix products, whatever its axes and layout.

A convolution is one too: its rows are the pixels, and its depth is the taps and input channels.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from xdsl.dialects import arith
from xdsl.dialects.builtin import FloatAttr, IntegerAttr
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import te, tir
from stepwell.dialects.te.compute import yielded
from stepwell.support.index import (
    Expr,
    Facts,
    Index,
    ravel,
    substitute,
    unravel,
    variable,
    variables_of,
)
from stepwell.support.index.expr import FloorDiv, Variable
from stepwell.targets.gpu_tiles import QUAD, Product


@dataclass(frozen=True, eq=False)
class Digit:
    """An axis, or for a grouped convolution one of its two parts: the group, or the place in it."""

    axis: int
    scale: int
    extent: int


def _quotients(index: Index) -> Iterator[tuple[Index, Index]]:
    for atom in index.terms if isinstance(index, Expr) else ():
        if isinstance(atom, FloorDiv):
            yield atom.operands[0], atom.operands[1]
        for operand in () if isinstance(atom, Variable) else atom.operands:
            yield from _quotients(operand)


class Digits:
    """A stage's axes, with each spatial one cut where these indices divide it evenly."""

    def __init__(self, stage: te.ComputeOp, indices: Sequence[Index]) -> None:
        divisors = {x: size for index in indices for x, size in _quotients(index)}
        self.all: list[Digit] = []
        for axis, (key, extent) in enumerate(zip(stage.axes, stage.extents, strict=True)):
            assert isinstance(extent, int)
            size = divisors.get(variable(key)) if axis < len(stage.shape) else None
            if isinstance(size, int) and 1 < size < extent and extent % size == 0:
                self.all += [Digit(axis, size, extent // size), Digit(axis, 1, size)]
            elif extent != 1:
                self.all.append(Digit(axis, 1, extent))
        self._stage, self._facts = stage, Facts()
        for digit in self.all:
            self._facts = self._facts.with_range(digit, 0, digit.extent)

    def axes_at(self, values: dict[Digit, Index]) -> dict[SSAValue, Index]:
        """A digit that is not given is 0."""
        axes: dict[SSAValue, Index] = dict.fromkeys(self._stage.axes, 0)
        for digit, value in values.items():
            axes[self._stage.axes[digit.axis]] += value * digit.scale
        return axes

    def rewritten(self, index: Index) -> Index:
        return self._facts.simplify(
            substitute(index, self.axes_at({d: variable(d) for d in self.all}))
        )

    def used_by(self, indices: Sequence[Index]) -> list[Digit]:
        used = variables_of(*map(self.rewritten, indices))
        return [digit for digit in self.all if digit in used]


def size_of(digits: Sequence[Digit]) -> int:
    return math.prod(digit.extent for digit in digits)


def digits_at(digits: Sequence[Digit], number: Index) -> dict[Digit, Index]:
    return dict(zip(digits, unravel(number, [digit.extent for digit in digits]), strict=True))


@dataclass(frozen=True)
class Factor:
    value: SSAValue
    ops: list[Operation]
    """Those of the stage's body that compute it."""
    own: list[Digit]
    """The rows or columns, on which the other factor does not depend."""


@dataclass(frozen=True)
class Contraction:
    stage: te.ComputeOp
    digits: Digits
    batch: list[Digit]
    depth: list[Digit]
    lhs: Factor
    rhs: Factor
    """Its columns include the stage's last axis, if either factor's do."""

    @property
    def product(self) -> Product:
        batch, rows, columns = map(size_of, (self.batch, self.lhs.own, self.rhs.own))
        item_bytes = self.stage.tensors[0].type.dtype.itemsize
        return Product(batch, rows, columns, size_of(self.depth), item_bytes)

    def position(self, point: Sequence[Index]) -> list[Index]:
        """The matrix, row and column that an element of the stage is."""

        def value(digit: Digit) -> Index:
            whole = digit.extent * digit.scale == self.stage.shape[digit.axis]
            return point[digit.axis] // digit.scale if whole else point[digit.axis] % digit.extent

        groups = (self.batch, self.lhs.own, self.rhs.own)
        return [ravel(list(map(value, g)), [digit.extent for digit in g]) for g in groups]


def _computing(value: SSAValue, stage: te.ComputeOp) -> list[Operation]:
    needed, ops = {value}, list[Operation]()
    for op in reversed(stage.body.block.ops):
        if not needed.isdisjoint(op.results):
            ops.insert(0, op)
            needed.update(operand for inner in op.walk() for operand in inner.operands)
    return ops


def _indices_in(ops: Sequence[Operation], stage: te.ComputeOp) -> list[Index]:
    indices: list[Index] = []
    for op in (inner for outer in ops for inner in outer.walk()):
        plain = op.operands[:]
        if isinstance(op, tir.IndexedOp):
            indices, plain = indices + op.indices, op.plain_operands
        indices += [variable(value) for value in plain if value in stage.axes]
    return indices


def _multiplication(stage: te.ComputeOp) -> Operation | None:
    """The last op of the body, if the stage is a plain sum of products."""
    if not stage.is_reduction or len(stage.results) != 1:
        return None
    (zero,), combiner = stage.identity, stage.combiner.block
    term, total = yielded(stage.body.block)[0].owner, yielded(combiner)[0].owner
    adds = isinstance(total, arith.AddfOp | arith.AddiOp) and {*total.operands} == {*combiner.args}
    from_zero = isinstance(zero, FloatAttr | IntegerAttr) and zero.value.data == 0
    return term if adds and from_zero and isinstance(term, arith.MulfOp | arith.MuliOp) else None


def find_contraction(stage: te.ComputeOp) -> Contraction | None:
    """None unless both factors are used several times, which is what tiles are for."""
    if (term := _multiplication(stage)) is None or 0 in stage.extents:
        return None
    slices = [_computing(value, stage) for value in term.operands]
    if len({*slices[0], *slices[1], term}) != len(stage.body.block.ops) - 1:
        return None  # the rest, such as a check, would be lost
    indices = [_indices_in(ops, stage) for ops in slices]
    digits = Digits(stage, indices[0] + indices[1])
    spatial = [digit for digit in digits.all if digit.axis < len(stage.shape)]
    used = [digits.used_by(own) for own in indices]
    factors = [
        Factor(value, ops, [d for d in spatial if d in own and d not in other])
        for value, ops, own, other in zip(term.operands, slices, used, used[::-1], strict=True)
    ]
    depth = [digit for digit in digits.all if digit not in spatial]
    if min(size_of(group) for group in (depth, *(factor.own for factor in factors))) < QUAD:
        return None
    lhs, rhs = sorted(factors, key=lambda factor: spatial.index(factor.own[-1]))
    batch = [digit for digit in spatial if digit not in lhs.own + rhs.own]
    return Contraction(stage, digits, batch, depth, lhs, rhs)
