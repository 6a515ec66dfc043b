"""Random tilings for the nests of one outline, and small changes to them."""

import math
from collections.abc import Callable, Mapping, Sequence
from random import Random

from stepwell.lowering.schedules.sketch_knobs import Depth, Numbers, Site, Tiling
from stepwell.targets.target import CpuTarget
from stepwell.tuning.sketch_costs import NestCosts
from stepwell.tuning.sketch_layout import Layout, Placed, Region
from stepwell.tuning.sketch_tiles import RegisterTiles

_LEAST_PARALLEL_CYCLES = 4000
_MOST_TASKS_PER_CORE = 64
_AFFORDABLE_GROWTH, _AFFORDABLE_SHARE = 1.5, 0.1
"""Repeated work may multiply a stage's own time by the first, and add the second of its host's."""
_SHORTEST_PASS = 16
_LONGEST_BLOCK = 32

Change = Callable[[Tiling, Numbers, Random], Tiling]


def _log_uniform(least: float, most: float, random: Random) -> int:
    return round(least * math.pow(most / least, random.random()))


def _even(steps: int, pieces: int) -> int:
    """As many pieces, less those that would be empty."""
    return -(-steps // -(-steps // pieces))


def _with(numbers: Numbers, position: int, number: int) -> Numbers:
    return (*numbers[:position], max(number, 1), *numbers[position + 1 :])


def _scaled(number: int, random: Random) -> int:
    return random.choice((number * 2, number // 2, number * 4, number // 4, number + 1, number - 1))


class NestAnnotator:
    def __init__(self, nest: NestCosts, target: CpuTarget) -> None:
        self.nest, self.tiles, self._target = nest, RegisterTiles(nest, target), target
        self._long = [axis for axis, extent in enumerate(nest.shape) if extent > 1]
        tiles, reduces, spatial = self.tiles, bool(nest.terms), bool(self._long)
        self._changes: dict[Change, float] = {
            lambda t, _, random: tiles.with_random_tile(t, random): 2,
            lambda t, _, random: tiles.with_nearby_tile(t, random): 1,
            lambda t, _, random: tiles.with_random_unrolling(t, random): 2 * reduces,
            self._with_tasks: 1.5 * spatial,
            self._with_nearby_tasks: 2 * spatial,
            self._with_order: len(self._long) > 1,
            self._with_blocking: reduces,
            self._with_nearby_blocking: reduces and spatial,
            self._with_other_pack: 1.5 * bool(nest.operands),
        }

    def _steps(self, tiling: Tiling, box: Numbers) -> list[int]:
        """How many tiles there are along each axis."""
        tiles = zip(box, tiling.lengths, tiling.block, strict=True)
        return [-(-extent // (length * count)) for extent, length, count in tiles]

    def _is_worth_threads(self, factor: float = 1) -> bool:
        return self._target.cores > 1 and self.tiles.least_cycles > _LEAST_PARALLEL_CYCLES * factor

    def _with_tasks(self, tiling: Tiling, box: Numbers, random: Random) -> Tiling:
        """Tasks are also tiles for the outer caches, so a nest on one thread may have them too."""
        cores = self._target.cores
        parallel = tiling.site is None and self._is_worth_threads(random.uniform(1, 4))
        if parallel:
            wanted = cores * _log_uniform(1, _MOST_TASKS_PER_CORE, random)
        else:
            wanted = 1 if random.random() < 0.6 else _log_uniform(2, _MOST_TASKS_PER_CORE, random)
        steps, tasks = self._steps(tiling, box), [1] * len(box)
        axes = random.sample(self._long, len(self._long)) if random.random() < 0.7 else self._long
        for axis in axes:
            most = min(steps[axis], wanted)
            takes_all = axis == axes[-1] or random.random() < 0.6
            tasks[axis] = _even(steps[axis], most if takes_all else _log_uniform(1, most, random))
            wanted = max(round(wanted / tasks[axis]), 1)
        for axis in axes:
            if parallel and (count := math.prod(tasks)) < cores:
                tasks[axis] = min(tasks[axis] * -(-cores // count), steps[axis])
        return tiling._replace(tasks=tuple(tasks), parallel=parallel)

    def _with_nearby_tasks(self, tiling: Tiling, box: Numbers, random: Random) -> Tiling:
        tasks = tiling.tasks
        for axis in random.sample(self._long, min(len(self._long), random.randint(1, 2))):
            tasks = _with(tasks, axis, _scaled(tasks[axis], random))
        if tiling.parallel and math.prod(tasks) < self._target.cores:
            return tiling
        return tiling._replace(tasks=tasks)

    def _with_order(self, tiling: Tiling, box: Numbers, random: Random) -> Tiling:
        order = list(tiling.order)
        order.remove(axis := random.choice(self._long))
        order.insert(random.choice((0, len(order))), axis)
        return tiling._replace(order=tuple(order))

    def _with_blocking(self, tiling: Tiling, box: Numbers, random: Random) -> Tiling:
        """Mostly one pass, so that sums never leave their registers."""
        terms, passes, block = self.nest.terms, self.tiles.plain.passes, self.tiles.plain.block
        if (most := math.prod(terms) // _SHORTEST_PASS) >= 2 and random.random() < 0.3:
            (axis,) = random.choices(range(len(terms)), terms)
            passes = _with(passes, axis, _log_uniform(2, min(most, max(terms[axis], 2)), random))
            for axis in random.sample(self._long, min(len(self._long), random.randint(0, 2))):
                block = _with(block, axis, _log_uniform(2, _LONGEST_BLOCK, random))
        return tiling._replace(passes=passes, block=block)

    def _with_nearby_blocking(self, tiling: Tiling, box: Numbers, random: Random) -> Tiling:
        if random.random() < 0.5:
            axis = random.randrange(len(passes := tiling.passes))
            return tiling._replace(passes=_with(passes, axis, _scaled(passes[axis], random)))
        axis = random.choice(self._long)
        return tiling._replace(block=_with(tiling.block, axis, _scaled(tiling.block[axis], random)))

    def _with_other_pack(self, tiling: Tiling, box: Numbers, random: Random) -> Tiling:
        packs, read = (
            dict(tiling.packs),
            self.nest.accesses[random.choice(self.nest.operands)].through,
        )
        if packs.pop(read, None) is None or random.random() < 0.6:
            packs[read] = random.choice(list(Depth))
        return tiling._replace(packs=tuple(sorted(packs.items())))

    def _with_packs(self, tiling: Tiling, random: Random) -> Tiling:
        """Likely for an operand whose vectors lie far apart."""
        packs, rank = [], len(self.nest.shape)
        for access in (self.nest.accesses[k] for k in self.nest.operands):
            strides = [stride for stride in access.strides[rank:] if stride]
            scattered = min(strides, default=0) > tiling.lengths[tiling.vector[0]]
            if random.random() < (0.75 if scattered and tiling.vector[0] in access.axes else 0.1):
                packs.append((access.through, random.choice(list(Depth))))
        return tiling._replace(packs=tuple(sorted(packs)))

    def _settled_packs(self, tiling: Tiling, region: Region) -> Tiling:
        """What would be gathered is packed, and a copy moves out until it is cheap enough."""
        nest, given, packs = self.nest, dict(tiling.packs), []
        placed = Placed(nest, tiling, *region)
        # In a box that starts anywhere, register tiles do not line up with those of a copy.
        for operand in nest.operands if tiling.site is None else ():
            access = nest.accesses[operand]
            depth = given.get(
                access.through, Depth.TASK if access.is_gathered(*tiling.vector) else None
            )
            if depth is None:
                continue
            most = placed.copy_cycles(operand, Depth.OUTSIDE) * _AFFORDABLE_GROWTH
            most += _AFFORDABLE_SHARE * self.tiles.least_cycles
            while depth and (
                placed.copy_cycles(operand, depth) > most
                or placed.runs[depth] == placed.runs[depth - 1]
            ):
                depth = Depth(depth - 1)
            packs.append((access.through, depth))
        return tiling._replace(packs=tuple(sorted(packs)))

    def _fitted(self, tiling: Tiling, box: Numbers) -> Tiling:
        """Nothing reaches beyond the box, and equal loops have equal knobs."""
        tiling = self.tiles.within(tiling, box)
        counts = (-(-n // length) for n, length in zip(box, tiling.lengths, strict=True))
        tiling = tiling._replace(block=tuple(map(min, tiling.block, counts)))
        steps = self._steps(tiling, box)
        tasks = tuple(map(_even, steps, tiling.tasks))
        moving = iter([axis for axis in tiling.order if steps[axis] > 1])
        terms = (-(-n // length) for n, length in zip(self.nest.terms, tiling.unroll, strict=True))
        return tiling._replace(
            tasks=tasks,
            order=tuple(next(moving) if count > 1 else axis for axis, count in enumerate(steps)),
            passes=tuple(map(_even, terms, tiling.passes)),
            parallel=tiling.parallel and tiling.site is None and math.prod(tasks) > 1,
        )

    def _region_if_sensible(
        self, site: Site | None, tiling: Tiling, layout: Layout
    ) -> Region | None:
        if (region := layout.region(self.nest, site)) is None or site is None:
            return region
        host, root = layout.placed[site.host], layout.root_of(site)
        if host.runs[site.depth] == host.runs[site.depth - 1]:
            return None  # it is the same place as the site around it
        if self._is_worth_threads(4) and not root.tiling.parallel:
            return None
        cycles = region.runs * self.nest.cycles(
            self.tiles.within(tiling, region.box), region.box, ()
        )
        most = _AFFORDABLE_GROWTH * self.tiles.cycles(tiling, self.nest.shape)
        return region if cycles <= most + _AFFORDABLE_SHARE * root.cycles else None

    def add_to(self, layout: Layout, given: Tiling | None, random: Random, *, move: bool) -> None:
        """Add `given`, changed only as far as its readers require; without one, a random tiling."""
        tiling = given or self.tiles.with_random_tile(self.tiles.plain, random)
        sites: list[Site | None] = [*layout.sites_for(self.nest)]
        random.shuffle(sites)
        if given and not move and (given.site is None or given.site in sites):
            sites.insert(0, given.site)
        elif random.random() < 0.25:
            sites = []
        regions = (
            (site, self._region_if_sensible(site, tiling, layout)) for site in [*sites, None]
        )
        site, region = next((site, region) for site, region in regions if region is not None)
        tiling = self.tiles.within(tiling._replace(site=site), region.box)
        if given is None:
            tiling = self._with_packs(self.tiles.with_random_unrolling(tiling, random), random)
            tiling = self._with_blocking(tiling, region.box, random)
            if self._long and random.random() < 0.5:
                tiling = self._with_order(tiling, region.box, random)
        if given is None or (given.site is None) != (site is None):
            tiling = self._with_tasks(tiling, region.box, random)
        tiling = self._fitted(tiling, region.box)
        if self.nest.operands:
            tiling = self._settled_packs(tiling, region)
        layout.add(self.nest, tiling, region)

    def changed(self, tiling: Tiling, random: Random) -> Tiling:
        (change,) = random.choices(list(self._changes), list(self._changes.values()))
        return change(tiling, self.nest.shape, random)


class Annotator:
    """For one outline, whose nests are given producers first."""

    def __init__(self, nests: Sequence[NestCosts], target: CpuTarget) -> None:
        self.nests, self._target = nests, target
        self._own = {nest.label: NestAnnotator(nest, target) for nest in reversed(nests)}
        cycles = {label: own.tiles.least_cycles for label, own in self._own.items()}
        self.busiest = sorted(cycles, key=lambda label: -cycles[label])
        self.least_cycles = sum(cycles.values())
        self._odds = [math.sqrt(cycles[label]) for label in self.busiest]

    def completed(
        self, given: Mapping[str, Tiling], random: Random, moved: str | None = None
    ) -> Layout:
        """Nests with no tiling get a random one, and the one that is `moved` a random site."""
        layout = Layout(self._target)
        for label, own in self._own.items():
            own.add_to(layout, given.get(label), random, move=label == moved)
        return layout

    def mutated(self, tilings: Mapping[str, Tiling], random: Random) -> Layout:
        if (movable := [n.label for n in self.nests if n.is_movable]) and random.random() < 0.15:
            return self.completed(tilings, random, random.choice(movable))
        (label,) = random.choices(self.busiest, self._odds)
        changed = self._own[label].changed(tilings[label], random)
        return self.completed({**tilings, label: changed}, random)

    def layout_of(self, tilings: Mapping[str, Tiling]) -> Layout | None:
        """These tilings as they are; None if a site is not around all of a nest's readers."""
        layout = Layout(self._target)
        for nest in reversed(self.nests):
            site = tilings[nest.label].site
            legal = site is None or site in layout.sites_for(nest)
            if not legal or (region := layout.region(nest, site)) is None:
                return None
            layout.add(nest, tilings[nest.label], region)
        return layout
