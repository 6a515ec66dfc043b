"""The magnitudes that a tensor takes over many samples, and the range that suits them."""

import numpy as np

from stepwell.dialects.types import Array
from stepwell.passes.relay.quantize.integer_layers import LEVELS

_BINS_PER_OCTAVE = 32
_DROPPED_BITS = 18
"""A float32's bin is its exponent and five bits more, so no range need be known beforehand."""
_BINS = 255 * _BINS_PER_OCTAVE
_EDGES = (np.arange(_BINS, dtype=np.uint32) << _DROPPED_BITS).view(np.float32).astype(np.float64)
_OCTAVES_SEARCHED = 5


class Histogram:
    def __init__(self) -> None:
        self._counts = np.zeros(_BINS, np.int64)
        self.peak = 0.0
        """The largest magnitude; infinite once any value is not finite."""

    def add(self, x: Array) -> None:
        magnitudes = np.abs(x).ravel()
        peak = float(magnitudes.max())
        self.peak = max(self.peak, peak if np.isfinite(peak) else np.inf)
        bins = magnitudes.view(np.uint32) >> _DROPPED_BITS
        self._counts += np.bincount(bins, minlength=_BINS)[:_BINS]

    def best_range(self) -> float:
        """The limit at which clipping and rounding together add the least squared error."""
        used = np.flatnonzero(self._counts)
        centres = np.minimum(_EDGES[used] * (1 + 0.5 / _BINS_PER_OCTAVE), self.peak)
        lowest = max(used[-1] - _OCTAVES_SEARCHED * _BINS_PER_OCTAVE, 1)
        limits = np.append(self.peak, _EDGES[lowest : used[-1] + 1])[:, None]
        rounding = np.minimum((limits / LEVELS) ** 2 / 12, centres**2)
        errors = rounding + np.maximum(centres - limits, 0) ** 2
        return float(limits[np.argmin(errors @ self._counts[used]), 0])
