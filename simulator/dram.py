"""Device memory: buffers with 32-bit physical addresses, and the handles that name them."""

from __future__ import annotations

import bisect
import collections
import gc
import itertools
import mmap
import threading
import weakref
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepwell.support.errors import RunError

Bytes: TypeAlias = NDArray[np.uint8]

PAGE_BYTES = 4096
_ADDRESS_BITS = 32
_LARGEST_ELEMENT = 1 << 16
# A handle is this tag, a serial number and the physical address. No host pointer has the tag, and
# the serial number keeps a stale handle from naming the next buffer at its address.
_HANDLE_TAG, _TAG_SHIFT = 0x56, 56


def is_handle(pointer: int) -> bool:
    return pointer >> _TAG_SHIFT == _HANDLE_TAG


class DeviceBuffer:
    """It stays allocated for as long as it, or any view of `array`, is alive."""

    def __init__(self, handle: int, array: Bytes) -> None:
        self.handle = handle
        """What the runtime API takes as `buf`. It is not a pointer to the data."""
        self.array = array

    @property
    def address(self) -> int:
        """The physical address."""
        return self.handle % (1 << _ADDRESS_BITS)


class Dram:
    """Each buffer is a mapping of its own, so it starts as zeros and costs nothing until used."""

    def __init__(self, capacity: int = 1 << _ADDRESS_BITS) -> None:
        self._free = [(PAGE_BYTES, capacity)]
        # A finaliser can run inside `allocate`, so it takes no lock and only leaves a note here.
        self._released: collections.deque[tuple[int, int]] = collections.deque()
        self._arrays: weakref.WeakValueDictionary[int, Bytes] = weakref.WeakValueDictionary()
        self._serial_numbers = itertools.count()
        self._lock = threading.Lock()

    def allocate(self, nbytes: int) -> DeviceBuffer:
        if nbytes < 0:
            raise RunError(f"cannot allocate {nbytes} bytes of device memory")
        size = max(1, -(-nbytes // PAGE_BYTES)) * PAGE_BYTES
        if (address := self._reserve(size)) is None:
            gc.collect()
            address = self._reserve(size)
        if address is None:
            largest = max((end - start for start, end in self._free), default=0)
            raise RunError(
                f"out of device memory: {nbytes} bytes are wanted, and the largest free range of "
                f"VTA's 32-bit address space has {largest}"
            )
        try:
            pages = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
        except OSError:
            self._released.append((address, address + size))
            raise MemoryError from None
        weakref.finalize(pages, self._released.append, (address, address + size))
        serial = next(self._serial_numbers) % (1 << _TAG_SHIFT - _ADDRESS_BITS)
        handle = _HANDLE_TAG << _TAG_SHIFT | serial << _ADDRESS_BITS | address
        self._arrays[handle] = array = np.frombuffer(pages, np.uint8, nbytes)
        return DeviceBuffer(handle, array)

    def find(self, handle: int) -> DeviceBuffer | None:
        """The live buffer with this handle."""
        array = self._arrays.get(handle)
        return None if array is None else DeviceBuffer(handle, array)

    def _reserve(self, size: int) -> int | None:
        # Wide configurations have elements larger than a page, which must be aligned too.
        alignment = min(1 << size.bit_length() - 1, _LARGEST_ELEMENT)
        with self._lock:
            if self._released:
                released = [self._released.popleft() for _ in range(len(self._released))]
                self._free = merged([*self._free, *released])
            for position, (start, end) in enumerate(self._free):
                if (address := start + -start % alignment) + size <= end:
                    rest = [(start, address), (address + size, end)]
                    self._free[position : position + 1] = [(a, b) for a, b in rest if a < b]
                    return address
        return None


DRAM = Dram()


def merged(ranges: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """The union of half-open ranges, in order."""
    union: list[tuple[int, int]] = []
    for start, end in sorted(ranges):
        if union and start <= union[-1][1]:
            union[-1] = union[-1][0], max(end, union[-1][1])
        else:
            union.append((start, end))
    return union


class AddressSpace:
    """The DRAM that one run may touch: arrays at physical addresses."""

    def __init__(self, regions: dict[int, Bytes]) -> None:
        self._regions = regions
        self._starts = sorted(regions)

    def view(self, start: int, end: int) -> Bytes | None:
        """These bytes, if they lie within one region."""
        if (position := bisect.bisect_right(self._starts, start)) == 0:
            return None
        base = self._starts[position - 1]
        region = self._regions[base]
        return region[start - base : end - base] if end - base <= len(region) else None

    def read(self, start: int, end: int) -> bytes:
        """These bytes, which must be mapped, from however many adjoining regions."""
        return b"".join(
            self._regions[base][max(0, start - base) : end - base].tobytes()
            for base in self._starts
            if base < end
        )

    @property
    def end(self) -> int:
        return max((base + len(region) for base, region in self._regions.items()), default=0)
