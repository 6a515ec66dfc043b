"""Bounds inference: the box of each stage that its consumers need at its site.

Consumers are bounded first. Each of their reads is then written in terms of loops, and the loops
inside the producer's site are let run. Where the result cannot be bounded, the box is the whole
axis, which is always safe.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

from xdsl.ir import SSAValue

from stepwell.dialects import te, tir
from stepwell.dialects.locations import describe
from stepwell.lowering.loops.replay import Loop, Stage
from stepwell.support.errors import ScheduleError
from stepwell.support.index import Facts, Span, span_of, substitute, union, variables_of


def infer_bounds(stages: Sequence[Stage]) -> None:
    """Set each stage's origin, and the extent of each of its loops."""
    readers: dict[object, list[tuple[Stage, te.ReadOp]]] = {stage.op: [] for stage in stages}
    for stage in stages:
        for read in stage.op.reads:
            readers.get(read.tensor.owner, []).append((stage, read))
    for position, stage in reversed(list(enumerate(stages))):
        box = [Span(0, extent) for extent in stage.op.extents]
        if stage.site is not None:
            _check_site(stage, stages[position + 1 :], [reader for reader, _ in readers[stage.op]])
            needs = [list(_needed(stage.site, *reading)) for reading in readers[stage.op]]
            for axis, spans in enumerate(zip(*needs, strict=True)):
                span = functools.reduce(union, spans)
                if span is not None and _is_smaller(span, box[axis]):
                    box[axis] = span
        stage.origin = [span.start for span in box[: len(stage.op.shape)]]
        for loop, span in zip(stage.axes, box, strict=True):
            loop.extent = span.extent
        for relation in stage.relations:
            relation.size_new_loops()
        _check_marks(stage)


def _is_smaller(span: Span, whole: Span) -> bool:
    sized = all(isinstance(key, str) for key in variables_of(span.extent))
    return sized and not Facts().proves(span.extent - whole.extent)


def _check_site(stage: Stage, later: Sequence[Stage], readers: Sequence[Stage]) -> None:
    assert stage.site is not None and stage.placement is not None
    site, host = stage.site, stage.site.stage
    where = f"{describe(stage.placement)}: {stage.name} cannot be computed at "
    where += f"%{site.name} of {host.name}"
    if host not in later or not readers:
        raise ScheduleError(f"{where}, which does not use it")
    for reader in readers:
        if reader is not host and site not in reader.enclosing_loops():
            raise ScheduleError(
                f"{where}, because {reader.name} reads it outside that loop; "
                f"compute {reader.name} there too, or choose another loop"
            )
    for loop in stage.enclosing_loops():
        if loop.kind is tir.LoopKind.VECTORIZE:
            raise ScheduleError(f"{where}, inside the vectorised loop %{loop.name}")


def _check_marks(stage: Stage) -> None:
    for loop in stage.loops:
        fixed = loop.kind in (tir.LoopKind.VECTORIZE, tir.LoopKind.UNROLL)
        if fixed and loop.mark is not None and not isinstance(loop.extent, int):
            raise ScheduleError(
                f"{describe(loop.mark)}: loop %{loop.name} of {stage.name} runs {loop.extent} "
                "times, not a constant; split it and mark the inner loop"
            )


def _needed(site: Loop, reader: Stage, read: te.ReadOp) -> Iterator[Span | None]:
    """For each axis, what `read` touches during one iteration of `site`."""
    loops = reader.enclosing_loops() + reader.loops
    inside = set(loops[loops.index(site) + 1 :])
    # A loop whose parts all run covers exactly its own range, even if a split overshoots it.
    for relation in reversed(reader.relations):
        if inside.issuperset(relation.new):
            inside.update(relation.old)
    running: dict[Any, Span | None] = {loop: Span(0, loop.extent) for loop in inside}
    once = {loop: 0 for loop in loops if loop.extent == 1}
    for index in read.indices:
        index = reader.expand(substitute(index, reader.axis_values()), keep=inside)
        from_data = dict.fromkeys(key for key in variables_of(index) if isinstance(key, SSAValue))
        yield span_of(substitute(index, once), running | from_data)
