"""Aligned memory for a model's buffers."""

import contextlib
import mmap

import numpy as np
from numpy.typing import NDArray

from stepwell.support.errors import StepwellError
from stepwell.support.memory import ALIGNMENT

_HUGE_PAGE = 2 << 20


def allocate(size: int) -> NDArray[np.uint8]:
    """Zeroed bytes. A large block asks for huge pages, which spare kernels many TLB misses."""
    try:
        if size < _HUGE_PAGE // 2:
            return _aligned(np.zeros(size + ALIGNMENT, np.uint8), ALIGNMENT, size)
        pages = mmap.mmap(-1, size + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
    except (OSError, OverflowError, MemoryError):
        raise StepwellError(f"cannot allocate {size:,} bytes for the model") from None
    with contextlib.suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_HUGEPAGE)
    return _aligned(np.frombuffer(pages, np.uint8), _HUGE_PAGE, size)


def _aligned(memory: NDArray[np.uint8], alignment: int, size: int) -> NDArray[np.uint8]:
    start = -memory.ctypes.data % alignment
    return memory[start : start + size]
