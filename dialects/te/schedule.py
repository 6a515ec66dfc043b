"""Schedules as IR: primitives over handles to the loops of stages.

A stage is named by its tensor. A verifier here refuses what is wrong with one primitive alone;
what depends on the others is refused when `te-to-tir` replays them.
"""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntAttr, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, ParametrizedAttribute, Region, SSAValue, TypeAttribute
from xdsl.irdl import (
    IRDLOperation,
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, NoTerminator
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.operand_syntax import (
    parse_value,
    parse_values,
)
from stepwell.dialects.relay import TensorType
from stepwell.dialects.settings import Setting, parse_settings, print_settings, to_properties
from stepwell.dialects.te.compute import ComputeOp, StageOp
from stepwell.dialects.tir import LoopKind

LONGEST_FIXED_LOOP = 1024
"""LLVM takes minutes to unroll or vectorise loops much longer than this."""
MOST_UNROLLED_COPIES = 4096
"""The same for the copies of one body that a nest of such loops makes."""


@irdl_attr_definition
class LoopType(ParametrizedAttribute, TypeAttribute):
    """A handle to one loop of one stage."""

    name = "te.loop"


@irdl_op_definition
class ScheduleOp(IRDLOperation):
    """The primitives for a function's stages, applied in order."""

    name = "te.schedule"
    body = region_def("single_block")
    traits = traits_def(NoTerminator(), HasParent(FuncOp))

    def __init__(self) -> None:
        super().__init__(regions=[Region(Block())])

    def verify_(self) -> None:
        for op in self.body.ops:
            if not isinstance(op, SchedulePrimitive):
                raise VerifyException(f"cannot hold {op.name}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls.create(regions=[parser.parse_region([])])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_region(self.body, print_empty_block=False)


def stage_of_tensor(tensor: SSAValue) -> StageOp:
    if not isinstance(tensor.owner, StageOp):
        raise VerifyException("only the result of a stage can be scheduled")
    return tensor.owner


def _root_of(loop: SSAValue) -> tuple[StageOp, int]:
    """The stage and the axis that a loop, or its outer part, comes from."""
    while isinstance(loop.owner, SplitOp | FuseOp):
        loop = loop.owner.operands[0]
    if not isinstance(loop.owner, AxesOp):
        raise VerifyException("a loop must come from te.axes, te.split or te.fuse")
    return loop.owner.stage, loop.owner.results.index(loop)


def stage_of(loop: SSAValue) -> StageOp:
    return _root_of(loop)[0]


def is_reduced(loop: SSAValue) -> bool:
    stage, axis = _root_of(loop)
    return axis >= len(stage.shape)


def describe_loop(loop: SSAValue) -> str:
    return f"loop %{loop.name_hint or 'i'} of {stage_of(loop).label}"


class SchedulePrimitive(IRDLOperation, ABC):
    """`%results = te.NAME %operands setting VALUE`, where every result is a loop."""

    traits = traits_def(HasParent(ScheduleOp))

    def __init__(self, *operands: SSAValue, **settings: Setting) -> None:
        types = [LoopType()] * self._result_count(operands)
        Operation.__init__(
            self, operands=operands, result_types=types, properties=to_properties(settings)
        )

    @classmethod
    def _result_count(cls, operands: Sequence[SSAValue]) -> int:
        return len(cls.get_irdl_definition().results)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(*parse_values(parser), **parse_settings(parser, cls))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        print_settings(printer, self)


@irdl_op_definition
class AxesOp(SchedulePrimitive):
    """A stage's first loops, spatial then reduced: `%i, %j, %k = te.axes %c`."""

    name = "te.axes"
    tensor = operand_def(TensorType)
    loops = var_result_def(LoopType)

    @classmethod
    def _result_count(cls, operands: Sequence[SSAValue]) -> int:
        return len(stage.extents) if isinstance(stage := operands[0].owner, StageOp) else 0

    @property
    def stage(self) -> StageOp:
        return stage_of_tensor(self.tensor)

    def verify_(self) -> None:
        if len(self.results) != len(self.stage.extents):
            raise VerifyException(f"the stage has {len(self.stage.extents)} axes")


@irdl_op_definition
class SplitOp(SchedulePrimitive):
    """`%outer, %inner = te.split %i by 4` sizes the inner loop, and `into 4` the outer.

    The factor need not divide the loop: the excess iterations are skipped.
    """

    name = "te.split"
    loop = operand_def(LoopType)
    factor = prop_def(IntAttr)
    sizes_outer = opt_prop_def(UnitAttr)
    outer = result_def(LoopType)
    inner = result_def(LoopType)

    def __init__(self, loop: SSAValue, factor: int, sizes_outer: bool = False) -> None:
        super().__init__(loop)
        self.factor = IntAttr(factor)
        self.sizes_outer = UnitAttr() if sizes_outer else None

    def verify_(self) -> None:
        if self.factor.data < 1:
            raise VerifyException(f"the factor must be at least 1, not {self.factor.data}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        loop, keyword = parse_value(parser), parser.parse_keyword_in(("by", "into"))
        return cls(loop, parser.parse_integer(), keyword == "into")

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.loop)
        printer.print_string(f" {'into' if self.sizes_outer else 'by'} {self.factor.data}")


@irdl_op_definition
class FuseOp(SchedulePrimitive):
    """Merge adjacent loops, outermost first: `%ij = te.fuse %i, %j`."""

    name = "te.fuse"
    loops = var_operand_def(LoopType)
    fused = result_def(LoopType)

    def verify_(self) -> None:
        _verify_distinct_loops_of_one_stage(self.loops)
        if len(set(map(is_reduced, self.loops))) > 1:
            names = " with ".join(map(describe_loop, self.loops))
            raise VerifyException(f"cannot fuse a reduced loop with a spatial one: {names}")


@irdl_op_definition
class ReorderOp(SchedulePrimitive):
    """Put these loops in this order, in the places that they hold now: `te.reorder %j, %i`."""

    name = "te.reorder"
    loops = var_operand_def(LoopType)

    def verify_(self) -> None:
        _verify_distinct_loops_of_one_stage(self.loops)


def _verify_distinct_loops_of_one_stage(loops: Sequence[SSAValue]) -> None:
    if len(set(loops)) != len(loops) or len(set(map(stage_of, loops))) != 1:
        names = ", ".join(map(describe_loop, loops))
        raise VerifyException(f"needs distinct loops, all of one stage, but has {names}")
    if len(loops) > 1 and not isinstance(stage_of(loops[0]), ComputeOp):
        raise VerifyException(f"the steps of scan {stage_of(loops[0]).label} must stay in order")


class MarkLoopOp(SchedulePrimitive, ABC):
    KIND: ClassVar[LoopKind]
    loop = operand_def(LoopType)

    def verify_(self) -> None:
        if self.KIND is not LoopKind.UNROLL and is_reduced(self.loop):
            if not isinstance(stage_of(self.loop), ComputeOp):
                raise VerifyException(
                    f"{describe_loop(self.loop)} is a scan's steps, which depend on each other; "
                    "choose a loop of its update"
                )
            raise VerifyException(
                "the iterations of a reduced loop depend on each other; choose a spatial loop, "
                f"or make {describe_loop(self.loop)} one with rfactor"
            )


@irdl_op_definition
class ParallelOp(MarkLoopOp):
    """Share a loop's iterations among threads."""

    name = "te.parallel"
    KIND: ClassVar[LoopKind] = LoopKind.PARALLEL


@irdl_op_definition
class VectorizeOp(MarkLoopOp):
    """Run the iterations of a loop of constant length as the lanes of vectors."""

    name = "te.vectorize"
    KIND: ClassVar[LoopKind] = LoopKind.VECTORIZE


@irdl_op_definition
class UnrollOp(MarkLoopOp):
    """Unroll a loop of constant length completely."""

    name = "te.unroll"
    KIND: ClassVar[LoopKind] = LoopKind.UNROLL


class PlacementOp(SchedulePrimitive, ABC):
    """Says where a stage is computed. Without one it is computed whole, before its consumers."""

    @property
    def stage(self) -> StageOp:
        return stage_of_tensor(self.operands[0])

    def verify_(self) -> None:
        uses = [use.operation for result in self.stage.results for use in result.uses]
        if any(user.name == "func.return" for user in uses):
            raise VerifyException(
                f"a result of the function must be computed whole, and {self.stage.label} is one; "
                "place its cache_write instead"
            )
        if not isinstance(self.stage, ComputeOp) or any(isinstance(user, StageOp) for user in uses):
            raise VerifyException(
                f"{self.stage.label} belongs to a scan or an extern, so it cannot move"
            )
        if sum(isinstance(user, PlacementOp) for user in uses) > 1:
            raise VerifyException("the stage is placed more than once")


@irdl_op_definition
class ComputeAtOp(PlacementOp):
    """In each iteration of a consumer's loop, compute what it needs: `te.compute_at %b, %i`."""

    name = "te.compute_at"
    tensor = operand_def(TensorType)
    loop = operand_def(LoopType)

    def verify_(self) -> None:
        super().verify_()
        if stage_of(self.loop) is self.stage:
            raise VerifyException("a stage cannot be computed at one of its own loops")


@irdl_op_definition
class ComputeInlineOp(PlacementOp):
    """Store nothing, and compute each element where it is read."""

    name = "te.compute_inline"
    tensor = operand_def(TensorType)

    def verify_(self) -> None:
        super().verify_()
        if self.stage.reduce_extents:
            raise VerifyException(
                f"a reduction cannot be inlined; use te.compute_at for {self.stage.label}"
            )
