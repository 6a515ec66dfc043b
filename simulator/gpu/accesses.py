"""Loads, stores and copies: from elements to cells, with every check on the way."""

import numpy as np
from xdsl.ir import SSAValue

from stepwell.dialects import tir
from stepwell.dialects.tir.wide import lanes_per_access
from stepwell.dialects.types import Array, DType, dtype_of, lanes_of, scalar_type
from stepwell.simulator.gpu.batch import (
    Batch,
    Fault,
    Poison,
    Step,
    along,
    both,
    first_where,
    merged,
    value_at,
)
from stepwell.simulator.gpu.buffers import Buffer, name_buffer, scope_of
from stepwell.simulator.gpu.indices import Number, Slots
from stepwell.simulator.gpu.memory import Collision, LocalMemory
from stepwell.support.index import substitute
from stepwell.support.index.expr import coefficient_of


def as_array(number: Number) -> Array:
    return np.full((1, 1, 1), number, np.int64) if isinstance(number, int) else number


def _from_bits(bits: Array, dtype: DType) -> Array:
    return (bits & 1).view(bool) if dtype.kind == "b" else bits.view(dtype)


def _joined(cells: Array, parts: int) -> Array:
    """Runs of `parts` lanes become one, of a wider integer."""
    last = np.moveaxis(cells.reshape(-1, parts, *cells.shape[1:]), 1, 3)
    return np.ascontiguousarray(last).view(f"u{cells.itemsize * parts}")[..., 0]


def _parted(values: Array, lanes: int, cell: DType) -> Array:
    whole = np.ascontiguousarray(np.broadcast_to(values, (lanes, *values.shape[1:])))
    return np.moveaxis(whole[..., None].view(cell), 3, 1).reshape(-1, *values.shape[1:])


def _repeated(array: Array | None, parts: int) -> Array | None:
    return array if array is None or len(array) == 1 else np.repeat(array, parts, axis=0)


class Port:
    """One op's way into one buffer. `width` lanes at a time are one instruction."""

    def __init__(self, slots: Slots, buffer: SSAValue, dtype: DType, width: int = 1) -> None:
        self.slot, self.dtype, self._width = slots[buffer], dtype_of(scalar_type(dtype)), width
        self._name, self._is_global = name_buffer(buffer), scope_of(buffer) == "global"

    def _refuse(self, batch: Batch, wrong: Array, elements: Array, verb: str, why: str) -> None:
        if wrong.any():
            position = first_where(wrong)
            raise Fault(
                f"{batch.name_thread(position)} {verb} element {value_at(elements, position)} of "
                f"{self._name}, {why}"
            )

    def _cells(self, batch: Batch, elements: Array, mask: Array | None, verb: str) -> Array:
        """The first cell of each element."""
        buffer: Buffer = batch.values[self.slot]
        size, start, memory = self.dtype.itemsize, buffer.start, buffer.memory
        low, high, safe = int(elements.min()), int(elements.max()), True
        outer: Buffer | None = buffer
        while outer is not None:
            first = -((start - outer.start) // size)
            end = (outer.size - (start - outer.start)) // size
            if not (isinstance(first, int) and first <= low and high < end):
                wrong, safe = (elements < first) | (elements >= end), False
                why = "the buffer that it is a view of ends before that, or starts after"
                why = f"it has {buffer.size // size}" if outer is buffer else why
                wrong = wrong if mask is None else wrong & mask
                self._refuse(batch, wrong, elements, verb, f"which is out of bounds: {why}")
            outer = outer.parent
        unit, pieces = size * self._width, elements[:: self._width]
        skew = (memory.address + start) % unit
        if self._width > 1 or not isinstance(skew, int) or skew:
            wrong = (pieces * size + skew) & (unit - 1) != 0
            why = f"which is misaligned: an access of {unit} bytes must start at a multiple of that"
            self._refuse(batch, wrong if mask is None else wrong & mask, pieces, verb, why)
        cell_bytes = memory.cells.itemsize
        cells = elements if size == cell_bytes else elements * (size // cell_bytes)
        if not isinstance(start, int) or start:
            cells = cells + start // cell_bytes
        return cells if safe or mask is None else cells * mask

    def _race(self, batch: Batch, race: Collision, elements: Array, parts: int, verb: str) -> Fault:
        position = (race.position[0] // parts, *race.position[1:])
        same_block = race.block == value_at(batch.blocks, position)
        return Fault(
            f"race on element {value_at(elements, position)} of {self._name}: "
            f"{batch.name_thread(position)} {verb} it, and "
            f"{batch.launch.name_thread(race.thread, race.block)} {race.did} it, "
            + ("with no barrier between" if same_block else "and nothing orders a launch's blocks")
        )

    def load(self, batch: Batch, elements: Array, mask: Array | None) -> tuple[Array, Poison]:
        memory = batch.values[self.slot].memory
        cells = self._cells(batch, elements, mask, "reads")
        if (parts := self.dtype.itemsize // memory.cells.itemsize) > 1:
            cells, mask = _every_cell(cells, mask, parts)
        try:
            bits, poison = memory.load(batch, cells, mask)
        except Collision as race:
            raise self._race(batch, race, elements, parts, "reads") from None
        if parts > 1:
            bits = _joined(bits, parts)
            if poison is not None:
                poison = poison.reshape(-1, parts, *poison.shape[1:]).max(axis=1)
        return _from_bits(bits, self.dtype), poison

    def store(
        self, batch: Batch, elements: Array, mask: Array | None, values: Array, poison: Poison
    ) -> None:
        memory = batch.values[self.slot].memory
        cells = self._cells(batch, elements, mask, "writes")
        if self._is_global:
            batch.require_written(poison, f"stores in {self._name}", mask)
        if (parts := self.dtype.itemsize // memory.cells.itemsize) > 1:
            cells = np.broadcast_to(cells, (max(len(cells), len(values)), *cells.shape[1:]))
            cells, mask = _every_cell(cells, mask, parts)
            values = _parted(values, len(cells) // parts, memory.cells.dtype)
            poison = _repeated(poison, parts)
        try:
            memory.store(batch, cells, mask, values.view(memory.cells.dtype), poison)
        except Collision as race:
            raise self._race(batch, race, elements, parts, "writes") from None


def _every_cell(first: Array, mask: Array | None, parts: int) -> tuple[Array, Array | None]:
    """For elements of several cells, which become lanes."""
    lanes = max(len(first), 1 if mask is None else len(mask))
    first = np.broadcast_to(first, (lanes, *first.shape[1:]))
    within = along(0, np.arange(lanes * parts) % parts)
    return np.repeat(first, parts, axis=0) + within, _repeated(mask, parts)


class Access:
    """A load or a store, whose methods of those names are steps."""

    def __init__(self, slots: Slots, op: tir.ReadingOp | tir.WritingOp) -> None:
        if len(op.indices) != 1:
            raise Fault("needs a flat buffer; run to-low-tir first")
        (index,), lanes = op.indices, lanes_of(op.value_type)
        local = scope_of(op.accessed) == "local"
        width = 1 if local else lanes_per_access(op)
        self._port = Port(slots, op.accessed, tir.buffer_type(op.accessed).dtype, width)
        self._index, self._variables = slots.index(index, lanes), [slots[v] for v in op.variables]
        self._value = slots[op.results[0] if op.results else op.operands[1]]
        self._mask = slots[op.plain_operands[-1]] if op.MASKED else None
        stride = coefficient_of(index, tir.LANE) if lanes else 1
        self._stride = stride if local and not op.MASKED and isinstance(stride, int) else 0
        self._first = slots.index(substitute(index, {tir.LANE: 0}))
        self._reach = ((lanes or 1) - 1) * self._stride + 1

    def _slice(self, batch: Batch) -> tuple[LocalMemory, slice] | None:
        """If all threads use the same cells of a local buffer, and nothing is wrong with them."""
        if self._stride < 1 or not isinstance(first := self._first(batch), int):
            return None
        memory, _, size, parent = batch.values[self._port.slot]
        itemsize = self._port.dtype.itemsize
        if parent or memory.cells.itemsize != itemsize:
            return None
        inside = 0 <= first <= size // itemsize - self._reach
        return (memory, slice(first, first + self._reach, self._stride)) if inside else None

    def _place(self, batch: Batch) -> tuple[Array, Array | None]:
        lanes = None
        if self._mask is not None:
            lanes = batch.values[self._mask]
            batch.require_written(batch.poisons[self._mask], "masks an access by")
        poison = merged(batch.poisons[slot] for slot in self._variables)
        batch.require_written(poison, "makes an address from", lanes)
        return as_array(self._index(batch)), both(batch.active, lanes)

    def load(self, batch: Batch) -> None:
        if found := self._slice(batch):
            bits, poison = found[0].load_slice(batch, found[1])
            values = _from_bits(bits, self._port.dtype)
        else:
            elements, mask = self._place(batch)
            values, poison = np.zeros((1, 1, 1), self._port.dtype), None
            if self._mask is None:
                values, poison = self._port.load(batch, elements, mask)
            elif mask is not None and mask.any():
                loaded, poison = self._port.load(batch, elements, mask)
                values = np.where(mask, loaded, values)
        batch.values[self._value], batch.poisons[self._value] = values, poison

    def store(self, batch: Batch) -> None:
        values, poison = batch.values[self._value], batch.poisons[self._value]
        if found := self._slice(batch):
            found[0].store_slice(batch, found[1], values.view(found[0].cells.dtype), poison)
            return
        elements, mask = self._place(batch)
        if mask is None or mask.any():
            self._port.store(batch, elements, mask, values, poison)


def copy_step(slots: Slots, op: tir.CopyOp) -> Step:
    source, to = (Port(slots, buffer, np.dtype("uint8")) for buffer in op.plain_operands)
    size, variables = slots.index(op.indices[0]), [slots[v] for v in op.variables]

    def step(batch: Batch) -> None:
        batch.require_written(merged(batch.poisons[k] for k in variables), "sizes a copy by")
        sizes = as_array(size(batch))
        sizes = sizes if batch.active is None else sizes * batch.active
        if (most := int(sizes.max())) > 0:
            # One byte too many is enough to report, however wild the size is.
            places = along(0, np.arange(min(most, batch.values[source.slot].size + 1)))
            to.store(batch, places, places < sizes, *source.load(batch, places, places < sizes))

    return step
