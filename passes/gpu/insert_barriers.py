"""Put a barrier wherever one thread may touch shared memory that another has touched.

Two accesses to a buffer conflict if either writes, and they may give one element to different
threads. A barrier goes as late, and as far out, as it can.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.tir.gpu import Grid
from stepwell.dialects.tir.memory import root_of
from stepwell.passes.gpu.owners import Owners, is_steered_by_data, may_meet, owners_of
from stepwell.passes.gpu.statements import (
    grids_of,
    may_depend,
    scope_of,
    statements_of,
    walk,
)
from stepwell.support.errors import ScheduleError


@dataclass(frozen=True)
class _Access:
    op: Operation
    buffer: SSAValue
    owners: Owners | None = field(default=None, compare=False)
    place: Hashable = None
    """Equal if, in one pass through the code, the same threads touch the same elements.

    If one of the two writes, each element is then one thread's, or no barrier could help.
    """

    @property
    def is_known(self) -> bool:
        return self.owners is not None and not is_steered_by_data(self.op)

    def conflicts_with(self, other: "_Access") -> bool:
        reads = all(isinstance(op, tir.ReadingOp | tir.WhileOp) for op in (self.op, other.op))
        if reads or self.buffer is not other.buffer:
            return False
        alike = self.place is not None and self.place == other.place
        return not alike and may_meet(self.owners, other.owners)


class _Exposed(NamedTuple):
    """The accesses of some code that no barrier in it parts from the code around it."""

    first: frozenset[_Access] = frozenset()
    last: frozenset[_Access] = frozenset()
    always_waits: bool = False


def _conflict(earlier: Iterable[_Access], later: Iterable[_Access]) -> SSAValue | None:
    buffers = {a.buffer for b in later for a in earlier if a.conflicts_with(b)}
    return min(buffers, key=lambda buffer: buffer.name_hint or "", default=None)


class _Inserter:
    def __init__(self, grid: Grid) -> None:
        self._grid, self._threads = grid, list(grid.thread_counters.values())
        self._accesses: dict[tuple[Operation, SSAValue], _Access] = {}

    def _access(self, op: Operation, buffer: SSAValue) -> _Access:
        if (op, buffer) not in self._accesses:
            access = _Access(op, root_of(buffer)[0])
            if isinstance(op, tir.AccessOp):
                place = buffer, tuple(op.indices), op.value_type, self._branch_of(op)
                access = replace(access, owners=owners_of(op, self._grid), place=place)
            self._accesses[op, buffer] = access
        return self._accesses[op, buffer]

    def _branch_of(self, op: Operation) -> Block | None:
        """The innermost block around the op that only some threads may enter."""
        while (outer := op.parent_op()) is not None:
            if may_depend(outer.operands, self._threads):
                return op.parent
            op = outer
        return None

    def _accesses_of(self, op: Operation) -> frozenset[_Access]:
        """Its own, and not those of the ops inside it."""
        buffers = [v for v in op.operands if isinstance(v.type, tir.BufferType)]
        shared = [v for v in buffers if scope_of(v) == "shared"]
        return frozenset(self._access(op, v) for v in shared if not isinstance(op, tir.ViewOp))

    def part_arms(self, op: tir.IfOp) -> None:
        """Threads that disagree run both arms at once. As two branches, a barrier can part them."""
        if not op.else_region.block.ops or not may_depend(op.operands, self._threads):
            return
        arms = [{a for x in arm.walk() for a in self._accesses_of(x)} for arm in op.regions]
        if op.results or self._branch_of(op):
            if buffer := _conflict(*({a for a in arm if a.is_known} for arm in arms)):
                self._wait_before(next(op.else_region.walk()), buffer)
        elif _conflict(*arms):
            second = tir.IfOp(op.condition, Block(), op.else_region.detach_block(0))
            op.else_region.add_block(Block())
            second.location = op.location
            Rewriter.insert_op(second, InsertPoint.after(op))

    def _op(self, op: Operation) -> _Exposed:
        if isinstance(op, tir.BarrierOp):
            self._require_all_threads(op, "this barrier", "move it out of the branch or loop")
            return _Exposed(always_waits=True)
        own = self._accesses_of(op)
        if not op.regions:
            return _Exposed(own, own)
        if isinstance(op, tir.IfOp):
            a, b = (self.block(region.block) for region in op.regions)
            return _Exposed(a.first | b.first, a.last | b.last, a.always_waits and b.always_waits)
        body = self.block(block := op.regions[0].block, own)
        if _conflict(body.last, own):  # a `tir.while` reads its flag again
            block.add_op(barrier := tir.BarrierOp())
            barrier.location = op.location
            body = self.block(block, own)
        carried = frozenset(replace(access, place=None) for access in body.last)
        if (buffer := _conflict(carried, body.first)) is not None:
            waits = body.always_waits
            body = self.block(block, carried) if waits else self._wait_first(block, buffer)
        count = op.indices[1] - op.indices[0] if isinstance(op, tir.ForOp) else None
        always_waits = body.always_waits and isinstance(count, int) and count > 0
        return _Exposed(body.first | own, body.last | own, always_waits)

    def _wait_first(self, block: Block, buffer: SSAValue) -> _Exposed:
        assert block.first_op is not None
        self._wait_before(block.first_op, buffer)
        return self.block(block)

    def block(self, block: Block, pending: frozenset[_Access] = frozenset()) -> _Exposed:
        first, waited = frozenset[_Access](), False
        for op in list(block.ops):
            exposed = self._op(op)
            buffer = _conflict(pending, exposed.first)
            if buffer is not None and isinstance(op, tir.WritingOp) and self._branch_of(op):
                # As in `if (t < half) s[t] += s[t + half]`, which only its writer can vouch for.
                own = set(walk(next(run for run in statements_of(block) if op in run)))
                unknown = {a for a in pending if a.op in own and not a.is_known}
                buffer = _conflict(pending - unknown, exposed.first)
            if buffer is not None:
                self._wait_before(op, buffer)
                pending, waited = frozenset(), True
            first |= frozenset() if waited else exposed.first
            pending = exposed.last if exposed.always_waits else pending | exposed.last
            waited |= exposed.always_waits
        return _Exposed(first, pending, waited)

    def _wait_before(self, op: Operation, buffer: SSAValue) -> None:
        self._require_all_threads(
            op,
            f"the barrier that %{buffer.name_hint or 'buffer'} needs here",
            "give the loops on each thread axis one length, or compute the stage further out",
        )
        while isinstance(op.prev_op, tir.TestOp):
            op = op.prev_op
        assert op.parent is not None
        op.parent.insert_op_before(barrier := tir.BarrierOp(), op)
        barrier.location = op.location

    def _require_all_threads(self, op: Operation, what: str, advice: str) -> None:
        if self._branch_of(op) is not None:
            raise ScheduleError(
                f"{describe(op)}: only some threads of the block would reach {what}; {advice}"
            )


@dataclass(frozen=True)
class InsertBarriersPass(ModulePass):
    """Add the barriers that shared memory needs, and refuse one that some threads would miss."""

    name = "gpu-insert-barriers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for grid in grids_of(op):
            inserter = _Inserter(grid)
            for branch in [inner for inner in grid.body.walk() if isinstance(inner, tir.IfOp)]:
                inserter.part_arms(branch)
            inserter.block(grid.body)
