"""Turn loops that copy between DRAM and SRAM into two-dimensional transfers.

The loops that are contiguous on both sides make a row. The next that is dense in SRAM gives the
rows. Any others stay loops of the host. A test that yields zero outside a range becomes padding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import te, tir, vta
from stepwell.dialects.tir.builder import constant_of
from stepwell.dialects.tir.ranges import facts_in
from stepwell.dialects.types import is_float
from stepwell.passes.rewriting import rewrite
from stepwell.passes.vta.nests import Affine, Axis, Nest, Statements, loads_behind, memory_of
from stepwell.support.index import (
    Facts,
    Index,
    ceildiv,
    maximum,
    minimum,
    substitute,
    variable,
    variables_of,
)
from stepwell.support.index.expr import coefficient_of
from stepwell.targets.vta.encoding import MAX_SIZE


def _source(nest: Nest) -> tuple[tir.LoadOp, list[Index]]:
    """The load that the nest copies, and the conditions outside which it stores zero instead."""
    value, conditions, casts = nest.store.value, list[Index](), 0
    while not isinstance(op := value.owner, tir.LoadOp):
        if isinstance(op, tir.CastOp) and not (op.unsigned or is_float(op.input.type) or casts):
            value, casts = op.input, 1
        elif isinstance(op, tir.IfOp) and isinstance(test := op.condition.owner, tir.TestOp):
            inside, outside = (te.yielded(region.block)[0] for region in op.regions)
            if constant_of(outside) != 0:
                nest.refuse("a transfer can pad only with zeros")
            value, conditions = inside, conditions + list(map(nest.from_zero, test.indices))
        else:
            nest.refuse(
                "it computes while it moves data between DRAM and SRAM, and a transfer only "
                "copies; give each operand a stage in SRAM, and copy the result out with one more"
            )
    return op, conditions


class _Range(NamedTuple):
    """An axis of a transfer, whose counter is None if no condition tests it."""

    extent: Index
    counter: SSAValue | None = None

    def split(self, conditions: Sequence[Index], facts: Facts) -> tuple[Index, Index, Index]:
        """How many steps come before those where the conditions hold, among them, and after."""
        begin: Index = 0
        end = self.extent
        for condition in conditions:
            if slope := coefficient_of(condition, self.counter):
                rest = condition - variable(self.counter) * slope
                if slope > 0:
                    begin = maximum(begin, ceildiv(-rest, slope))
                else:
                    end = minimum(end, rest // -slope + 1)
        return facts.simplify(begin), facts.simplify(end - begin), facts.simplify(self.extent - end)


class _Transfer:
    """Sorts the axes of a copy, whose strides are (SRAM, DRAM), into columns, rows and the rest."""

    def __init__(self, nest: Nest, affine: Affine, conditions: list[Index]) -> None:
        self._nest, self._affine, self._conditions = nest, affine, conditions
        self._lanes = nest.config.lanes(vta.sram_of(affine.buffers[0]).memory)
        self._tested = set(variables_of(*conditions))
        self._rest = sorted(affine.axes, key=lambda axis: axis.strides[0])
        self._columns = self._take_columns()
        self._rows, self._stride = self._take_rows()

    def _elements(self, index: Index, side: int) -> Index:
        return self._nest.in_elements(index, self._lanes, self._affine.buffers[side])

    def _can_pad(self, axis: Axis, *others: SSAValue | None) -> bool:
        testing = [c for c in self._conditions if axis.counter in variables_of(c)]
        linear = all(coefficient_of(condition, axis.counter) for condition in testing)
        return linear and not set(others) & set(variables_of(*testing))

    def _take_columns(self) -> _Range:
        length: Index = 1
        while self._rest and (axis := self._rest[0]).strides == (length, length):
            if axis.counter in self._tested:
                if length == self._lanes and self._can_pad(axis):
                    return _Range(self._rest.pop(0).extent, axis.counter)
                break
            if Facts().proves(length * axis.extent - MAX_SIZE * self._lanes - 1):
                break
            length *= self._rest.pop(0).extent
        if length % self._lanes != 0:
            self._nest.refuse(
                f"it copies {length} adjacent value(s) at a time, and a transfer moves whole tiles "
                f"of {self._lanes}; pack the tensor so that its last two axes are one tile"
            )
        return _Range(length // self._lanes)

    def _take_rows(self) -> tuple[_Range, Index]:
        width = self._columns.extent * self._lanes
        if not self._rest or (axis := self._rest[0]).strides[0] != width:
            return _Range(1), self._columns.extent
        stride = axis.strides[1]
        if not 0 <= stride <= MAX_SIZE * self._lanes or not self._can_pad(
            axis, self._columns.counter
        ):
            return _Range(1), self._columns.extent
        count = self._rest.pop(0).extent
        if axis.counter in self._tested:
            return _Range(count, axis.counter), self._elements(stride, 1)
        while self._rest and self._rest[0].strides == (width * count, stride * count):
            if self._rest[0].counter in self._tested:
                break
            count *= self._rest.pop(0).extent
        return _Range(count), self._elements(stride, 1)

    def emit(self, kind: type[vta.TransferOp], into: Statements) -> None:
        into = into.unless_empty([self._rows.extent, self._columns.extent])
        bases, counters = list(self._affine.bases), dict[Any, Index]()
        for axis in reversed(self._rest):
            into, counter = into.loop(axis.extent, axis.counter.name_hint)
            bases = [base + counter * s for base, s in zip(bases, axis.strides, strict=True)]
            counters[axis.counter] = counter
        sram_index, dram_index = map(self._elements, bases, (0, 1))
        conditions, facts = (
            [substitute(c, counters) for c in self._conditions],
            facts_in(into.where.block),
        )
        top, rows, bottom = self._rows.split(conditions, facts)
        left, columns, right = self._columns.split(conditions, facts)
        own = {self._rows.counter, self._columns.counter}
        others = [c for c in conditions if own.isdisjoint(variables_of(c))]
        copying, blank = into.branch([*others, rows - 1, columns - 1])
        dram_index += top * self._stride + left
        block = vta.Block2D(
            sram_index, dram_index, rows, columns, self._stride, top, bottom, left, right
        )
        copying.add(kind(self._affine.buffers[0], self._affine.buffers[1], block))
        if blank is not None:
            (blank, row), width = blank.loop(self._rows.extent, "row"), self._columns.extent
            zeros = vta.Block2D(sram_index + row * width, 0, 0, width, 0, top=1)
            blank.add(kind(self._affine.buffers[0], self._affine.buffers[1], zeros))


class RecognizeTransfer(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.StoreOp, rewriter: PatternRewriter) -> None:
        in_sram = memory_of(op) is not None
        if all((memory_of(load) is not None) == in_sram for load in loads_behind(op.value)):
            return
        nest = Nest(op)
        load, conditions = _source(nest)
        affine, into = nest.affine([op, load] if in_sram else [load, op]), nest.replace(rewriter)
        _Transfer(nest, affine, conditions).emit(vta.LoadOp if in_sram else vta.StoreOp, into)
        into.finish()


@dataclass(frozen=True)
class RecognizeDmaPass(ModulePass):
    """Turn copies between DRAM and SRAM, padding included, into `vta.load` and `vta.store`."""

    name = "vta-recognize-dma"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, RecognizeTransfer(), repeat=False)
