"""Alignment of buffers."""

ALIGNMENT = 64
"""Every buffer starts on a cache line, which is also the widest vector."""


def align(size: int) -> int:
    return -(-size // ALIGNMENT) * ALIGNMENT
