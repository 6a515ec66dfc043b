"""The steps of a GEMM or ALU instruction, as arrays of indices, and ways to take many at once."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepwell.targets.vta.encoding import HAZARD_DISTANCE, Alu, Gemm
from stepwell.targets.vta.layout import Layout

Indices: TypeAlias = NDArray[np.intp]

MAX_STEPS = 1 << 24
"""The fields allow 10^12 steps, which would look like a hang. A useful kernel has far fewer."""


@dataclass(frozen=True, eq=False)
class Steps:
    """Entry `k` of each array belongs to step `k`."""

    dst: Indices
    src: Indices
    wgt: Indices

    def __len__(self) -> int:
        return len(self.dst)

    def __getitem__(self, chosen: Indices | slice) -> Steps:
        return Steps(self.dst[chosen], self.src[chosen], self.wgt[chosen])

    @functools.cached_property
    def highest(self) -> tuple[int, int, int]:
        return int(self.dst.max()), int(self.src.max()), int(self.wgt.max())

    @functools.cached_property
    def written(self) -> Indices:
        """The distinct values of `dst`."""
        return np.flatnonzero(np.bincount(self.dst))

    @functools.cached_property
    def operands(self) -> tuple[Indices, Indices]:
        """The distinct values of `src`, and of `wgt`. They must be known to be in range."""
        return np.flatnonzero(np.bincount(self.src)), np.flatnonzero(np.bincount(self.wgt))

    @functools.cached_property
    def hazard(self) -> tuple[int, int] | None:
        """The first two steps that write one element too closely together."""
        pairs = [
            (int(step), int(step) + distance)
            for distance in range(1, HAZARD_DISTANCE + 1)
            for step in np.flatnonzero(self.dst[:-distance] == self.dst[distance:])[:1]
        ]
        return min(pairs, default=None)

    @functools.cached_property
    def without_lost_updates(self) -> Steps:
        """The steps that count if each misses the writes of the steps just before it."""
        if self.hazard is None:
            return self
        kept: list[int] = []
        reader: dict[int, int] = {}
        for step, dst in reversed(list(enumerate(self.dst.tolist()))):
            if dst not in reader or reader[dst] - step > HAZARD_DISTANCE:
                reader[dst] = step
                kept.append(step)
        return self[np.array(kept[::-1])]

    @functools.cached_property
    def last_writes(self) -> Steps:
        """The last step that writes each element."""
        _, from_the_end = np.unique(self.dst[::-1], return_index=True)
        return self[len(self) - 1 - from_the_end]

    @functools.cached_property
    def waves(self) -> list[Steps]:
        """ALU steps in groups, each of which may read all its operands before it writes."""
        dst, (src, _) = self.written, self.operands
        if len(dst) == len(self) and (self.src is self.dst or not np.isin(src, dst).any()):
            return [self]
        levels = []
        written: dict[int, int] = {}
        read: dict[int, int] = {}
        for d, s in zip(self.dst.tolist(), self.src.tolist(), strict=True):
            level = max(written.get(d, -1) + 1, written.get(s, -1) + 1, read.get(d, 0))
            written[d], read[s] = level, max(level, read.get(s, 0))
            levels.append(level)
        return [self[chosen] for chosen in groups(np.array(levels))]

    @functools.cached_property
    def ignoring_sources(self) -> Steps:
        return Steps(self.dst, self.dst, self.wgt)


def groups(keys: Indices) -> Iterator[Indices]:
    """The positions of each distinct key, by increasing key."""
    order = np.argsort(keys, kind="stable")
    return iter(np.split(order, np.flatnonzero(np.diff(keys[order])) + 1))


def steps_of(instruction: Gemm | Alu, micro_ops: bytes, layout: Layout) -> Steps:
    """A stream repeats a few kernels, so equal ones share their `Steps` and all that it caches."""
    i = instruction
    factors = (
        (i.dst_factor_out, i.dst_factor_in),
        (i.src_factor_out, i.src_factor_in),
        (i.wgt_factor_out, i.wgt_factor_in) if isinstance(i, Gemm) else (0, 0),
    )
    return _unrolled(i.iter_out, i.iter_in, factors, micro_ops, layout)


@functools.lru_cache(maxsize=1024)
def _unrolled(
    outer: int, inner: int, factors: tuple[tuple[int, int], ...], micro_ops: bytes, layout: Layout
) -> Steps:
    words = np.frombuffer(micro_ops, "<u4").astype(np.intp)
    i, j = np.arange(outer)[:, None, None], np.arange(inner)[:, None]
    return Steps(
        *(
            ((words >> offset & (1 << width) - 1) + (i * by_outer + j * by_inner)).ravel()
            for (_, offset, width), (by_outer, by_inner) in zip(layout, factors, strict=True)
        )
    )
