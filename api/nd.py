"""Arrays."""

from stepwell.runtime.ndarray import NDArray, array, empty

__all__ = ["NDArray", "array", "empty"]
