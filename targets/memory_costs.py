"""What it costs one core to fetch data that is not in its own caches, in round figures."""

from stepwell.targets.target import CpuTarget

_MEMORY_BYTES_PER_CYCLE, _SHARED_CACHE_BYTES_PER_CYCLE = 5, 16
_SHARED_CACHE_BYTES = 8 << 20
"""How much of the last cache a layer can count on."""
_USABLE_SHARE_OF_L2 = 0.75


def fetch_cycles(size: float) -> float:
    """To read so many bytes for the first time in a run."""
    return size / _MEMORY_BYTES_PER_CYCLE


def spill_cycles(size: float, target: CpuTarget) -> float:
    """To read again so many bytes that were just used."""
    if size <= target.l2_bytes * _USABLE_SHARE_OF_L2:
        return 0
    return (
        size / _SHARED_CACHE_BYTES_PER_CYCLE if size <= _SHARED_CACHE_BYTES else fetch_cycles(size)
    )


def overlapped(computing: float, fetching: float) -> float:
    """The cycles for both at once, which never hide each other perfectly."""
    return max(computing, fetching) + 0.3 * min(computing, fetching)
