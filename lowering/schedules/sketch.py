"""Turning a sketch's knobs into a schedule.

A nest's output has the loops over tasks and tiles. A reduction is computed at each tile: for each
pass and each register tile of the block, it runs over the pass's terms. That is two spatial levels,
then reduced, spatial, reduced and spatial again.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.dialects import func

from stepwell.dialects import te
from stepwell.dialects.locations import describe
from stepwell.lowering.schedules.builder import Loop, Stage
from stepwell.lowering.schedules.sketch_knobs import Depth, KnobReader, Site, Tiling, refusal
from stepwell.lowering.schedules.sketch_nests import Dataflow, Nest, is_needed_whole, nests_of
from stepwell.lowering.schedules.sketch_stages import (
    accumulate_apart,
    factor_reductions,
    pack,
    schedule_of,
)
from stepwell.support.errors import ScheduleError
from stepwell.targets.knobs import Knobs


class _Cut(NamedTuple):
    """A loop that would run once is None."""

    outer: Loop | None
    inner: Loop | None


def _cut(stage: Stage, loop: Loop | None, length: int) -> _Cut:
    if loop is None or loop.size == 1:
        return _Cut(None, None)
    if length >= loop.size:
        return _Cut(None, loop)
    return _Cut(loop, None) if length == 1 else _Cut(*stage.split(loop, length))


def _share(stage: Stage, loop: Loop | None, pieces: int) -> _Cut:
    if loop is None or pieces == 1:
        return _Cut(None, loop)
    return _Cut(loop, None) if pieces >= loop.size else _Cut(*stage.split_into(loop, pieces))


def _present(loops: Iterable[Loop | None]) -> list[Loop]:
    return [loop for loop in loops if loop is not None]


def _in_registers(
    stage: Stage, loops: Sequence[Loop | None], tiling: Tiling
) -> tuple[list[Loop], list[Loop], list[Loop]]:
    """The loops over a block's register tiles, those to unroll, and the vector's if any."""
    cuts = [_cut(stage, loop, n) for loop, n in zip(loops, tiling.lengths, strict=True)]
    unrolled, vector = [cut.inner for cut in cuts], None
    if cuts:
        axis, lanes = tiling.vector
        unrolled[axis], vector = _cut(stage, unrolled[axis], lanes)
    # The operands of the inner loop stay in registers throughout, so it should be the shorter.
    longest_first = sorted(_present(unrolled), key=lambda loop: -loop.size)
    return _present(cut.outer for cut in cuts), longest_first, _present([vector])


def _finish(stage: Stage, outer: list[Loop], unrolled: list[Loop], vector: list[Loop]) -> None:
    stage.make_innermost(*outer, *unrolled, *vector)
    stage.unroll(*unrolled)
    for loop in vector:
        stage.vectorize(loop)


def _tile_output(stage: Stage, nest: Nest, tiling: Tiling) -> tuple[list[Loop], list[Loop]]:
    """Returns the loop over tasks, if there is one, and the loops over a task's tiles."""
    groups = [[stage.spatial[k] for k in group] for group in nest.groups]
    stage.make_innermost(*(loop for group in groups for loop in group))
    cuts = [
        _cut(stage, stage.fuse(group) if group else None, length * count)
        for group, length, count in zip(groups, tiling.lengths, tiling.block, strict=True)
    ]
    shares = [_share(stage, cuts[axis].outer, tiling.tasks[axis]) for axis in tiling.order]
    tasks, tiles = _present(s.outer for s in shares), _present(s.inner for s in shares)
    block, unrolled, vector = _in_registers(stage, [cut.inner for cut in cuts], tiling)
    _finish(stage, [*tasks, *tiles, *block], unrolled, vector)
    if tasks:
        tasks = [stage.fuse(tasks)]
        if tiling.parallel:
            stage.parallel(tasks[0])
    return tasks, tiles


def _tile_reduction(stage: Stage, spatial: Sequence[Loop], tiling: Tiling) -> list[Loop]:
    """Returns the loops over passes."""
    cuts = [_cut(stage, *pair) for pair in zip(stage.reduced, tiling.unroll, strict=True)]
    shares = [_share(stage, cut.outer, n) for cut, n in zip(cuts, tiling.passes, strict=True)]
    passes, terms = _present(s.outer for s in shares), _present(s.inner for s in shares)
    block, unrolled, vector = _in_registers(stage, spatial, tiling)
    unrolled = [*_present(cut.inner for cut in cuts), *unrolled]
    _finish(stage, [*passes, *block, *terms], unrolled, vector)
    return passes


def _schedule_copy(stage: Stage, tile_rank: int, lanes: int, *, parallel: bool) -> None:
    split = len(stage.spatial) - tile_rank
    outer, unrolled, vector = stage.spatial[:split], stage.spatial[split:], None
    if lanes > 1:
        steps, vector = _cut(stage, unrolled.pop(), lanes)
        unrolled += _present([steps])
    _finish(stage, outer, unrolled, _present([vector]))
    if parallel and outer:
        stage.parallel(outer[0])


class _Applier:
    def __init__(self, schedule: te.ScheduleOp) -> None:
        self._schedule = schedule
        self._loops: dict[Site, Loop | None] = {}
        """None is the top of the kernel."""

    def _placed(self, op: te.ComputeOp, site: Site) -> Stage:
        stage = Stage(op, self._schedule)
        if (loop := self._loops[site]) is not None:
            stage.compute_at(loop)
        return stage

    def _enter(self, site: Site, loops: Sequence[Loop]) -> None:
        around = self._loops[Site(site.host, Depth(site.depth - 1))]
        self._loops[site] = loops[-1] if loops else around

    def _check_site(self, nest: Nest, site: Site) -> None:
        if site not in self._loops or is_needed_whole(nest.output):
            raise refusal(
                f"{nest.label}.at",
                f"{site.host}.{site.depth.name.lower()}",
                "a loop of a later nest, for a stage that is not needed whole",
            )

    def apply(self, nest: Nest, tiling: Tiling) -> te.ComputeOp:
        """After the nests that read it. Returns the stage that now gives the work's tensor."""
        sites = [Site(nest.label, depth) for depth in Depth]
        if tiling.site is not None:
            self._check_site(nest, tiling.site)
        self._loops[sites[Depth.OUTSIDE]] = tiling.site and self._loops[tiling.site]
        copies = [(pack(nest.work, read, tiling), depth) for read, depth in tiling.packs]
        layout = list(range(len(nest.groups)))
        if tiling.vector[1] > 1:
            layout.append(layout.pop(tiling.vector[0]))
        cache, result = None, nest.work
        if nest.work.is_reduction:
            cache, result = accumulate_apart(nest.work, layout)
            if nest.output is not nest.work:
                self._schedule.body.block.add_op(te.ComputeInlineOp(result.results[0]))
        output = result if nest.output is nest.work else nest.output
        tasks, tiles = _tile_output(self._placed(output, sites[Depth.OUTSIDE]), nest, tiling)
        self._enter(sites[Depth.TASK], tasks)
        self._enter(sites[Depth.TILE], tiles)
        if cache is not None:
            stage = self._placed(cache, sites[Depth.TILE])
            spatial = [stage.spatial[layout.index(axis)] for axis in range(len(layout))]
            self._enter(sites[Depth.PASS], _tile_reduction(stage, spatial, tiling))
        for (copy, tile_rank, has_vector), depth in copies:
            _schedule_copy(
                self._placed(copy, sites[depth]),
                tile_rank,
                tiling.vector[1] if has_vector else 1,
                parallel=tiling.parallel and self._loops[sites[depth]] is None,
            )
        return result


def apply_sketch(kernel: func.FuncOp, knobs: Knobs) -> list[te.ComputeOp]:
    """Schedule a kernel that has no primitives yet.

    Returns, for each `te.compute` that it had, the stage that now gives that tensor.
    """
    try:
        outline = (reader := KnobReader(knobs)).outline()
        schedule, stages = schedule_of(kernel), factor_reductions(kernel, outline.factors)
        nests = nests_of(Dataflow(kernel), stages, outline)
        tilings = [
            reader.tiling(
                nest.label, len(nest.groups), len(nest.work.reduce_extents), nest.packable
            )
            for nest in nests
        ]
        reader.refuse_the_rest()
        for number in outline.inlined:
            schedule.body.block.add_op(te.ComputeInlineOp(stages[f"s{number}"].results[0]))
        applier = _Applier(schedule)
        for nest, tiling in reversed(list(zip(nests, tilings, strict=True))):
            stages[nest.label] = applier.apply(nest, tiling)
    except ScheduleError as error:
        raise ScheduleError(f"{describe(kernel)}: {error}") from None
    return [stage for label, stage in stages.items() if label.startswith("s")]
