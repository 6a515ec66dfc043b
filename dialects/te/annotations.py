"""The schedule primitives that add stages, or that annotate a stage or a loop."""

from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IntAttr, StringAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects import tir
from stepwell.dialects.index_syntax import print_conditions
from stepwell.dialects.operand_syntax import parse_value
from stepwell.dialects.relay import TensorType
from stepwell.dialects.te.compute import ComputeOp
from stepwell.dialects.te.schedule import (
    LONGEST_FIXED_LOOP,
    LoopType,
    MarkLoopOp,
    SchedulePrimitive,
    describe_loop,
    is_reduced,
    stage_of,
    stage_of_tensor,
)
from stepwell.dialects.tir.indexed import index_parser
from stepwell.support.errors import suggest
from stepwell.support.index import Index


def _require_compute(tensor: SSAValue) -> ComputeOp:
    if not isinstance(stage := stage_of_tensor(tensor), ComputeOp):
        raise VerifyException(f"{stage.label} must come from te.compute")
    return stage


@irdl_op_definition
class CacheReadOp(SchedulePrimitive):
    """Add a copy of a tensor, for these stages to read instead: `te.cache_read %a, %c`."""

    name = "te.cache_read"
    tensor = operand_def(TensorType)
    readers = var_operand_def(TensorType)

    def verify_(self) -> None:
        if not self.readers:
            raise VerifyException("needs at least one reader")
        for reader in map(_require_compute, self.readers):
            if all(read.tensor is not self.tensor for read in reader.reads):
                raise VerifyException(f"{reader.label} does not read %{self.tensor.name_hint}")


@irdl_op_definition
class CacheWriteOp(SchedulePrimitive):
    """Compute a stage into a new tensor, and make the stage a copy of that."""

    name = "te.cache_write"
    tensor = operand_def(TensorType)

    def verify_(self) -> None:
        _require_compute(self.tensor)


@irdl_op_definition
class RfactorOp(SchedulePrimitive):
    """Reduce in two stages; the first keeps this loop as an axis: `te.rfactor %k axis 0`."""

    name = "te.rfactor"
    loop = operand_def(LoopType)
    axis = prop_def(IntAttr)

    def verify_(self) -> None:
        stage = _require_compute(stage_of(self.loop).results[0])
        if not is_reduced(self.loop):
            raise VerifyException(f"{describe_loop(self.loop)} is spatial; choose a reduced loop")
        if not 0 <= self.axis.data <= len(stage.shape):
            raise VerifyException(
                f"the new axis must be from 0 to {len(stage.shape)}, not {self.axis.data}"
            )


@irdl_op_definition
class BindOp(MarkLoopOp):
    """Spread a loop over an axis of a GPU's threads: `te.bind %i thread "blockIdx.x"`.

    A reduced loop can be bound to `threadIdx`, and the threads then combine their parts.
    """

    name = "te.bind"
    KIND: ClassVar[tir.LoopKind] = tir.LoopKind.SERIAL
    THREADS: ClassVar[tuple[str, ...]] = (*sorted(tir.GPU_AXES), *tir.VIRTUAL_AXES)
    thread = prop_def(StringAttr)

    def verify_(self) -> None:
        if self.thread.data not in self.THREADS:
            raise VerifyException(
                f"there is no thread axis {self.thread}" + suggest(self.thread.data, self.THREADS)
            )
        if not isinstance(stage_of(self.loop), ComputeOp):
            super().verify_()
        if is_reduced(self.loop) and self.thread.data not in tir.THREAD_AXES:
            raise VerifyException(
                f"{describe_loop(self.loop)} is reduced, and only the threads of one block can "
                "combine their parts; bind it to threadIdx, or use rfactor"
            )


@irdl_op_definition
class SetScopeOp(SchedulePrimitive):
    """Say what kind of memory holds a stage: `te.set_scope %t scope "local"`."""

    name = "te.set_scope"
    tensor = operand_def(TensorType)
    scope = prop_def(StringAttr)

    def verify_(self) -> None:
        stage_of_tensor(self.tensor)
        if self.scope.data not in tir.SCOPES:
            raise VerifyException(
                f"there is no scope {self.scope}" + suggest(self.scope.data, tir.SCOPES)
            )


@irdl_op_definition
class DoubleBufferOp(SchedulePrimitive):
    """Let VTA or a GPU fetch one tile of a stage while it uses the last: `te.double_buffer %t`."""

    name = "te.double_buffer"
    tensor = operand_def(TensorType)

    def verify_(self) -> None:
        stage_of_tensor(self.tensor)


@irdl_op_definition
class StorageAlignOp(SchedulePrimitive):
    """Pad a stage's memory, so that the stride of an axis is `offset` more than a multiple.

    `te.storage_align %t axis 0 factor 32 offset 4` keeps the rows of a tile in different banks.
    """

    name = "te.storage_align"
    tensor = operand_def(TensorType)
    axis = prop_def(IntAttr)
    factor = prop_def(IntAttr)
    offset = prop_def(IntAttr)

    def verify_(self) -> None:
        if not 0 <= self.axis.data < len(_require_compute(self.tensor).shape) - 1:
            raise VerifyException(f"axis {self.axis.data} must be one of the stage's, but the last")
        if not 0 <= self.offset.data < self.factor.data:
            raise VerifyException("the offset must be from 0 to less than the factor")


@irdl_op_definition
class PragmaOp(SchedulePrimitive):
    """Insist that a stage be VTA's "dma_copy", or work of its "alu": `te.pragma %i kind "alu"`.

    The scopes decide which it is, and the instruction takes in as many loops as it can.
    """

    name = "te.pragma"
    KINDS: ClassVar[tuple[str, ...]] = ("dma_copy", "alu")
    loop = operand_def(LoopType)
    kind = prop_def(StringAttr)

    def verify_(self) -> None:
        if self.kind.data not in self.KINDS:
            raise VerifyException(
                f"there is no pragma {self.kind}" + suggest(self.kind.data, self.KINDS)
            )


@irdl_op_definition
class AutoUnrollOp(SchedulePrimitive):
    """From this loop in, unroll each nest of so few steps: `te.auto_unroll %i steps 16`."""

    name = "te.auto_unroll"
    loop = operand_def(LoopType)
    steps = prop_def(IntAttr)

    def verify_(self) -> None:
        if not 0 <= self.steps.data <= LONGEST_FIXED_LOOP:
            raise VerifyException(
                f"steps must be from 0 to {LONGEST_FIXED_LOOP}, not {self.steps.data}"
            )


@irdl_op_definition
class PrefetchOp(SchedulePrimitive):
    """In each iteration, prefetch what a later one reads: `te.prefetch %a, %i offset 1`.

    If the stage is computed in a loop whose iterations all read the same, they share out the lines.
    """

    name = "te.prefetch"
    tensor = operand_def(TensorType)
    loop = operand_def(LoopType)
    offset = prop_def(IntAttr)

    def verify_(self) -> None:
        if all(read.tensor is not self.tensor for read in stage_of(self.loop).reads):
            raise VerifyException(
                f"{stage_of(self.loop).label} does not read %{self.tensor.name_hint}"
            )


@irdl_op_definition
class StorePredicateOp(tir.IndexedOp, SchedulePrimitive):
    """Compute only where comparisons of loops hold: `te.store_predicate %t where %i < 4`."""

    name = "te.store_predicate"
    tensor = operand_def(TensorType)

    def __init__(self, tensor: SSAValue, conditions: Sequence[Index]) -> None:
        self._build([tensor], conditions)

    def verify_(self) -> None:
        stage = _require_compute(self.tensor)
        for loop in self.variables:
            if loop.type != LoopType() or stage_of(loop) is not stage or is_reduced(loop):
                raise VerifyException(f"can compare only spatial loops of {stage.label}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        tensor = parse_value(parser)
        parser.parse_keyword("where")
        return cls(tensor, index_parser(parser).conditions())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.tensor)
        printer.print_string(" where ")
        print_conditions(printer, self.indices)
