"""Where a host function keeps its tensors: in a planned arena, or in slots that grow in the run."""

from typing import NamedTuple, TypeAlias

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter

from stepwell.dialects import relay, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.relay.views import last_uses_in, place_of, storage_of
from stepwell.lowering.host_writer import HostWriter
from stepwell.lowering.signatures import buffer_for
from stepwell.support.errors import IRError
from stepwell.support.formats import SLOT_WORDS
from stepwell.support.index import Index
from stepwell.support.memory import align


class Fixed(NamedTuple):
    """Memory that is known to be large enough."""

    buffer: SSAValue
    offset: Index | None = None
    """In bytes, unless this is the whole buffer."""

    def open(self, writer: HostWriter, type_: tir.BufferType, name: str | None = None) -> SSAValue:
        if self.offset is None and self.buffer.type == type_:
            return self.buffer
        return writer.add(tir.ViewOp(self.buffer, self.offset or 0, type_), name)


class Slot(NamedTuple):
    table: SSAValue
    word: int

    def open(self, writer: HostWriter, type_: tir.BufferType, name: str | None = None) -> SSAValue:
        return writer.add(tir.ReserveOp(self.table, self.word, type_), name)


Home: TypeAlias = Fixed | Slot


class Slots:
    """One function's part of the table. The slot freed last is reused first, for the cache."""

    def __init__(self, table: SSAValue) -> None:
        self.table, self.words = table, 0
        self._free: list[Slot] = []

    def take(self) -> Slot:
        if self._free:
            return self._free.pop()
        self.words += SLOT_WORDS
        return Slot(self.table, self.words - SLOT_WORDS)

    def give_back(self, home: Home | None) -> None:
        if isinstance(home, Slot) and home.table is self.table:
            self._free.append(home)

    def settle(self, words: int, start: Index) -> None:
        """Once every function is lowered, give the table its size and this part its place."""
        if isinstance(self.table.owner, Operation) and not self.table.uses:
            Rewriter.erase_op(self.table.owner)
            return
        for op in [use.operation for use in self.table.uses]:
            if isinstance(op, tir.ReserveOp):
                op.set_indices([start + op.indices[0], *op.indices[1:]])
        Rewriter.replace_value_with_new_type(self.table, tir.BufferType([words], "int64"))


def _planned(call: relay.CallOp) -> dict[SSAValue, int]:
    """Where the memory that holds each result starts. A joined result is only part of it."""
    places = zip(
        map(place_of, call.results), call.offsets.data if call.offsets else (), strict=False
    )
    return {
        storage: offset - within
        for (storage, within), offset in places
        if offset >= 0 and not relay.tensor_type(storage).symbols
    }


def plan_of(block: Block) -> dict[SSAValue, int]:
    """An edit can outdate a plan, and tensors that overlap would give wrong answers."""
    calls = {op: k for k, op in enumerate(block.ops) if isinstance(op, relay.CallOp)}
    plan = {value: offset for call in calls for value, offset in _planned(call).items()}
    last_uses, live = last_uses_in(block), dict[SSAValue, range]()
    for op, position in calls.items():
        live = {v: place for v, place in live.items() if last_uses.get(v, 0) >= position}
        # A part with no offset of its own goes where the others put their join.
        implied = {value: plan[value] for value in map(storage_of, op.results) if value in plan}
        for result, offset in (implied | _planned(op)).items():
            own = range(offset, offset + buffer_for(result).static_bytes)
            others = (place for value, place in live.items() if value is not result)
            overlaps = any(max(offset, p.start) < min(own.stop, p.stop) for p in others)
            if overlaps or offset != align(max(offset, 0)) or live.get(result, own) != own:
                raise IRError(
                    f"{describe(op)}: offset {offset} is misaligned, or overlaps a tensor that is "
                    "still needed; run relay-plan-memory again"
                )
            live[result] = own
    return plan
