"""What a stage will read from memory, once the stages that it reads through are inlined."""

from collections.abc import Container, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from stepwell.dialects import relay, te, tir
from stepwell.support.index import Facts, Index, ceildiv, ravel, substitute, variable, variables_of
from stepwell.support.index.expr import coefficient_of
from stepwell.targets.gpu_tiles import QUAD


class Read(NamedTuple):
    tensor: SSAValue
    point: tuple[Index, ...]

    @property
    def offset(self) -> Index:
        return ravel(self.point, relay.tensor_type(self.tensor).shape)


class Trace:
    """The reads and the conditions of a stage, in terms of its axes."""

    def __init__(self, stage: te.ComputeOp, stored: Container[object]) -> None:
        self.stage, self._facts = stage, stage.axis_facts()
        self.reads: list[Read] = []
        self.conditions: list[Index] = []
        pending: list[tuple[te.ComputeOp, tuple[Index, ...]]]
        pending = [(stage, tuple(map(variable, stage.axes)))]
        seen = set(pending)
        while pending:
            current, point = pending.pop()
            values = dict(zip(current.axes, point, strict=True))
            for op in current.body.walk():
                if not isinstance(op, te.ReadOp | tir.TestOp):
                    continue
                indices = tuple(self._facts.simplify(substitute(i, values)) for i in op.indices)
                if isinstance(op, tir.TestOp):
                    self.conditions += indices
                elif not isinstance(source := op.tensor.owner, te.ComputeOp) or source in stored:
                    self.reads.append(Read(op.tensor, indices))
                elif (source, indices) not in seen:
                    seen.add((source, indices))
                    pending.append((source, indices))

    def reads_of(self, source: te.StageOp) -> list[Read]:
        return [read for read in self.reads if read.tensor.owner is source]

    def _largest(self) -> Index:
        """The offset of the read that moves the most memory."""
        sizes = {read: relay.tensor_type(read.tensor).static_bytes for read in self.reads}
        return max(sizes, key=sizes.__getitem__).offset if sizes else 0

    def distance(self, axis: int, steps: int = 1) -> int:
        """How far that read moves, at the start of the stage, for these steps along an axis."""
        offset = self._largest()
        origin = dict.fromkeys(variables_of(offset), 0)
        moved = substitute(offset, origin | {self.stage.axes[axis]: steps})
        difference = moved - substitute(offset, origin)
        assert isinstance(difference, int)
        return abs(difference)

    def _in_quads(self, indices: Sequence[Index], axis: int) -> list[Index]:
        key, extent = self.stage.axes[axis], self.stage.extents[axis]
        facts = self._facts.with_range("quad", 0, ceildiv(extent, QUAD)).with_range(
            tir.LANE, 0, QUAD
        )
        lanes = {key: variable("quad") * QUAD + variable(tir.LANE)}
        return [facts.simplify(substitute(index, lanes)) for index in indices]

    def branches_alike(self, axis: int) -> bool:
        """Whether the axis is made of quads whose elements all take the same branches."""
        whole = self.stage.extents[axis] % QUAD == 0
        return whole and tir.LANE not in variables_of(*self._in_quads(self.conditions, axis))

    def reads_quads(self, axis: int) -> bool:
        """Whether each of those quads is then one aligned vector of the largest read."""
        (offset,) = self._in_quads([self._largest()], axis)
        adjacent = coefficient_of(offset, tir.LANE) == 1
        return adjacent and (offset - variable(tir.LANE)) % QUAD == 0 and self.branches_alike(axis)

    def sole_point(self, source: te.ComputeOp) -> tuple[Index, ...] | None:
        """The one element of `source` that each element reads, unless several would share it."""
        points = {read.point for read in self.reads_of(source)}
        size, available = (op.tensors[0].type.size for op in (self.stage, source))
        if len(points) != 1 or not Facts().proves(available - size):
            return None
        return (
            point if set(variables_of(*(point := points.pop()))) <= set(self.stage.axes) else None
        )

    def takes_quads_of(self, source: te.ComputeOp) -> bool:
        """Whether each quad along the last axis reads one quad along the last axis of `source`."""
        *others, last = self._in_quads(self.sole_point(source) or [0], len(self.stage.shape) - 1)
        return tir.LANE not in variables_of(*others) and (last - variable(tir.LANE)) % QUAD == 0
