"""Spell out each `tir.allreduce`: by shuffles within a warp, and through shared memory beyond."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import target_of
from stepwell.dialects.tir.copying import Copier
from stepwell.dialects.tir.gpu import Grid
from stepwell.dialects.types import dtype_of
from stepwell.passes.gpu.statements import (
    controls_of,
    detached,
    grids_of,
    guarded,
    may_depend,
    new_loop,
)
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import IRError, ScheduleError
from stepwell.support.index import Index, ravel, variable

_MOST_UNROLLED_STEPS = 32


def _combine(
    op: tir.AllreduceOp, a: Sequence[SSAValue], b: Sequence[SSAValue], into: Block
) -> list[SSAValue]:
    combiner = op.combiner.block
    copier = Copier(values=dict(zip(combiner.args, [*a, *b], strict=True)))
    return copier.copy_yielding(combiner, into)


def _within_warps(op: tir.AllreduceOp, width: int, into: Block) -> list[SSAValue]:
    """Each thread ends with the total of its run of `width`."""
    values = list(op.values)
    for level in reversed(range(width.bit_length() - 1)):
        into.add_ops(others := [tir.ShuffleOp(value, 1 << level) for value in values])
        values = _combine(op, values, [other.result for other in others], into)
    return values


def _through_memory(
    op: tir.AllreduceOp,
    values: Sequence[SSAValue],
    place: tuple[Index, Index],
    shape: tuple[int, int],
    writes_if: Sequence[Index],
    into: Block,
) -> list[SSAValue]:
    """Parts go to a table with a row for each total, and then every thread folds its row."""

    def allocate(name: str, shape: Sequence[int], scope: str) -> list[SSAValue]:
        allocs = [tir.AllocOp(tir.BufferType(shape, dtype_of(v.type)), scope) for v in values]
        for alloc in allocs:
            into.add_op(alloc)
            alloc.result.name_hint = name
        return [alloc.result for alloc in allocs]

    def load(buffers: Sequence[SSAValue], at: Sequence[Index], block: Block) -> list[SSAValue]:
        block.add_ops(loads := [tir.LoadOp(buffer, at) for buffer in buffers])
        return [load.result for load in loads]

    def stores(
        values: Sequence[SSAValue], to: Sequence[SSAValue], at: Sequence[Index]
    ) -> list[Operation]:
        return [tir.StoreOp(value, buffer, at) for value, buffer in zip(values, to, strict=True)]

    tables, totals = allocate("parts", shape, "shared"), allocate("total", [], "local")
    writes = stores(values, tables, place)
    into.add_ops(guarded(writes_if, writes) if writes_if else writes)
    into.add_ops(stores(load(tables, [place[0], 0], into), totals, []))
    short = shape[1] <= _MOST_UNROLLED_STEPS
    into.add_op(
        loop := new_loop(
            "part", shape[1] - 1, tir.LoopKind.UNROLL if short else tir.LoopKind.SERIAL
        )
    )
    body = loop.body.block
    parts = load(tables, [place[0], variable(loop.counter) + 1], body)
    body.add_ops(stores(_combine(op, load(totals, [], body), parts, body), totals, []))
    return load(totals, [], into)


@dataclass
class LowerAllreduce(RewritePattern):
    grids: Sequence[Grid]
    warp_size: int

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: tir.AllreduceOp, rewriter: PatternRewriter) -> None:
        grid = next(grid for grid in self.grids if grid.root.is_ancestor(op))
        counters = list(grid.thread_counters.values())
        if may_depend(controls_of(op), counters):
            raise ScheduleError(
                f"{describe(op)}: only some threads of the block reach this reduction; give its "
                "bound loops the same lengths as the others on their axes"
            )
        all_sizes = dict(zip(reversed(tir.THREAD_AXES), grid.block_shape, strict=True))
        sizes = {counter: all_sizes[axis] for axis, counter in grid.thread_counters.items()}
        places: dict[SSAValue, Index] = {counter: variable(counter) for counter in counters}
        # Neighbours along x are in one warp, as far as their number is a power of two.
        width, writes_if = 1, []
        if (x := grid.thread_counters.get("threadIdx.x")) is not None and x in op.counters:
            width = math.gcd(sizes[x], self.warp_size)
            writes_if = [-(places[x] % width)] * (width > 1)
            places[x], sizes[x] = places[x] // width, sizes[x] // width
        totals = _within_warps(op, width, block := Block())
        groups = [
            [c for c in counters if (c in op.counters) == reduced] for reduced in (False, True)
        ]
        rows, parts = (math.prod(sizes[c] for c in group) for group in groups)
        if parts > 1:
            row, part = (ravel([places[c] for c in g], [sizes[c] for c in g]) for g in groups)
            totals = _through_memory(op, totals, (row, part), (rows, parts), writes_if, block)
        rewriter.replace(op, detached(list(block.ops)), totals)


@dataclass(frozen=True)
class LowerAllreducePass(ModulePass):
    """Replace each reduction across threads with shuffles and shared memory."""

    name = "gpu-lower-allreduce"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if (gpu := target_of(op).gpu) is None:
            raise IRError(f"{self.name} needs a GPU as the target, not '{target_of(op).text}'")
        rewrite(op, LowerAllreduce(list(grids_of(op)), gpu.warp_size), repeat=False)
