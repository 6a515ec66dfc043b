"""Put a barrier wherever one thread may touch shared memory that another has touched.

Two accesses to a buffer conflict if either writes, unless they have the same indices under the same
conditions on the thread: those are taken to be one thread's own elements. A barrier goes as late,
and as far out, as it can.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass

from stepwell.dialects import tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import ancestors
from stepwell.dialects.tir.gpu import Grid
from stepwell.dialects.tir.memory import root_of
from stepwell.passes.gpu.statements import controls_of, grids_of, may_depend, scope_of
from stepwell.support.errors import ScheduleError
from stepwell.support.index import substitute, variable, variables_of


class _Access(NamedTuple):
    buffer: SSAValue
    writes: bool
    elements: Hashable
    """Equal for accesses in which each thread touches the same elements."""


class _Exposed(NamedTuple):
    """The accesses of some code that no barrier in it parts from the code around it."""

    first: frozenset[_Access] = frozenset()
    last: frozenset[_Access] = frozenset()
    always_waits: bool = False


def _conflict(earlier: Iterable[_Access], later: Iterable[_Access]) -> SSAValue | None:
    for b in later:
        for a in earlier:
            if a.buffer is b.buffer and (a.writes or b.writes) and a.elements != b.elements:
                return a.buffer
    return None


class _Inserter:
    def __init__(self, grid: Grid) -> None:
        self._threads = list(grid.thread_counters.values())

    def _access(self, op: Operation, buffer: SSAValue) -> _Access:
        root = root_of(buffer)[0]
        if not isinstance(op, tir.AccessOp):
            return _Access(root, True, op)
        conditions: list[Any] = []
        for outer in ancestors(op):
            if isinstance(outer, tir.IfOp) and may_depend([outer.condition], self._threads):
                test, taken = outer.condition.owner, outer.then_region.is_ancestor(op)
                plain = isinstance(test, tir.TestOp) and taken
                conditions += test.indices if plain else [variable((outer.condition, taken))]
        # A reduction sets its elements and updates them in twin nests, with counters of their own.
        used = variables_of(*op.indices, *conditions)
        loops = [x for x in ancestors(op) if isinstance(x, tir.ForOp) and x.counter in used]
        names = {
            loop.counter: variable((depth, *loop.indices))
            for depth, loop in enumerate(loops)
            if loop.thread is None
        }
        indices = tuple(substitute(index, names) for index in op.indices)
        guards = frozenset(substitute(condition, names) for condition in conditions)
        return _Access(root, isinstance(op, tir.WritingOp), (buffer, indices, guards))

    def _op(self, op: Operation) -> _Exposed:
        if isinstance(op, tir.BarrierOp):
            self._require_all_threads(op, "this barrier")
            return _Exposed(always_waits=True)
        if not op.regions:
            buffers = [v for v in op.operands if isinstance(v.type, tir.BufferType)]
            shared = [v for v in buffers if scope_of(v) == "shared"]
            own = frozenset(self._access(op, v) for v in shared if not isinstance(op, tir.ViewOp))
            return _Exposed(own, own)
        if isinstance(op, tir.IfOp):
            a, b = (self.block(region.block) for region in op.regions)
            return _Exposed(a.first | b.first, a.last | b.last, a.always_waits and b.always_waits)
        body = self.block(block := op.regions[0].block)
        if (buffer := _conflict(body.last, body.first)) is not None:
            body = (
                self.block(block, body.last)
                if body.always_waits
                else self._wait_first(block, buffer)
            )
        count = op.indices[1] - op.indices[0] if isinstance(op, tir.ForOp) else None
        return body._replace(
            always_waits=body.always_waits and isinstance(count, int) and count > 0
        )

    def _wait_first(self, block: Block, buffer: SSAValue) -> _Exposed:
        assert block.first_op is not None
        self._wait_before(block.first_op, buffer)
        return self.block(block)

    def block(self, block: Block, pending: frozenset[_Access] = frozenset()) -> _Exposed:
        first, waited = frozenset[_Access](), False
        for op in list(block.ops):
            exposed = self._op(op)
            if (buffer := _conflict(pending, exposed.first)) is not None:
                self._wait_before(op, buffer)
                pending, waited = frozenset(), True
            first |= frozenset() if waited else exposed.first
            pending = exposed.last if exposed.always_waits else pending | exposed.last
            waited |= exposed.always_waits
        return _Exposed(first, pending, waited)

    def _wait_before(self, op: Operation, buffer: SSAValue) -> None:
        self._require_all_threads(
            op, f"the barrier that %{buffer.name_hint or 'buffer'} needs here"
        )
        while isinstance(op.prev_op, tir.TestOp):
            op = op.prev_op
        assert op.parent is not None
        op.parent.insert_op_before(barrier := tir.BarrierOp(), op)
        barrier.location = op.location

    def _require_all_threads(self, op: Operation, what: str) -> None:
        if may_depend(controls_of(op), self._threads):
            raise ScheduleError(
                f"{describe(op)}: only some threads of the block would reach {what}; give the "
                "loops on each thread axis one length, or compute the stage further out"
            )


@dataclass(frozen=True)
class InsertBarriersPass(ModulePass):
    """Add the barriers that shared memory needs, and refuse one that some threads would miss."""

    name = "gpu-insert-barriers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for grid in grids_of(op):
            _Inserter(grid).block(grid.body)
