"""Bounds inference: the box of each stage that its consumers need at its site.

Consumers are bounded first. Each of their reads is then written in terms of loops, and the loops
inside the producer's site are let run. Where the result cannot be bounded, the box is the whole
axis, which is always safe.
"""

import collections
import functools
import math
from collections.abc import Sequence
from typing import Any

from xdsl.ir import SSAValue

from stepwell.dialects import te, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.te.schedule import LONGEST_FIXED_LOOP, MOST_UNROLLED_COPIES
from stepwell.lowering.loops.replay import Loop, Stage
from stepwell.lowering.loops.threads import assign_scopes, check_bindings, sharing_loops
from stepwell.support.errors import ScheduleError
from stepwell.support.index import (
    Facts,
    Index,
    Span,
    span_of,
    substitute,
    union,
    variable,
    variables_of,
)

_LANES_PER_COPY = 16
"""LLVM cuts a long vector into the target's, and each piece is as much code as an unrolled step."""


def infer_bounds(stages: Sequence[Stage]) -> None:
    """Set each stage's origin, and the extent of each of its loops."""
    readers: dict[object, list[tuple[Stage, te.ReadOp]]] = collections.defaultdict(list)
    for stage in stages:
        for read in stage.op.reads:
            readers[read.tensor.owner].append((stage, read))
    assign_scopes(stages)
    for position, stage in reversed(list(enumerate(stages))):
        box = [Span(0, extent) for extent in stage.op.extents]
        if stage.placement is not None:
            _check_site(stage, stages[position + 1 :], [reader for reader, _ in readers[stage.op]])
        if stage.scan is not None and set(stage.op.results) & set(stage.scan.op.operands):
            box[0] = Span(_step(stage.scan), 1)
        elif stage.site is not None:
            sharing = sharing_loops(stage)
            needs = [needed(stage.site, *reading, sharing) for reading in readers[stage.op]]
            for axis, spans in enumerate(zip(*needs, strict=True)):
                span = functools.reduce(union, spans)
                if span is not None and _is_smaller(span, box[axis]):
                    box[axis] = span
        stage.origin = [span.start for span in box[: len(stage.op.shape)]]
        stage.set_extents([span.extent for span in box])
        _check_marks(stage)
        check_bindings(stage)
    for stage in stages:
        _check_unrolling(stage)
    for scan in stages:
        if isinstance(scan.op, te.ScanOp):
            _check_causal(
                scan, [reading for v in scan.op.states for reading in readers[v.owner]], 1
            )
            _check_causal(
                scan, [reading for v in scan.op.updates for reading in readers[v.owner]], 0
            )


def _step(scan: Stage) -> Index:
    assert isinstance(scan.op, te.ScanOp)
    return scan.expand(variable(scan.axes[0])) + scan.op.first_step


def _check_causal(scan: Stage, readings: Sequence[tuple[Stage, te.ReadOp]], delay: int) -> None:
    """The state is known only at earlier steps, and an update only at this one."""
    for reader, read in readings:
        span = None
        if scan.loops[-1] in reader.enclosing_loops():
            span = needed(scan.loops[-1], reader, read)[0]
        step = substitute(_step(scan), {loop: 0 for loop in scan.loops if loop.extent == 1})
        earlier = span is not None and Facts().proves(step - span.start - span.extent)
        if span is not None and read.parent_op() is reader.op:
            first = substitute(span.start, dict.fromkeys(scan.loops, 0))
            if Facts().proves(-1 - first):
                raise ScheduleError(
                    f"{describe(read)}: {reader.name} reads step {first} of {scan.name}; "
                    "give init as many steps as the update looks back"
                )
        if not (earlier if delay else span == Span(step, 1)):
            raise ScheduleError(
                f"{describe(read)}: {reader.name} must be computed within a step t of {scan.name}, "
                "and "
                f"read %{read.tensor.name_hint} only at {'t - 1 and before' if delay else 't'}"
            )


def _is_smaller(span: Span, whole: Span) -> bool:
    sized = all(isinstance(key, str) for key in variables_of(span.extent))
    return sized and not Facts().proves(span.extent - whole.extent)


def _check_site(stage: Stage, later: Sequence[Stage], readers: Sequence[Stage]) -> None:
    assert stage.site is not None and stage.placement is not None
    site, host = stage.site, stage.site.stage
    where = f"{describe(stage.placement)}: {stage.name} cannot be computed at "
    where += f"%{site.name} of {host.name}"
    if host not in later or not _reaches(stage, host, later):
        users = " or ".join(dict.fromkeys(reader.name for reader in readers))
        raise ScheduleError(
            f"{where}, which does not use it" + (users and f"; use a loop of {users}")
        )
    for reader in readers:
        if reader is not host and site not in reader.enclosing_loops():
            raise ScheduleError(
                f"{where}, because {reader.name} reads it outside that loop; "
                f"compute {reader.name} there too, or choose another loop"
            )
    for loop in stage.enclosing_loops():
        if loop.kind is tir.LoopKind.VECTORIZE:
            raise ScheduleError(f"{where}, inside the vectorised loop %{loop.name}")


def _reaches(stage: Stage, host: Stage, later: Sequence[Stage]) -> bool:
    reached: set[SSAValue] = set(stage.op.results)
    for other in later:
        if reached & {*other.op.operands, *(read.tensor for read in other.op.reads)}:
            reached.update(other.op.results)
    return host.op.results[0] in reached


def _check_marks(stage: Stage) -> None:
    vector = None
    for loop in stage.loops:
        spreads = loop.kind in (tir.LoopKind.VECTORIZE, tir.LoopKind.PARALLEL) and loop.extent != 1
        spreads |= loop.axis in tir.GPU_AXES
        inside = [loop.mark] * spreads + [
            a for a in loop.annotations if isinstance(a, te.TensorizeOp)
        ]
        if vector is not None and inside and inside[0] is not None:
            raise ScheduleError(
                f"{describe(inside[0])}: loop %{loop.name} of {stage.name} is inside the "
                f"vectorised loop %{vector.name}; reorder it outside that"
            )
        if spreads and loop.kind is tir.LoopKind.VECTORIZE:
            vector = loop
        fixed = loop.kind in (tir.LoopKind.VECTORIZE, tir.LoopKind.UNROLL)
        if not fixed or loop.mark is None:
            continue
        if not isinstance(loop.extent, int) or loop.extent > LONGEST_FIXED_LOOP:
            fault = (
                f"more than {LONGEST_FIXED_LOOP}"
                if isinstance(loop.extent, int)
                else "not a constant"
            )
            raise ScheduleError(
                f"{describe(loop.mark)}: loop %{loop.name} of {stage.name} runs {loop.extent} "
                f"times, {fault}; split it and mark the inner loop"
            )


def _check_unrolling(stage: Stage) -> None:
    """The loops of the stages around this one copy its body too."""
    steps = {tir.LoopKind.UNROLL: 1, tir.LoopKind.VECTORIZE: _LANES_PER_COPY}
    factors = {
        loop: math.ceil(loop.extent / steps[loop.kind])
        for loop in stage.enclosing_loops() + stage.loops
        if loop.kind in steps and isinstance(loop.extent, int) and loop.extent > steps[loop.kind]
    }
    if (copies := math.prod(factors.values())) > MOST_UNROLLED_COPIES:
        loops = ", ".join(
            f"%{loop.name}"
            + f" of {loop.stage.name}" * (loop.stage is not stage)
            + f" ({count}{' vectors' * (loop.kind is tir.LoopKind.VECTORIZE)})"
            for loop, count in factors.items()
        )
        mark = next(iter(factors)).mark
        assert mark is not None
        raise ScheduleError(
            f"{describe(mark)}: unrolling loops {loops} makes {copies} copies of the body of "
            f"{stage.name}, more than {MOST_UNROLLED_COPIES}; unroll fewer or shorter loops"
        )


def needed(
    site: Loop, reader: Stage, read: te.ReadOp, sharing: Sequence[Loop] = ()
) -> list[Span | None]:
    """For each axis, what `read` touches during one iteration of `site`, and all of `sharing`."""
    loops = reader.enclosing_loops() + reader.loops
    return spans_while([*sharing, *loops[loops.index(site) + 1 :]], reader, read.indices)


def spans_while(
    running: Sequence[Loop], stage: Stage, indices: Sequence[Index]
) -> list[Span | None]:
    """What indices over the stage's axes cover while these loops run."""
    inside = set(running)
    # A loop whose parts all run covers exactly its own range, even if a split overshoots it.
    for relation in reversed(stage.relations):
        if inside.issuperset(relation.new):
            inside.update(relation.old)
    ranges: dict[Any, Span | None] = {loop: Span(0, loop.extent) for loop in inside}
    once = {loop: 0 for loop in stage.enclosing_loops() + stage.loops if loop.extent == 1}
    spans = []
    for index in indices:
        index = stage.expand(substitute(index, stage.axis_values()), keep=inside, guarded=True)
        from_data = dict.fromkeys(key for key in variables_of(index) if isinstance(key, SSAValue))
        spans.append(span_of(substitute(index, once), ranges | from_data))
    return spans
