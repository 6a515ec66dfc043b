"""What a run on VTA cost, by the device's cycle model."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

MODULES = ("load", "compute", "store")
SPAN = np.dtype([("name", "S13"), ("module", "i1"), ("begin", "i8"), ("end", "i8")])
"""An instruction: its kind, its module's place in `MODULES`, and the cycles that it took."""


class Stream(NamedTuple):
    """The instructions that one `VTASynchronize` ran, or several of those end to end."""

    cycles: int
    seconds: float
    gemm_cycles: int
    dram_bytes: int
    spans: NDArray[np.void]
    """A `SPAN` for each instruction, in the order of the stream."""

    @property
    def utilisation(self) -> float:
        """The share of the peak rate of multiplication."""
        return self.gemm_cycles / max(self.cycles, 1)

    def occupancy(self, slices: int) -> NDArray[np.float64]:
        """For each module, how much of each of so many equal slices of the time it is busy."""
        edges, shares = np.linspace(0, self.cycles, slices + 1), np.zeros((len(MODULES), slices))
        for module, row in enumerate(shares):
            if len(own := self.spans[self.spans["module"] == module]) and self.cycles:
                lengths = own["end"] - own["begin"]
                times = np.column_stack([own["begin"], own["end"]]).ravel()
                worked = np.column_stack([lengths.cumsum() - lengths, lengths.cumsum()]).ravel()
                row[:] = np.diff(np.interp(edges, times, worked)) / np.diff(edges)
        return shares

    @property
    def busy(self) -> list[float]:
        """Each module's share of the whole time."""
        return [float(row[0]) for row in self.occupancy(1)]


def joined(streams: Iterable[Stream]) -> Stream:
    cycles, seconds, gemm_cycles, dram_bytes, parts = 0, 0.0, 0, 0, [np.empty(0, SPAN)]
    for stream in streams:
        parts.append(spans := stream.spans.copy())
        spans["begin"] += cycles
        spans["end"] += cycles
        cycles, seconds = cycles + stream.cycles, seconds + stream.seconds
        gemm_cycles, dram_bytes = gemm_cycles + stream.gemm_cycles, dram_bytes + stream.dram_bytes
    return Stream(cycles, seconds, gemm_cycles, dram_bytes, np.concatenate(parts))
