"""Global, shared and local memory.

Each is an array of cells, by the threads and by the blocks that have a copy of their own. A cell
is an unsigned integer, as large as the smallest element that the kernel reads or writes there.
"""

import ctypes
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from stepwell.dialects.types import Array
from stepwell.simulator.gpu.batch import Batch, Poison, Position, along, value_at
from stepwell.simulator.gpu.races import Race, Shadow, stamps_of, thread_and_block

_T = TypeVar("_T")
_RUBBISH = 0x3F
"""In every byte of fresh memory. As a float it is ordinary, so arithmetic on it is not slow."""
_MOST_DEFERRED = 1 << 21


class Collision(Exception):
    """The access at `position` races with another thread's."""

    def __init__(self, position: Position, thread: int, block: int, did: str) -> None:
        self.position, self.thread, self.block, self.did = position, thread, block, did


def _flat(cells: Array, threads: int, blocks: int) -> Array:
    """Positions in an array that has so many copies of each cell."""
    if threads > 1:
        cells = cells * threads + along(1, np.arange(threads))
    return cells * blocks + along(2, np.arange(blocks)) if blocks > 1 else cells


def _chosen(mask: Array | None, *arrays: Array) -> list[Array]:
    """Flat arrays of equal length."""
    if mask is None:
        return [array.ravel() for array in np.broadcast_arrays(*arrays)]
    mask, *spread = np.broadcast_arrays(mask, *arrays)
    return [array[mask] for array in spread]


def _varies_by_block(*arrays: Array | None) -> bool:
    return any(array is not None and array.shape[2] > 1 for array in arrays)


def _gather(array: Array, cells: Array) -> Array:
    if array.shape[1] == 1 and cells.shape[2] == 1:
        return array[:, 0].take(cells[:, :, 0], axis=0)
    return array.reshape(-1).take(_flat(cells, *array.shape[1:]))


def _scatter(array: Array, cells: Array, values: Array, mask: Array | None) -> None:
    if mask is None and array.shape[1] == 1 and cells.shape[2] == 1:
        shape = np.broadcast_shapes(cells.shape[:2], values.shape[:2])
        array[:, 0][np.broadcast_to(cells[:, :, 0], shape)] = values
    else:
        positions, chosen = _chosen(mask, _flat(cells, *array.shape[1:]), values)
        array.reshape(-1)[positions] = chosen


def _track(
    method: Callable[..., _T], batch: Batch, shared: bool, mask: Array | None, *arrays: Array
) -> _T:
    """Call a method of a shadow on the accesses that the mask leaves."""
    try:
        return method(*_chosen(mask, *arrays))
    except Race as race:
        present = np.broadcast_arrays(np.array(True) if mask is None else mask, *arrays)[0]
        position = tuple(map(int, np.argwhere(present)[race.position]))
        thread, block = thread_and_block(race.rival)
        block = value_at(batch.blocks, position) if shared else block
        raise Collision(position, thread, block, race.rival_did) from None


class Memory(ABC):
    """A mask says which threads and lanes take part. The cells of the others are in range too."""

    address = 0
    """Of the first cell, as far as alignment goes."""

    def __init__(self, cells: Array) -> None:
        self.cells = cells

    @abstractmethod
    def load(self, batch: Batch, cells: Array, mask: Array | None) -> tuple[Array, Poison]: ...

    @abstractmethod
    def store(
        self, batch: Batch, cells: Array, mask: Array | None, values: Array, poison: Poison
    ) -> None: ...


class GlobalMemory(Memory):
    """The host's own memory, for one launch. What the kernel only reads needs no shadow."""

    def __init__(self, span: range, cell_bytes: int, is_read: bool, is_written: bool) -> None:
        count, self.address = len(span) // cell_bytes, span.start
        raw = (ctypes.c_char * len(span)).from_address(span.start) if count else bytearray()
        cells = np.frombuffer(memoryview(raw), f"u{cell_bytes}", count)
        super().__init__(cells.reshape(count, 1, 1))
        self._shadow = Shadow(count, is_read) if is_written else None

    def begin_batch(self) -> None:
        if self._shadow is not None:
            self._shadow.forget_twins()

    def load(self, batch: Batch, cells: Array, mask: Array | None) -> tuple[Array, Poison]:
        if self._shadow is not None:
            stamps = stamps_of(batch.threads, batch.epochs, batch.blocks)
            _track(self._shadow.read, batch, False, mask, cells, stamps)
        return self.cells.reshape(-1).take(cells), None

    def store(
        self, batch: Batch, cells: Array, mask: Array | None, values: Array, poison: Poison
    ) -> None:
        shadow, memory = self._shadow, self.cells.reshape(-1)
        assert shadow is not None

        def write(cells: Array, stamps: Array, values: Array) -> None:
            if shadow.claim(cells, stamps):
                memory[cells] = values
            else:
                shadow.write(cells, stamps, values, memory)

        stamps = stamps_of(batch.threads, batch.epochs, batch.blocks)
        _track(write, batch, False, mask, cells, stamps, values)


class OwnMemory(Memory):
    """A kernel's own buffer, for one batch. Its poison has as few copies as will do."""

    def __init__(self, shape: tuple[int, int, int], cell_bytes: int, first_tag: int) -> None:
        super().__init__(np.empty(shape, f"u{cell_bytes}"))
        self.cells.view(np.uint8).fill(_RUBBISH)
        self._unwritten = along(0, np.arange(first_tag, first_tag + shape[0], dtype=np.int32))
        self._poison = self._unwritten.copy()

    @abstractmethod
    def renew(self, batch: Batch) -> None:
        """Its `tir.alloc` runs, perhaps again. The place is the same, and the content is lost."""

    def _spread_poison(self, *arrays: Array | None) -> None:
        """Give it a copy for each thread or block in which these differ."""
        shapes = [array.shape[1:] for array in (self._poison, *arrays) if array is not None]
        copies = map(min, map(max, zip(*shapes, strict=True)), self.cells.shape[1:])
        if (shape := (len(self.cells), *copies)) != self._poison.shape:
            self._poison = np.broadcast_to(self._poison, shape).copy()

    def _store_poison(self, cells: Array, mask: Array | None, poison: Poison) -> None:
        self._spread_poison(cells, mask, poison)
        _scatter(
            self._poison, cells, np.zeros((1, 1, 1), np.int32) if poison is None else poison, mask
        )

    def load(self, batch: Batch, cells: Array, mask: Array | None) -> tuple[Array, Poison]:
        return _gather(self.cells, cells), _relevant(_gather(self._poison, cells), mask)


def _relevant(poison: Array, mask: Array | None) -> Poison:
    """A copy, unless no thread that takes part has any."""
    if not np.count_nonzero(poison):
        return None
    poison = poison.copy() if mask is None else poison * mask
    return poison if poison.any() else None


class LocalMemory(OwnMemory):
    """Where all threads use the same cells, as in a tile of registers, a slice names them."""

    _owners: Array | None = None

    def renew(self, batch: Batch) -> None:
        self._poison, self._owners = self._unwritten.copy(), batch.active

    def store(
        self, batch: Batch, cells: Array, mask: Array | None, values: Array, poison: Poison
    ) -> None:
        _scatter(self.cells, cells, values, mask)
        self._store_poison(cells, mask, poison)

    def load_slice(self, batch: Batch, cells: slice) -> tuple[Array, Poison]:
        return self.cells[cells].copy(), _relevant(self._poison[cells], batch.active)

    def store_slice(self, batch: Batch, cells: slice, values: Array, poison: Poison) -> None:
        # Threads that did not reach the allocation have nothing here to keep.
        mask = None if batch.active is self._owners else batch.active
        if mask is not None or poison is not None:
            self._spread_poison(mask, poison)
        for array, new in ((self.cells, values), (self._poison, 0 if poison is None else poison)):
            array[cells] = new if mask is None else np.where(mask, new, array[cells])


class SharedMemory(OwnMemory):
    """One shadow serves all the blocks for as long as they use the same cells.

    Reads are not entered in it until a write follows, which a barrier usually forestalls.
    """

    def __init__(self, shape: tuple[int, int, int], cell_bytes: int, first_tag: int) -> None:
        super().__init__(shape, cell_bytes, first_tag)
        self.forget_accesses()

    def forget_accesses(self) -> None:
        """For when all the blocks have passed a barrier."""
        self._shadow: Shadow | None = None
        self._copies, self._deferred_size = 1, 0
        self._deferred: list[tuple[Array, Array | None, Array]] = []

    def renew(self, batch: Batch) -> None:
        if batch.active is None or (blocks := batch.active.any(1, keepdims=True)).all():
            self._poison = self._unwritten.copy()
        else:
            self._poison = np.where(blocks, self._unwritten, self._poison)

    def _shadow_for(self, by_block: bool) -> Shadow:
        self._shadow = self._shadow or Shadow(len(self.cells))
        if by_block and self._copies != self.cells.shape[2]:
            self._copies = self.cells.shape[2]
            self._shadow.repeat(self._copies)
        return self._shadow

    def _enter_reads(self, batch: Batch) -> None:
        for cells, mask, epochs in self._deferred:
            read = self._shadow_for(_varies_by_block(cells, mask, epochs)).read
            stamps = stamps_of(batch.threads, epochs, 0)
            _track(read, batch, True, mask, _flat(cells, 1, self._copies), stamps)
        self._deferred, self._deferred_size = [], 0

    def load(self, batch: Batch, cells: Array, mask: Array | None) -> tuple[Array, Poison]:
        self._deferred.append((cells, mask, batch.epochs))
        self._deferred_size += cells.size + (0 if mask is None else mask.size)
        if self._shadow is not None or self._deferred_size > _MOST_DEFERRED:
            self._enter_reads(batch)
        return super().load(batch, cells, mask)

    def store(
        self, batch: Batch, cells: Array, mask: Array | None, values: Array, poison: Poison
    ) -> None:
        self._enter_reads(batch)
        stamps, memory = stamps_of(batch.threads, batch.epochs, 0), self.cells.reshape(-1)
        shadow = self._shadow_for(_varies_by_block(cells, mask, stamps))

        def write(cells: Array, stamps: Array, values: Array) -> None:
            self._shadow_for(True).write(cells, stamps, values, memory)

        if _track(shadow.claim, batch, True, mask, _flat(cells, 1, self._copies), stamps):
            _scatter(self.cells, cells, values, mask)
        else:
            _track(write, batch, True, mask, _flat(cells, *self.cells.shape[1:]), stamps, values)
        self._store_poison(cells, mask, poison)
