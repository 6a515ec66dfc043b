"""Seeing the loops around one store as a single affine operation, as the recognisers need to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from xdsl.dialects.builtin import ArrayAttr, CallSiteLoc, FusedLoc, IndexType, NameLoc, NoneAttr
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter
from xdsl.rewriter import InsertPoint
from xdsl.transforms.dead_code_elimination import is_trivially_dead
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects import tir, vta
from stepwell.dialects.locations import describe, named, stamp
from stepwell.dialects.tir.memory import root_of
from stepwell.dialects.tir.ranges import extremes, facts_in
from stepwell.support.errors import ScheduleError
from stepwell.support.index import Index, ravel, substitute, variable, variables_of
from stepwell.support.index.expr import coefficient_of
from stepwell.targets.vta.config import Memory


def _remembered_stage(op: Operation) -> str | None:
    if isinstance(op.location, FusedLoc) and isinstance(op.location.locations, ArrayAttr):
        for part in op.location.locations:
            if isinstance(part, CallSiteLoc) and isinstance(part.callee, NameLoc):
                return part.callee.desc.data
    return None


def remember_stage(op: Operation, buffer: vta.SramOp) -> None:
    """Have errors about `op` name this buffer's stage, even once a later stage has taken it."""
    if _remembered_stage(op) is None:
        # Within a call site, the name is not taken for that of a model's node.
        site = CallSiteLoc(named(buffer.result.name_hint or "_"), buffer.location)
        op.location = FusedLoc(ArrayAttr([buffer.location, site]), NoneAttr())


def refuse(op: Operation, stage: SSAValue, reason: str) -> NoReturn:
    if (name := _remembered_stage(op)) is None:
        name = stage.name_hint or "_"
        if isinstance(stage.owner, vta.SramOp):
            op = stage.owner  # the op itself may come from an intrinsic that many stages use
    source = describe(op).removesuffix(op.name)
    raise ScheduleError(f"{source}stage %{name} cannot run on VTA: {reason}")


def verify_for(stage: SSAValue, op: Operation) -> None:
    """Turn a limit of the machine that a new op breaks into an error about the schedule."""
    try:
        op.verify(verify_nested_ops=False)
    except VerifyException as error:
        refuse(op, stage, str(error))


def memory_of(access: tir.AccessOp) -> Memory | None:
    """The SRAM that an access touches; None for DRAM."""
    buffer = root_of(access.accessed)[0].owner
    return buffer.memory if isinstance(buffer, vta.SramOp) else None


def loads_behind(value: SSAValue) -> list[tir.LoadOp]:
    """The loads that a value is computed from."""
    found: dict[Operation, None] = {}
    pending = [value]
    while pending:
        if isinstance(op := pending.pop().owner, Operation) and op not in found:
            found[op] = None
            if not isinstance(op, tir.LoadOp):
                pending += [operand for inner in op.walk() for operand in inner.operands]
    return [op for op in found if isinstance(op, tir.LoadOp)]


class Axis(NamedTuple):
    counter: SSAValue
    extent: Index
    strides: tuple[int, ...]
    """In values, one for each access."""


@dataclass
class Affine:
    """Accesses at `base + sum(counter * stride)`, with each counter running from 0."""

    buffers: list[SSAValue]
    bases: list[Index]
    axes: list[Axis]


def _computes_only(op: Operation) -> bool:
    """Whether the op merely gives values, so that a loop may hold it beside a nest."""
    return bool(op.results) and not any(
        isinstance(inner, tir.WritingOp | tir.CallExternOp | tir.AllocOp | vta.SramOp)
        for inner in op.walk()
    )


class Nest:
    """A store, and the loops around it that do nothing else and span a box."""

    def __init__(self, store: tir.StoreOp) -> None:
        self.store, self.stage = store, root_of(store.accessed)[0]
        self.config = vta.config_of(store)
        self.loops: list[tir.ForOp] = []
        self.top: Operation = store
        while isinstance(loop := self.top.parent_op(), tir.ForOp) and self._can_join(loop):
            self.loops.insert(0, loop)
            self.top = loop
        assert store.parent is not None
        self._facts = facts_in(store.parent)

    def _can_join(self, loop: tir.ForOp) -> bool:
        bounds = variables_of(*(bound for inner in self.loops for bound in inner.indices))
        alone = all(op is self.top or _computes_only(op) for op in loop.body.ops)
        return alone and loop.thread is None and loop.counter not in bounds

    def refuse(self, reason: str) -> NoReturn:
        refuse(self.store, self.stage, reason)

    def from_zero(self, index: Index) -> Index:
        """`index`, with each counter of the nest now running from 0."""
        shifted = {x.counter: variable(x.counter) + x.indices[0] for x in self.loops}
        index = substitute(self._facts.simplify(index), shifted)
        for key in variables_of(index):
            if isinstance(key, SSAValue) and isinstance(key.owner, Operation):
                self.refuse("it takes an index from data")
        return index

    def affine(self, accesses: Sequence[tir.AccessOp]) -> Affine:
        buffers, offsets = [], []
        for access in accesses:
            (root, start), type_ = root_of(access.accessed), tir.buffer_type(access.accessed)
            if type_.dtype != tir.buffer_type(root).dtype:
                self.refuse(f"it reads %{root.name_hint} as another type")
            buffers.append(root)
            offset = start // type_.dtype.itemsize + ravel(access.indices, type_.shape)
            offsets.append(self.from_zero(offset))
        axes = []
        for loop in self.loops:
            strides = [coefficient_of(offset, loop.counter) for offset in offsets]
            if None in strides:
                self.refuse(
                    f"loop %{loop.counter.name_hint} does not move through "
                    f"%{buffers[strides.index(None)].name_hint} by a constant stride"
                )
            extent = loop.indices[1] - loop.indices[0]
            axes.append(Axis(loop.counter, extent, tuple(stride or 0 for stride in strides)))
        origin = {loop.counter: 0 for loop in self.loops}
        return Affine(buffers, [substitute(offset, origin) for offset in offsets], axes)

    def in_elements(self, index: Index, lanes: int, buffer: SSAValue) -> Index:
        if index % lanes != 0:
            self.refuse(
                f"it does not move through %{buffer.name_hint} in whole tiles of {lanes} values; "
                "pack the tensor so that its last two axes are one tile, and do not split them"
            )
        return index // lanes

    def kernel_levels(self, affine: Affine) -> tuple[list[Index], list[vta.Level]]:
        """The bases and levels of a kernel, once the axes within a tile have been taken out."""
        lanes = [self.config.lanes(vta.sram_of(buffer).memory) for buffer in affine.buffers]

        def convert(indices: Iterable[Index]) -> list[Index]:
            return list(map(self.in_elements, indices, lanes, affine.buffers))

        levels = []
        for axis in affine.axes:
            strides = tuple(s for s in convert(axis.strides) if isinstance(s, int))
            levels.append(vta.Level(axis.extent, strides))
        return convert(affine.bases), levels

    def take_lanes(self, affine: Affine) -> None:
        """Take out the axes that run over one accumulator, in step in every buffer."""
        lanes, covered = self.config.lanes(Memory.ACC), 1
        while covered < lanes:
            steps = (covered,) * len(affine.buffers)
            axis = next((axis for axis in affine.axes if axis.strides == steps), None)
            rest = lanes // covered
            if axis is None or (axis.extent % rest != 0 and axis.extent not in _divisors(rest)):
                self.refuse(
                    f"its innermost loops must run over whole tiles of {self.config.batch} x "
                    f"{self.config.block} values, in the same order in every operand; a "
                    "reduction's loops must be reordered to lie outside those"
                )
            affine.axes.remove(axis)
            if axis.extent % rest == 0:
                if axis.extent != rest:
                    affine.axes.append(
                        Axis(axis.counter, axis.extent // rest, (lanes,) * len(steps))
                    )
                return
            assert isinstance(axis.extent, int)
            covered *= axis.extent

    def replace(self, rewriter: PatternRewriter) -> "Statements":
        """A place for the ops that stand for the nest. `finish` then removes it."""
        return Statements(self, rewriter, InsertPoint.before(self.top))


def _divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


@dataclass
class Statements:
    nest: Nest
    rewriter: PatternRewriter
    where: InsertPoint

    def add(self, op: Operation) -> None:
        stamp(op, self.nest.store.location)
        self.rewriter.insert(op, self.where)
        if isinstance(op, vta.InstructionOp):
            verify_for(self.nest.stage, op)

    def _inside(self, block: Block) -> "Statements":
        return Statements(self.nest, self.rewriter, InsertPoint.at_end(block))

    def loop(self, extent: Index, name: str | None) -> tuple["Statements", Index]:
        body = Block(arg_types=[IndexType()])
        body.args[0].name_hint = name
        self.add(tir.ForOp(0, extent, tir.LoopKind.SERIAL, body))
        return self._inside(body), variable(body.args[0])

    def branch(self, conditions: Iterable[Index]) -> tuple["Statements", "Statements | None"]:
        """Where the conditions hold, and where they do not, if that can happen."""
        doubtful = [c for c in dict.fromkeys(conditions) if extremes(c, self.where.block)[0] < 0]
        if not doubtful:
            return self, None
        self.add(test := tir.TestOp(doubtful))
        self.add(tir.IfOp(test.result, taken := Block(), other := Block()))
        return self._inside(taken), self._inside(other)

    def unless_empty(self, extents: Iterable[Index]) -> "Statements":
        return self.branch(extent - 1 for extent in extents)[0]

    def finish(self) -> None:
        top, block = self.nest.top, self.where.block
        self.rewriter.erase(top)
        for op in list(reversed(block.ops)):
            if _computes_only(op) and is_trivially_dead(op):
                self.rewriter.erase(op)
