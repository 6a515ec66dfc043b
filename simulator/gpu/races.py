"""Shadow memory: who has read and written each cell, and whether anything orders them.

Two accesses are concurrent if they are from different blocks, or from different threads with no
barrier between. That depends only on their stamps, so no verdict depends on which ran first.

Concurrent writes are allowed if they all store one value. A thread that made one of them may read
it back. Every other concurrent pair with a write in it is a race.
"""

import numpy as np

from stepwell.dialects.types import Array

_THREAD_BITS, _EPOCH_BITS = 12, 24
_BLOCK_SHIFT = _THREAD_BITS + _EPOCH_BITS


def stamps_of(threads: Array, epochs: Array, blocks: Array | int) -> Array:
    """0 is left to mean nobody."""
    stamps: Array = (threads + 1) + ((epochs << _THREAD_BITS) + (blocks << _BLOCK_SHIFT))
    return stamps


def thread_and_block(stamp: int) -> tuple[int, int]:
    return stamp % (1 << _THREAD_BITS) - 1, stamp >> _BLOCK_SHIFT


def _in_other_block(earlier: Array, stamps: Array) -> Array:
    differs: Array = (earlier != 0) & ((earlier ^ stamps) >> _BLOCK_SHIFT != 0)
    return differs


def _concurrent(earlier: Array, stamps: Array) -> Array:
    difference = earlier ^ stamps
    same_epoch = (difference != 0) & (difference < 1 << _THREAD_BITS)
    concurrent: Array = (earlier != 0) & (same_epoch | (difference >= 1 << _BLOCK_SHIFT))
    return concurrent


class Race(Exception):
    """Access number `position` of those given races with the one stamped `rival`."""

    def __init__(self, position: int, rival: int, rival_did: str) -> None:
        self.position, self.rival, self.rival_did = position, rival, rival_did


def _refuse(racing: Array, rivals: Array, rival_did: str) -> None:
    if racing.any():
        position = int(racing.argmax())
        raise Race(position, int(rivals[position]), rival_did)


class _Witnesses:
    """Two accesses to each cell. What is concurrent with any access is so with one of these."""

    def __init__(self, size: int) -> None:
        self.last, self.other = np.zeros(size, np.int64), np.zeros(size, np.int64)
        self.is_empty, self._has_others = True, False

    def repeat(self, count: int) -> None:
        self.last, self.other = np.repeat(self.last, count), np.repeat(self.other, count)

    def rivals(self, cells: Array, stamps: Array) -> Array | None:
        """For each access, a concurrent one or 0. None if there are none at all."""
        if self.is_empty:
            return None
        last = self.last.take(cells)
        rivals = last * _concurrent(last, stamps)
        if self._has_others:
            other = self.other.take(cells)
            rivals = np.where(_concurrent(other, stamps), other, rivals)
        return rivals if rivals.any() else None

    def record(self, cells: Array, stamps: Array) -> tuple[Array, Array]:
        """Returns each cell's last access before and after."""
        before, self.is_empty = self.last.take(cells), False
        self.last[cells] = stamps
        after = self.last.take(cells)
        for displaced in (before, stamps):
            if (displaced != after).any() and (kept := _concurrent(displaced, after)).any():
                self._keep(cells[kept], displaced[kept], after[kept])
        return before, after

    def _keep(self, cells: Array, displaced: Array, last: Array) -> None:
        """One from another block is never given up, since no barrier will order it."""
        self._has_others, free = True, ~_in_other_block(self.other.take(cells), last)
        for chosen in (free, free & _in_other_block(displaced, last)):
            self.other[cells[chosen]] = displaced[chosen]


class Shadow:
    """Its methods take flat arrays, with an entry for each access."""

    def __init__(self, size: int, is_read: bool = True) -> None:
        self._readers, self._writers = _Witnesses(size), _Witnesses(size)
        self._replaced = np.zeros(size, np.int64)
        """A write whose value the cell no longer holds."""
        self._twins: list[tuple[Array, Array]] = []
        """The cells and stamps of writes that gave way to a concurrent one of the same value."""
        self._is_read = is_read

    def repeat(self, count: int) -> None:
        """Turn each cell into `count` adjacent ones. Only `claim` may have written so far."""
        self._readers.repeat(count)
        self._writers.repeat(count)
        self._replaced = np.zeros(self._replaced.size * count, np.int64)

    def forget_twins(self) -> None:
        """For when the threads so far have finished."""
        self._twins.clear()

    def read(self, cells: Array, stamps: Array) -> None:
        if not self._writers.is_empty:
            # To race with the reading of a thread's own write is to race with that write.
            foreign = self._writers.last.take(cells) != stamps
            if (rivals := self._writers.rivals(cells, stamps)) is not None:
                doubtful = foreign & (rivals != 0)
                foreign[doubtful] = ~self._are_twins(cells[doubtful], stamps[doubtful])
                _refuse(foreign & doubtful, rivals, "writes")
            if not foreign.all():
                cells, stamps = cells[foreign], stamps[foreign]
        self._readers.record(cells, stamps)

    def _are_twins(self, cells: Array, stamps: Array) -> Array:
        all_cells, all_stamps = map(np.concatenate, zip((cells, stamps), *self._twins, strict=True))
        distinct, ranks = np.unique(all_stamps, return_inverse=True)
        keys = all_cells * len(distinct) + ranks
        return np.isin(keys[: len(cells)], keys[len(cells) :])

    def claim(self, cells: Array, stamps: Array) -> bool:
        """Record writes if each is the first to its cell. Otherwise values matter: use `write`."""
        if (rivals := self._readers.rivals(cells, stamps)) is not None:
            _refuse(rivals != 0, rivals, "reads")
        writers = self._writers
        if not writers.is_empty and writers.last.take(cells).any():
            return False
        writers.last[cells] = stamps
        if (writers.last.take(cells) != stamps).any():
            writers.last[cells] = 0
            return False
        writers.is_empty = False
        return True

    def write(self, cells: Array, stamps: Array, values: Array, memory: Array) -> None:
        """Check and make the writes that `claim` declined."""
        different = "writes a different value to"
        changed, replaced = memory.take(cells) != values, self._replaced.take(cells)
        if (rivals := self._writers.rivals(cells, stamps)) is not None:
            _refuse(changed & (rivals != 0), rivals, different)
        _refuse(_concurrent(replaced, stamps), replaced, different)
        memory[cells] = values
        before, after = self._writers.record(cells, stamps)
        _refuse((after != stamps) & (memory.take(cells) != values), after, different)
        self._replaced[cells] = np.where(changed & (before != 0), before, replaced)
        for displaced in (before, stamps) if self._is_read else ():
            if (twins := _concurrent(displaced, after)).any():
                self._twins.append((cells[twins], displaced[twins]))
