"""Hide the latency of filling a shared tile that is marked `double_buffer`.

The second copy is in registers. Each iteration moves them to the tile, starts the loads for the
next iteration, and only then computes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import tir
from stepwell.dialects.locations import stamp
from stepwell.dialects.module import ancestors
from stepwell.dialects.tir.copying import Copier
from stepwell.dialects.tir.gpu import Grid
from stepwell.dialects.tir.memory import root_of
from stepwell.passes.gpu.statements import (
    detached,
    grids_of,
    guarded,
    scope_of,
    statements_of,
    walk,
)
from stepwell.support.index import Index, variable

_MOST_REGISTERS = 64


def _can_run_early(fill: Sequence[Operation], loop: tir.ForOp, grid: Grid) -> bool:
    """It must need nothing that the iterations before it make."""
    ops = set(walk(fill))
    written = {root_of(op.accessed) for op in grid.body.walk() if isinstance(op, tir.WritingOp)}
    for op in ops:
        if isinstance(op, tir.ReadingOp):
            if scope_of(op.accessed) != "global" or root_of(op.accessed) in written:
                return False
        elif isinstance(op, tir.BarrierOp | tir.ShuffleOp | tir.CallExternOp | tir.AllocOp):
            return False
        for value in op.operands[isinstance(op, tir.WritingOp) :]:
            source = value.owner.parent_op() if isinstance(value.owner, Block) else value.owner
            if source is not None and source not in (*ops, loop) and loop.is_ancestor(source):
                return False
    return True


class _Fetcher(Copier):
    """Copies a fill, with its store going to registers."""

    def __init__(
        self, loop: tir.ForOp, step: Index, registers: SSAValue, at: Sequence[Index]
    ) -> None:
        super().__init__({loop.counter: step})
        self._registers, self._at = registers, at

    def copy_op(self, op: Operation, into: Block) -> Sequence[SSAValue]:
        if isinstance(op, tir.StoreOp):
            op = tir.StoreOp(op.value, self._registers, self._at)
            results = super().copy_op(op, into)
            op.erase()
            return results
        return super().copy_op(op, into)


def _last_fill(loop: tir.ForOp, fill: Sequence[Operation]) -> Operation:
    """The end of the fills that come one after another, starting with this one."""
    runs, last = statements_of(loop.body.block), fill[-1]
    for run in runs[[run[-1] for run in runs].index(last) + 1 :]:
        if any(isinstance(op, tir.ReadingOp) and _is_shared(op.accessed) for op in walk(run)):
            break
        if any(isinstance(op, tir.WritingOp) and _is_shared(op.accessed) for op in walk(run)):
            last = run[-1]
    return last


def _is_shared(buffer: SSAValue) -> bool:
    return scope_of(buffer) == "shared"


def _prefetch(alloc: tir.AllocOp, grid: Grid) -> None:
    """A tile that is not filled by one plain nest in a serial loop is left as it is."""
    loop, tile = alloc.parent_op(), alloc.result
    stores = [use.operation for use in tile.uses if not isinstance(use.operation, tir.ReadingOp)]
    if not isinstance(loop, tir.ForOp) or loop.thread is not None or len(stores) != 1:
        return
    fill = next(run for run in statements_of(loop.body.block) if stores[0] in walk(run))
    if [op for op in walk(fill) if isinstance(op, tir.WritingOp)] != stores:
        return
    (store,) = stores
    nest = [op for op in ancestors(store) if isinstance(op, tir.ForOp) and op in walk(fill)][::-1]
    shape = [inner.indices[1] - inner.indices[0] for inner in nest]
    type_ = tile.type.with_shape(shape)
    if not isinstance(store, tir.StoreOp) or not _can_run_early(fill, loop, grid):
        return
    if not isinstance(type_.size, int) or type_.size > _MOST_REGISTERS:
        return
    for inner in nest:
        if inner.kind is tir.LoopKind.SERIAL:  # or the registers would be memory
            inner.loop_kind = StringAttr(tir.LoopKind.UNROLL.value)
    registers, (begin, end) = tir.AllocOp(type_, "local"), loop.indices
    registers.result.name_hint = f"{tile.name_hint or 'tile'}.next"
    at = [variable(inner.counter) - inner.indices[0] for inner in nest]

    def fetch(step: Index) -> list[Operation]:
        _Fetcher(loop, step, registers.result, at).copy(fill, block := Block())
        return guarded([end - 1 - step], detached(list(block.ops)))

    Rewriter.insert_op([registers, *fetch(begin)], InsertPoint.before(loop))
    # A later fill would wait for its own loads, and with them for these.
    after_fills = InsertPoint.after(_last_fill(loop, fill))
    Rewriter.insert_op(fetch(variable(loop.counter) + 1), after_fills)
    Rewriter.insert_op(fetched := tir.LoadOp(registers.result, at), InsertPoint.before(store))
    store.operands[1] = fetched.result  # `tir-simplify` drops what computed the old value
    for op in (registers, fetched):
        stamp(op, store.location)


@dataclass(frozen=True)
class PrefetchTilesPass(ModulePass):
    """Load the next iteration's part of each double-buffered shared tile into registers."""

    name = "gpu-prefetch-tiles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for grid in grids_of(op):
            for alloc in [inner for inner in grid.body.walk() if isinstance(inner, tir.AllocOp)]:
                if alloc.attributes.pop(tir.DOUBLE_BUFFER, None) and _is_shared(alloc.result):
                    _prefetch(alloc, grid)
