"""Replaying a schedule: which loops each stage ends up with, and how they relate to its axes."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import te, tir
from stepwell.dialects.locations import describe
from stepwell.support.errors import ScheduleError
from stepwell.support.index import (
    Facts,
    Index,
    ceildiv,
    product,
    substitute,
    unravel,
    variable,
    variables_of,
)


@dataclass(eq=False)
class Loop:
    """An iteration variable, from 0 to `extent`. It is the key of its own index variable."""

    name: str
    stage: Stage
    reduced: bool
    extent: Index = 0
    """Set by bounds inference."""
    mark: te.MarkLoopOp | None = None
    attached: list[Stage] = field(default_factory=list)

    @property
    def kind(self) -> tir.LoopKind:
        return tir.LoopKind.SERIAL if self.mark is None else self.mark.KIND


@dataclass(frozen=True)
class Relation:
    """A split or a fusion: the `old` loops are replaced by the `new`."""

    op: te.SplitOp | te.FuseOp
    old: Sequence[Loop]
    new: Sequence[Loop]

    def size_new_loops(self) -> None:
        if isinstance(self.op, te.FuseOp):
            self.new[0].extent = product(loop.extent for loop in self.old)
            return
        factor = self.op.factor.data
        sized, other = self.new if self.op.sizes_outer else self.new[::-1]
        sized.extent, other.extent = factor, ceildiv(self.old[0].extent, factor)

    def old_values(self) -> dict[Loop, Index]:
        if isinstance(self.op, te.FuseOp):
            point = unravel(variable(self.new[0]), [loop.extent for loop in self.old])
            return dict(zip(self.old, point, strict=True))
        outer, inner = self.new
        return {self.old[0]: variable(outer) * inner.extent + variable(inner)}


class Stage:
    def __init__(self, op: te.ComputeOp) -> None:
        self.op = op
        self.axes = [
            Loop(axis.name_hint or "i", self, reduced=position >= len(op.shape))
            for position, axis in enumerate(op.axes)
        ]
        self.loops = list(self.axes)
        """The loops that remain, outermost first."""
        self.relations: list[Relation] = []
        self.placement: te.ComputeAtOp | None = None
        self.site: Loop | None = None
        """The loop that the stage is computed in."""
        self.origin: list[Index] = [0] * len(op.shape)
        """The first element computed at the site, in terms of the loops around it."""

    @property
    def name(self) -> str:
        return f"%{self.op.results[0].name_hint or 'stage'}"

    @property
    def shape(self) -> list[Index]:
        """How much is computed at the site."""
        return [axis.extent for axis in self.axes if not axis.reduced]

    def enclosing_loops(self) -> list[Loop]:
        """The loops of other stages around this one, outermost first."""
        if self.site is None:
            return []
        host = self.site.stage
        return host.enclosing_loops() + host.loops[: host.loops.index(self.site) + 1]

    def axis_values(self) -> dict[SSAValue, Index]:
        """The op's axes in terms of `self.axes`, which count from the origin."""
        starts = self.origin + [0] * len(self.op.reduce_extents)
        return {a: variable(x) + s for a, x, s in zip(self.op.axes, self.axes, starts, strict=True)}

    def expand(self, index: Index, keep: Container[Loop] = ()) -> Index:
        """`index` in terms of the final loops, except that those in `keep` are not taken apart."""
        for relation in self.relations:
            present = variables_of(index)
            values = {
                k: v for k, v in relation.old_values().items() if k in present and k not in keep
            }
            if values:
                # Digits of a fused loop must be rejoined before a split makes them hard to spot.
                index = Facts().simplify(substitute(index, values))
        return index


def replay(block: Block) -> list[Stage]:
    """The stages of a kernel, producers first, with its schedule applied."""
    stages = {op: Stage(op) for op in block.ops if isinstance(op, te.ComputeOp)}
    replayer = _Replayer(stages)
    for schedule in block.ops:
        for op in schedule.body.ops if isinstance(schedule, te.ScheduleOp) else ():
            replayer.apply(op)
    for stage in stages.values():
        if stage.placement is not None:
            stage.site = replayer.live_loop(stage.placement.loop, stage.placement)
            stage.site.attached.append(stage)
    return list(stages.values())


class _Replayer:
    def __init__(self, stages: dict[te.ComputeOp, Stage]) -> None:
        self._stages = stages
        self._loops: dict[SSAValue, Loop] = {}

    def live_loop(self, handle: SSAValue, user: Operation) -> Loop:
        loop = self._loops[handle]
        for relation in loop.stage.relations:
            if loop in relation.old:
                successors = " or ".join(f"%{new.name}" for new in relation.new)
                raise ScheduleError(
                    f"{describe(user)}: loop %{loop.name} of {loop.stage.name} is replaced by "
                    f"{relation.op.name}; use {successors}"
                )
        return loop

    def apply(self, op: Operation) -> None:
        if isinstance(op, te.AxesOp):
            for handle, axis in zip(op.results, self._stages[op.stage].axes, strict=True):
                self._loops[handle], axis.name = axis, handle.name_hint or axis.name
        elif isinstance(op, te.ComputeAtOp):
            self._stages[op.stage].placement = op
        elif isinstance(op, te.ComputeInlineOp):
            raise ScheduleError(f"{describe(op)}: must be applied by te-inline first")
        else:
            loops = [self.live_loop(handle, op) for handle in op.operands]
            if isinstance(op, te.ReorderOp):
                order = loops[0].stage.loops
                for position, loop in zip(sorted(map(order.index, loops)), loops, strict=True):
                    order[position] = loop
                return
            for loop in loops:
                if loop.mark is not None:
                    raise ScheduleError(
                        f"{describe(op)}: loop %{loop.name} is already marked {loop.kind}"
                    )
            if isinstance(op, te.MarkLoopOp):
                loops[0].mark = op
            elif isinstance(op, te.SplitOp | te.FuseOp):
                self._relate(op, loops)

    def _relate(self, op: te.SplitOp | te.FuseOp, old: list[Loop]) -> None:
        stage = old[0].stage
        first = stage.loops.index(old[0])
        if stage.loops[first : first + len(old)] != old:
            order = ", ".join(f"%{loop.name}" for loop in stage.loops)
            raise ScheduleError(
                f"{describe(op)}: the loops must be adjacent and in order, but {stage.name} has "
                f"{order}; reorder them first"
            )
        new = [
            Loop(result.name_hint or old[0].name, stage, old[0].reduced) for result in op.results
        ]
        self._loops.update(zip(op.results, new, strict=True))
        stage.loops[first : first + len(old)] = new
        stage.relations.append(Relation(op, old, new))
