"""Spreading work that releases the GIL, such as NumPy's, reading and hashing, over threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from stepwell.support.host import usable_cores

Item = TypeVar("Item")
Result = TypeVar("Result")

_BYTES_PER_THREAD = 4 << 20
_MOST_THREADS = 8
"""Memory is the limit long before that."""


def map_in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], size: int, cores: int | None = None
) -> list[Result]:
    """`size` is roughly the bytes to be touched in all. The earliest item's error is raised."""
    threads = min(size // _BYTES_PER_THREAD, len(items), _MOST_THREADS)
    if threads > 1 and (threads := min(threads, cores or usable_cores())) > 1:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(work, items))
    return list(map(work, items))
