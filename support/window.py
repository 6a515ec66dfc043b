"""The geometry of a sliding window along one axis, shared by convolutions and pools."""

from dataclasses import dataclass, replace
from typing import Self

from stepwell.support.index import Index, ceildiv, maximum, minimum


@dataclass(frozen=True)
class Window:
    kernel: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    ceil_mode: bool = False
    """Keep a last window that overhangs the padding, unless it starts beyond the data."""

    @property
    def span(self) -> int:
        """The distance from the first tap to the last, inclusive."""
        return (self.kernel - 1) * self.dilation + 1

    def output_size(self, size: Index) -> Index:
        slack = size + self.before + self.after - self.span
        if not self.ceil_mode:
            return slack // self.stride + 1
        return minimum(ceildiv(slack, self.stride) + 1, ceildiv(size + self.before, self.stride))

    def transposed_size(self, size: Index) -> Index:
        """The output size of the transposed convolution, whose padding crops."""
        return (size - 1) * self.stride + self.span - self.before - self.after

    def position(self, output: Index, tap: Index) -> Index:
        """Where a tap falls in the unpadded input."""
        return output * self.stride + tap * self.dilation - self.before

    def taps_within(self, output: Index, begin: Index, end: Index) -> Index:
        """How many taps of one window fall in `begin <= position < end`."""
        origin = self.position(output, 0)
        first = maximum(ceildiv(begin - origin, self.dilation), 0)
        last = minimum(ceildiv(end - origin, self.dilation), self.kernel)
        return maximum(last - first, 0)

    def with_total_padding(self, total: int, *, extra_after: bool) -> Self:
        """Share `total` between the two ends; an odd element goes after, or else before."""
        before = total // 2 if extra_after else total - total // 2
        return replace(self, before=before, after=total - before)

    def with_same_padding(self, size: int, *, extra_after: bool) -> Self:
        """Pad so that the output has `ceil(size / stride)` elements."""
        total = (-(-size // self.stride) - 1) * self.stride + self.span - size
        return self.with_total_padding(max(total, 0), extra_after=extra_after)
