"""Writing schedule ops through method calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.ir import Operation, SSAValue

from stepwell.dialects import te
from stepwell.dialects.locations import hint_name
from stepwell.support.index import Index, ceildiv, product, substitute, variables_of

OpT = TypeVar("OpT", bound=Operation)
_LARGE = 1024


@dataclass(frozen=True)
class Loop:
    handle: SSAValue
    extent: Index
    """Its length if the stage is computed whole."""

    @property
    def size(self) -> int:
        """The extent for cost estimates, which take a symbolic one to be large."""
        return estimate(self.extent)

    @property
    def batch_size(self) -> int:
        """The same for a batch. A symbolic one is often 1, and threads must be busy even then."""
        return self.extent if isinstance(self.extent, int) else 1


def estimate(extent: Index) -> int:
    if isinstance(extent, int):
        return extent
    guess = substitute(extent, dict.fromkeys(variables_of(extent), _LARGE))
    return guess if isinstance(guess, int) and guess > 1 else _LARGE


class Stage:
    """One stage of a kernel. Primitives that would change nothing add no op."""

    def __init__(self, op: te.ComputeOp, schedule: te.ScheduleOp) -> None:
        self.op, self._schedule = op, schedule
        axes = self._add(te.AxesOp(op.results[0])).results
        for handle, axis in zip(axes, op.axes, strict=True):
            handle.name_hint = axis.name_hint
        loops = list(map(Loop, axes, op.extents))
        self.spatial, self.reduced = loops[: len(op.shape)], loops[len(op.shape) :]
        self._order = loops

    @property
    def tag(self) -> str | None:
        return None if self.op.tag is None else self.op.tag.data

    def _add(self, op: OpT) -> OpT:
        op.location = self.op.location
        self._schedule.body.block.add_op(op)
        return op

    def _replace(self, old: Sequence[Loop], *new: Loop) -> None:
        first = self._order.index(old[0])
        self._order = [*self._order[:first], *new, *self._order[first + len(old) :]]

    def split(self, loop: Loop, factor: int) -> tuple[Loop, Loop]:
        return self._split(loop, te.SplitOp(loop.handle, factor))

    def split_into(self, loop: Loop, pieces: int) -> tuple[Loop, Loop]:
        return self._split(loop, te.SplitOp(loop.handle, pieces, sizes_outer=True))

    def _split(self, loop: Loop, op: te.SplitOp) -> tuple[Loop, Loop]:
        self._add(op)
        hint_name(op.outer, f"{loop.handle.name_hint or 'i'}.o")
        hint_name(op.inner, f"{loop.handle.name_hint or 'i'}.i")
        given, other = op.factor.data, ceildiv(loop.extent, op.factor.data)
        outer, inner = (given, other) if op.sizes_outer else (other, given)
        parts = Loop(op.outer, outer), Loop(op.inner, inner)
        self._replace([loop], *parts)
        return parts

    def fuse(self, loops: Sequence[Loop]) -> Loop:
        if len(loops) == 1:
            return loops[0]
        op = self._add(te.FuseOp(*(loop.handle for loop in loops)))
        hint_name(op.fused, "_".join(loop.handle.name_hint or "i" for loop in loops))
        self._replace(loops, fused := Loop(op.fused, product(loop.extent for loop in loops)))
        return fused

    def make_innermost(self, *loops: Loop) -> None:
        """Move these loops, in this order, inside all the others."""
        order = [loop for loop in self._order if loop not in loops] + list(loops)
        if moved := [new.handle for old, new in zip(self._order, order, strict=True) if old != new]:
            self._add(te.ReorderOp(*moved))
        self._order = order

    def parallel(self, loop: Loop) -> None:
        self._add(te.ParallelOp(loop.handle))

    def vectorize(self, loop: Loop) -> None:
        self._add(te.VectorizeOp(loop.handle))

    def unroll(self, *loops: Loop) -> None:
        for loop in loops:
            self._add(te.UnrollOp(loop.handle))

    def bind(self, loop: Loop, axis: str) -> None:
        self._add(te.BindOp(loop.handle, thread=axis))

    def storage_align(self, axis: int, factor: int, offset: int) -> None:
        self._add(te.StorageAlignOp(self.op.results[0], axis=axis, factor=factor, offset=offset))

    def inline(self) -> None:
        self._add(te.ComputeInlineOp(self.op.results[0]))

    def prefetch(self, tensor: SSAValue, loop: Loop, offset: int) -> None:
        self._add(te.PrefetchOp(tensor, loop.handle, offset=offset))

    def set_scope(self, scope: str, pragma: str | None = None) -> None:
        self._add(te.SetScopeOp(self.op.results[0], scope=scope))
        if pragma is not None:
            self.pragma(pragma)

    def pragma(self, kind: str) -> None:
        self._add(te.PragmaOp(self._order[-1].handle, kind=kind))

    def double_buffer(self) -> None:
        self._add(te.DoubleBufferOp(self.op.results[0]))

    def compute_at(self, loop: Loop) -> None:
        self._add(te.ComputeAtOp(self.op.results[0], loop.handle))
