"""Where a sketch's nests are computed: how much of each at a time, and how often."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stepwell.lowering.schedules.sketch_knobs import Depth, Numbers, Site, Tiling
from stepwell.targets.target import CpuTarget
from stepwell.tuning.sketch_costs import NestCosts

_COPY_CYCLES = 0.4
"""For each element of a packed copy."""
_LAUNCH_CYCLES = 2000


def _ceilings(totals: Sequence[int], parts: Sequence[int]) -> list[int]:
    return [-(-total // part) for total, part in zip(totals, parts, strict=True)]


def _lengths(counts: Sequence[int], units: Sequence[int], limits: Sequence[int]) -> Numbers:
    return tuple(map(min, map(operator.mul, counts, units), limits))


class Placed:
    """A nest under its tiling, which computes `box` each of `runs` times."""

    def __init__(self, nest: NestCosts, tiling: Tiling, box: Numbers, runs: float) -> None:
        self.nest, self.tiling, self.box = nest, tiling, box
        self.packed = nest.packed(tiling)
        self.register_tile = tuple(map(min, tiling.lengths, box))
        tile = _lengths(tiling.block, self.register_tile, box)
        self.tiles = _ceilings(box, tile)
        self.tiles_per_task = _ceilings(self.tiles, tiling.tasks)
        self.tasks = math.prod(_ceilings(self.tiles, self.tiles_per_task))
        steps = _ceilings(_ceilings(nest.terms, tiling.unroll), tiling.passes)
        self.pass_terms = _lengths(steps, tiling.unroll, nest.terms)
        task = _lengths(self.tiles_per_task, tile, box)
        self.extents = (*(own + nest.terms for own in (box, task, tile)), tile + self.pass_terms)
        """What one iteration covers, by depth."""
        tiles, passes = math.prod(self.tiles), math.prod(_ceilings(nest.terms, self.pass_terms))
        self.runs = runs, runs * self.tasks, runs * tiles, runs * tiles * passes
        self.cycles = runs * nest.cycles(tiling, box, self.packed)
        """On one core, and without its copies."""

    def copy_cycles(self, operand: int, depth: Depth) -> float:
        axes, extents = self.nest.accesses[operand].axes, self.extents[depth]
        return self.runs[depth] * math.prod(extents[axis] for axis in axes) * _COPY_CYCLES

    def depth_of(self, access: int) -> Depth:
        """The deepest place that is still around this access."""
        if access in self.packed:
            return dict(self.tiling.packs)[self.nest.accesses[access].through]
        return Depth.PASS if self.nest.terms else Depth.TILE

    def speedup(self, cores: int) -> float:
        if not self.tiling.parallel:
            return 1
        return math.prod(self.tiles) / math.prod(self.tiles_per_task) / -(-self.tasks // cores)


class Region(NamedTuple):
    box: Numbers
    runs: float


class Layout:
    """Nests are added from the last to the first, so that each one's readers are there already."""

    def __init__(self, target: CpuTarget) -> None:
        self.target, self.placed = target, dict[str, Placed]()

    def add(self, nest: NestCosts, tiling: Tiling, region: Region) -> None:
        self.placed[nest.label] = Placed(nest, tiling, *region)

    def _around(self, site: Site | None) -> Iterator[Site]:
        while site is not None:
            yield site
            site = self.placed[site.host].tiling.site

    def root_of(self, site: Site) -> Placed:
        return self.placed[list(self._around(site))[-1].host]

    def sites_for(self, nest: NestCosts) -> list[Site]:
        """Those that are around every read of it."""
        reaches = []
        for label, placed in self.placed.items() if nest.is_movable else ():
            own, closing = placed.nest.accesses, placed.nest.closing_accesses
            depths = [placed.depth_of(k) for k, a in enumerate(own) if a.source is nest.output]
            depths += [Depth.TILE for access in closing if access.source is nest.output]
            if depths:
                reaches.append(dict(self._around(Site(label, min(depths)))))
        return [
            Site(host, Depth(depth))
            for host in (reaches[0] if reaches else ())
            for depth in range(1, min(reach.get(host, 0) for reach in reaches) + 1)
        ]

    def region(self, nest: NestCosts, site: Site | None) -> Region | None:
        """What it computes at one of its sites; None if its loops cannot cover just that."""
        if site is None:
            return Region(nest.shape, 1)
        host = self.placed[site.host]
        box = self._needed(nest, {site.host: host.extents[site.depth]})
        return None if box is None else Region(box, host.runs[site.depth])

    def _needed(self, nest: NestCosts, known: dict[str, Numbers]) -> Numbers | None:
        spans = []
        for label, placed in self.placed.items():
            reader = placed.nest
            for access in (*reader.accesses, *reader.closing_accesses):
                if access.source is nest.output:
                    if label not in known:
                        known[label] = (self._needed(reader, known) or reader.shape) + reader.terms
                    spans.append(access.spans(known[label]))
        return nest.box_for([max(column) for column in zip(*spans, strict=True)])

    def cycles_of(self, placed: Placed) -> float:
        """With its copies and its threads."""
        tiling = placed.tiling
        copying = sum(placed.copy_cycles(k, placed.depth_of(k)) for k in placed.packed)
        root = placed if tiling.site is None else self.root_of(tiling.site)
        launching = _LAUNCH_CYCLES * tiling.parallel
        return (placed.cycles + copying) / root.speedup(self.target.cores) + launching

    @property
    def cycles(self) -> float:
        return sum(map(self.cycles_of, self.placed.values()))

    @property
    def tilings(self) -> dict[str, Tiling]:
        return {label: placed.tiling for label, placed in self.placed.items()}
