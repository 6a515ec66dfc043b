"""Aligning and placing buffers."""

from collections.abc import Iterable

ALIGNMENT = 64
"""Every buffer starts on a cache line, which is also the widest vector."""


def align(size: int, alignment: int = ALIGNMENT) -> int:
    return -(-size // alignment) * alignment


def lowest_gap(taken: Iterable[range], size: int) -> int:
    """The first address from which `size` are free."""
    offset = 0
    for place in sorted(taken, key=lambda place: place.start):
        if place.start - offset >= size:
            break
        offset = max(offset, place.stop)
    return offset
