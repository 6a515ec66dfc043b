"""Replaying a schedule: which loops each stage ends up with, and how they relate to its axes."""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import te, tir
from stepwell.dialects.locations import describe
from stepwell.support.errors import ScheduleError
from stepwell.support.index import (
    Facts,
    Index,
    ceildiv,
    maximum,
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
    annotations: list[te.SchedulePrimitive] = field(default_factory=list)
    attached: list[Stage] = field(default_factory=list)

    @property
    def kind(self) -> tir.LoopKind:
        return tir.LoopKind.SERIAL if self.mark is None else self.mark.KIND

    @property
    def axis(self) -> str | None:
        """The thread axis that it is bound to."""
        return self.mark.thread.data if isinstance(self.mark, te.BindOp) else None


@dataclass(frozen=True)
class Relation:
    """A split or a fusion: the `old` loops are replaced by the `new`."""

    op: te.SplitOp | te.FuseOp
    old: Sequence[Loop]
    new: Sequence[Loop]

    def size_new_loops(self) -> None:
        if isinstance(self.op, te.FuseOp):
            # A loop such as `n - 3` is empty when negative, but two such would multiply to more.
            self.new[0].extent = product(Facts().simplify(maximum(x.extent, 0)) for x in self.old)
            return
        factor = self.op.factor.data
        sized, other = self.new if self.op.sizes_outer else self.new[::-1]
        sized.extent, other.extent = factor, ceildiv(self.old[0].extent, factor)

    def old_values(self) -> dict[Loop, Index]:
        if isinstance(self.op, te.FuseOp):
            # The first digit needs no remainder, which would hide its range from bounds inference.
            # So loops that run once are not digits.
            long = [loop for loop in self.old if loop.extent != 1] or self.old
            point = unravel(variable(self.new[0]), [loop.extent for loop in long])
            return dict.fromkeys(self.old, 0) | dict(zip(long, point, strict=True))
        outer, inner = self.new
        return {self.old[0]: variable(outer) * inner.extent + variable(inner)}


class Stage:
    def __init__(self, op: te.StageOp) -> None:
        self.op = op
        self.axes = [
            Loop(name, self, reduced=position >= len(op.shape))
            for position, name in enumerate(op.axis_names)
        ]
        self.loops = list(self.axes)
        """The loops that remain, outermost first."""
        self.relations: list[Relation] = []
        self.placement: te.ComputeAtOp | None = None
        self.site: Loop | None = None
        """The loop that the stage is computed in."""
        self.origin: list[Index] = [0] * len(op.shape)
        """The first element computed at the site, in terms of the loops around it."""
        self.scan: Stage | None = None
        """The scan whose every step computes this stage."""
        self.scope: str | None = None
        self.double_buffered = False
        self.alignments: dict[int, te.StorageAlignOp] = {}
        self.pragma: te.PragmaOp | None = None
        self.predicates: list[Index] = []

    @property
    def name(self) -> str:
        return self.op.label

    @property
    def compute(self) -> te.ComputeOp:
        assert isinstance(self.op, te.ComputeOp)
        return self.op

    @property
    def shape(self) -> list[Index]:
        """How much is computed at the site."""
        return [axis.extent for axis in self.axes if not axis.reduced]

    def set_extents(self, extents: Sequence[Index]) -> None:
        for loop, extent in zip(self.axes, extents, strict=True):
            loop.extent = extent
        for relation in self.relations:
            relation.size_new_loops()

    def excess_guards(self) -> list[Index]:
        """The conditions that skip the excess iterations of uneven splits."""
        return [
            relation.old[0].extent - 1 - variable(relation.old[0])
            for relation in self.relations
            if isinstance(relation.op, te.SplitOp)
            and product(loop.extent for loop in relation.new) != relation.old[0].extent
        ]

    def enclosing_loops(self) -> list[Loop]:
        """The loops of other stages around this one, outermost first."""
        if self.site is None:
            return []
        host = self.site.stage
        return host.enclosing_loops() + host.loops[: host.loops.index(self.site) + 1]

    def axis_values(self) -> dict[SSAValue, Index]:
        """The op's axes in terms of `self.axes`, which count from the origin."""
        starts = self.origin + [0] * len(self.op.reduce_extents)
        return {
            a: variable(x) + s for a, x, s in zip(self.compute.axes, self.axes, starts, strict=True)
        }

    def expand(self, index: Index, keep: Container[Loop] = (), *, guarded: bool = False) -> Index:
        """`index` in terms of the final loops, except that those in `keep` are not taken apart.

        If it is `guarded`, it need not be right in the excess iterations of uneven splits.
        """
        for relation in self.relations:
            present = variables_of(index)
            values = {
                k: v for k, v in relation.old_values().items() if k in present and k not in keep
            }
            if values:
                facts, inner = Facts(), relation.new[-1]
                if guarded and isinstance(relation.op, te.SplitOp) and inner not in self.loops:
                    # Once it is taken apart, only a guard would know its range.
                    facts = facts.with_range(inner, 0, inner.extent)
                # Digits of a fused loop must be rejoined before a split makes them hard to spot.
                index = facts.simplify(substitute(index, values))
        return index


def replay(block: Block) -> list[Stage]:
    """The stages of a kernel, producers first, with its schedule applied."""
    replayer = Replayer(block)
    stages = list(replayer.stages.values())
    for stage in stages:
        if isinstance(stage.op, te.ScanOp):
            _claim_cell(stage, stages)
    for stage in stages:
        if stage.placement is not None:
            stage.site = replayer.live_loop(stage.placement.loop, stage.placement)
        elif stage.scan is not None:
            stage.site = stage.scan.loops[-1]
        if stage.site is not None:
            stage.site.attached.append(stage)
        if stage.pragma is not None:
            _check_pragma(stage, stage.pragma, replayer.stages)
    return stages


def _check_pragma(stage: Stage, pragma: te.PragmaOp, stages: Mapping[Any, Stage]) -> None:
    """The scopes decide what a stage becomes, so they must agree with what it asks for."""
    sources = [stages.get(read.tensor.owner) for read in stage.op.reads]
    in_sram = {x is not None and x.scope in tir.SRAM_SCOPES for x in (stage, *sources)}
    if pragma.kind.data == "alu" and in_sram != {True}:
        need = "and every stage that it reads must have the accumulator's scope"
    elif pragma.kind.data == "dma_copy" and len(in_sram) == 1:
        need = "or the stage that it copies, but not both, must have the scope of an SRAM"
    else:
        return
    raise ScheduleError(
        f"{describe(pragma)}: to be {pragma.kind}, {stage.name} {need}; use set_scope"
    )


def _claim_cell(scan: Stage, stages: Sequence[Stage]) -> None:
    """Each step computes the updates, and whatever depends on the state."""
    assert isinstance(scan.op, te.ScanOp)
    varying = set(scan.op.states)
    for stage in stages:
        inputs = {*stage.op.operands, *(read.tensor for read in stage.op.reads)}
        if stage is scan or not (inputs & varying or set(stage.op.results) & set(scan.op.updates)):
            continue
        movable = isinstance(stage.op, te.ComputeOp) and stage.scan is None
        if (
            not movable
            or stages.index(stage) > stages.index(scan)
            or set(stage.op.results) & set(scan.op.inits)
        ):
            raise ScheduleError(
                f"{describe(stage.op)}: {stage.name} depends on a step of {scan.name}, so it must "
                "be "
                f"a te.compute that only that scan's update uses; elsewhere, read {scan.name}"
            )
        stage.scan = scan
        varying.update(stage.op.results)


class Replayer:
    """Applies a kernel's primitives in order, up to `until`, and refuses those that conflict."""

    def __init__(self, block: Block, until: Operation | None = None) -> None:
        self.stages = {op: Stage(op) for op in block.ops if isinstance(op, te.StageOp)}
        self.loops: dict[SSAValue, Loop] = {}
        primitives = (op for s in block.ops if isinstance(s, te.ScheduleOp) for op in s.body.ops)
        for op in itertools.takewhile(lambda op: op is not until, primitives):
            self._apply(op)

    def live_loop(self, handle: SSAValue, user: Operation) -> Loop:
        loop = self.loops[handle]
        for relation in loop.stage.relations:
            if loop in relation.old:
                successors = " or ".join(f"%{new.name}" for new in relation.new)
                raise ScheduleError(
                    f"{describe(user)}: loop %{loop.name} of {loop.stage.name} is replaced by "
                    f"{relation.op.name}; use {successors}"
                )
        return loop

    def _apply(self, op: Operation) -> None:
        if isinstance(op, te.AxesOp):
            for handle, axis in zip(op.results, self.stages[op.stage].axes, strict=True):
                self.loops[handle], axis.name = axis, handle.name_hint or axis.name
        elif isinstance(op, te.ComputeAtOp):
            self.live_loop(op.loop, op)
            self.stages[op.stage].placement = op
        elif isinstance(op, te.SetScopeOp):
            self.stages[te.stage_of_tensor(op.tensor)].scope = op.scope.data
        elif isinstance(op, te.DoubleBufferOp):
            self.stages[te.stage_of_tensor(op.tensor)].double_buffered = True
        elif isinstance(op, te.StorageAlignOp):
            self.stages[te.stage_of_tensor(op.tensor)].alignments[op.axis.data] = op
        elif isinstance(op, te.PragmaOp):
            self.live_loop(op.loop, op).stage.pragma = op
        elif isinstance(op, te.StorePredicateOp):
            loops = {handle: variable(self.loops[handle]) for handle in op.variables}
            predicates = self.stages[te.stage_of_tensor(op.tensor)].predicates
            predicates += [substitute(condition, loops) for condition in op.indices]
        elif handles := [operand for operand in op.operands if operand in self.loops]:
            self._apply_to_loops(op, [self.live_loop(handle, op) for handle in handles])

    def _apply_to_loops(self, op: Operation, loops: list[Loop]) -> None:
        if isinstance(op, te.ReorderOp):
            order = loops[0].stage.loops
            for position, loop in zip(sorted(map(order.index, loops)), loops, strict=True):
                order[position] = loop
        elif isinstance(op, te.TensorizeOp | te.PrefetchOp | te.AutoUnrollOp):
            loops[0].annotations.append(op)
        elif isinstance(op, te.MarkLoopOp | te.SplitOp | te.FuseOp):
            for loop in loops:
                kept = [] if isinstance(op, te.MarkLoopOp) else loop.annotations
                if earlier := loop.mark or next(iter(kept), None):
                    raise ScheduleError(
                        f"{describe(op)}: loop %{loop.name} is already marked "
                        f"{earlier.name.removeprefix('te.')}; mark each loop of {loop.stage.name} "
                        "once, after splitting and fusing"
                    )
            if isinstance(op, te.MarkLoopOp):
                loops[0].mark = op
            else:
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
        self.loops.update(zip(op.results, new, strict=True))
        stage.loops[first : first + len(old)] = new
        stage.relations.append(Relation(op, old, new))
