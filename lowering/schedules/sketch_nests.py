"""Which stages of a kernel a sketch covers, who reads whom, and the nests that an outline gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import func
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import te
from stepwell.lowering.schedules.sketch_knobs import Numbers, Outline, refusal
from stepwell.support.index import Index, ravel, substitute, variable, variables_of


def computes_of(kernel: func.FuncOp) -> list[te.ComputeOp]:
    return [op for op in kernel.body.block.ops if isinstance(op, te.ComputeOp)]


def sizes_of(extents: Sequence[Index]) -> Numbers:
    """Those of a covered stage, which are all numbers."""
    return tuple(extent for extent in extents if isinstance(extent, int))


def covered_stages(kernel: func.FuncOp) -> list[te.ComputeOp]:
    """All but the parts of a scan, reducers of tuples, and stages of symbolic or no size."""
    stepwise: set[object] = set()
    for op in kernel.body.block.ops:
        if isinstance(op, te.ScanOp):
            stepwise.update(part.owner for part in op.operands)
        elif isinstance(op, te.StateOp) or (
            isinstance(op, te.ComputeOp) and any(r.tensor.owner in stepwise for r in op.reads)
        ):
            stepwise.add(op)
    return [
        op
        for op in computes_of(kernel)
        if op not in stepwise
        and all(isinstance(extent, int) and extent > 0 for extent in op.extents)
        and not (op.is_reduction and len(op.results) > 1)
    ]


def is_needed_whole(stage: te.ComputeOp) -> bool:
    """Whether it is a result of the kernel, or an operand of an extern."""
    users = (use.operation for result in stage.results for use in result.uses)
    return any(isinstance(user, func.ReturnOp | te.StageOp) for user in users)


class Read(NamedTuple):
    tensor: SSAValue
    indices: tuple[Index, ...]
    """Over the axes of the stage that is stored."""
    through: int
    """Which of that stage's own reads leads to it."""


class Dataflow:
    """What each stage that is stored reads, looking through those that are inlined."""

    def __init__(self, kernel: func.FuncOp) -> None:
        self.covered = covered_stages(kernel)
        self.reads = {
            op: [Read(read.tensor, tuple(read.indices), k) for k, read in enumerate(op.reads)]
            for op in computes_of(kernel)
        }

    def readings(self, stage: Operation) -> list[tuple[te.ComputeOp, tuple[Index, ...]]]:
        """Each reader, with each distinct element that it reads."""
        found = (
            (reader, read.indices)
            for reader, reads in self.reads.items()
            for read in reads
            if read.tensor.owner is stage
        )
        return list(dict.fromkeys(found))

    def can_inline(self, stage: te.ComputeOp) -> bool:
        return stage in self.covered and not stage.is_reduction and not is_needed_whole(stage)

    def inline(self, stage: te.ComputeOp) -> None:
        own = self.reads.pop(stage)
        for reader in dict(self.readings(stage)):
            facts, reads = reader.axis_facts(), []
            for read in self.reads[reader]:
                if read.tensor.owner is not stage:
                    reads.append(read)
                    continue
                point = dict(zip(stage.axes, read.indices, strict=True))
                for inner in own:
                    indices = tuple(facts.simplify(substitute(i, point)) for i in inner.indices)
                    reads.append(Read(inner.tensor, indices, read.through))
            self.reads[reader] = list(dict.fromkeys(reads))

    def follower(self, stage: te.ComputeOp) -> tuple[te.ComputeOp, tuple[Numbers, ...]] | None:
        """Its only reader, if that is element-wise, and the reader's axes for each of its own."""
        if is_needed_whole(stage) or len(readings := self.readings(stage)) != 1:
            return None
        ((reader, indices),) = readings
        if reader.is_reduction or reader not in self.covered:
            return None
        groups = axis_groups(reader, indices, stage.shape)
        return None if groups is None else (reader, groups)


def axis_groups(
    reader: te.ComputeOp, indices: Sequence[Index], shape: Sequence[Index]
) -> tuple[Numbers, ...] | None:
    """The reader's long axes that each index ravels, if it meets each element exactly once."""
    facts, groups = reader.axis_facts(), []
    for index, extent in zip(map(facts.simplify, indices), shape, strict=True):
        group = tuple(k for k, axis in enumerate(reader.axes) if axis in variables_of(index))
        sizes = sizes_of([reader.extents[k] for k in group])
        if math.prod(sizes) != extent or len(sizes) < len(group):
            return None
        if index != ravel([variable(reader.axes[k]) for k in group], sizes):
            return None
        groups.append(group)
    long = [k for k, extent in enumerate(reader.extents) if extent != 1]
    return tuple(groups) if sorted(k for group in groups for k in group) == long else None


@dataclass(frozen=True)
class Nest:
    """A stage that is tiled along its own axes, with the stage that finishes its tiles if any."""

    label: str
    work: te.ComputeOp
    output: te.ComputeOp
    groups: tuple[Numbers, ...]
    """The axes of `output` that each spatial axis of `work` spans."""

    @property
    def packable(self) -> Numbers:
        """The reads of a reduction that always happen, at indices made of its axes alone."""
        axes = set(self.work.axes)
        return tuple(
            position
            for position, read in enumerate(self.work.reads if self.work.is_reduction else ())
            if read.parent_op() is self.work and read.variables and axes.issuperset(read.variables)
        )


def nests_of(flow: Dataflow, stages: Mapping[str, te.ComputeOp], outline: Outline) -> list[Nest]:
    """Producers first. `stages` are by label, and `flow` is left with the outline's inlined."""
    for number in reversed(outline.inlined):
        if (stage := stages.get(f"s{number}")) is None or not flow.can_inline(stage):
            expected = f"stages that neither reduce nor are needed whole, unlike s{number}"
            raise refusal("inline", outline.inlined, expected)
        flow.inline(stage)
    labels = {stage: label for label, stage in stages.items()}
    nests = {
        op: Nest(labels[op], op, op, tuple((k,) * (e != 1) for k, e in enumerate(op.shape)))
        for op in flow.covered
        if op in flow.reads
    }
    for number in outline.fused:
        stage = stages.get(f"s{number}")
        found = flow.follower(stage) if stage and stage in nests and stage.is_reduction else None
        if stage is None or found is None or nests[found[0]].work is not found[0]:
            expected = f"reductions that each have one element-wise reader, unlike s{number}"
            raise refusal("fuse", outline.fused, expected)
        nests[found[0]] = Nest(nests.pop(stage).label, stage, *found)
    return list(nests.values())
