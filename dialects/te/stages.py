"""The stages that are not one expression for each element: recurrences, and explicit loops."""

from collections.abc import Sequence
from typing import Self

from xdsl.ir import Attribute, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    region_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsolatedFromAbove, NoTerminator
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects import tir
from stepwell.dialects.operand_syntax import parse_arguments
from stepwell.dialects.relay import TensorType, tensor_type
from stepwell.dialects.te.compute import ComputeOp, StageOp
from stepwell.dialects.types import Shape
from stepwell.support.index import Facts, Index


@irdl_op_definition
class StateOp(IRDLOperation):
    """Stands for the earlier steps of a `te.scan`, in the stages that compute the next."""

    name = "te.state"
    result = result_def(TensorType)
    assembly_format = "attr-dict `:` type($result)"

    def __init__(self, type_: Attribute) -> None:
        super().__init__(result_types=[type_])

    def verify_(self) -> None:
        if sum(isinstance(use.operation, ScanOp) for use in self.result.uses) != 1:
            raise VerifyException("must be the state of exactly one te.scan")


@irdl_op_definition
class ScanOp(StageOp):
    """A recurrence along axis 0: `%y = te.scan init (%first) update (%next) state (%earlier)`.

    The first steps are those of `init`. Each later step is that step of `update`, which may read
    `state` at earlier steps only. Several tensors can advance together.
    """

    name = "te.scan"
    parts = var_operand_def(TensorType)
    tensors = var_result_def(TensorType)

    def __init__(
        self, inits: Sequence[SSAValue], updates: Sequence[SSAValue], states: Sequence[SSAValue]
    ) -> None:
        super().__init__(
            operands=[[*inits, *updates, *states]], result_types=[[s.type for s in states]]
        )

    def _third(self, which: int) -> Sequence[SSAValue]:
        return self.operands[which * len(self.results) : (which + 1) * len(self.results)]

    @property
    def inits(self) -> Sequence[SSAValue]:
        return self._third(0)

    @property
    def updates(self) -> Sequence[SSAValue]:
        return self._third(1)

    @property
    def states(self) -> Sequence[SSAValue]:
        return self._third(2)

    @property
    def first_step(self) -> Index:
        return tensor_type(self.inits[0]).shape[0]

    @property
    def reduce_extents(self) -> Shape:
        return (tensor_type(self.results[0]).shape[0] - self.first_step,)

    def verify_(self) -> None:
        if not self.results or len(set(self.operands)) != 3 * len(self.results):
            raise VerifyException("needs an init, an update and a state of its own for each result")
        for part in self.operands:
            if sum(isinstance(use.operation, ScanOp) for use in part.uses) > 1:
                raise VerifyException(f"%{part.name_hint} is part of another scan too; copy it")
        for result, init, update, state in zip(
            self.tensors, self.inits, self.updates, self.states, strict=True
        ):
            if not isinstance(state.owner, StateOp) or not all(
                isinstance(v.owner, ComputeOp) for v in (init, update)
            ):
                raise VerifyException(
                    "init and update must come from te.compute, and state from te.state"
                )
            whole = result.type
            if (
                not whole.rank
                or not tensor_type(self.inits[0]).rank
                or {update.type, state.type} != {whole}
            ):
                raise VerifyException(
                    f"update and state must have one type, not {update.type} and {state.type}"
                )
            if init.type != whole.with_shape([self.first_step, *whole.shape[1:]]):
                raise VerifyException(
                    f"init {init.type} must be the first {self.first_step} steps of {whole}"
                )
            if whole.shape[0] != self.tensors[0].type.shape[0] or Facts().proves(
                -1 - self.reduce_extents[0]
            ):
                raise VerifyException(
                    "every result needs the same number of steps, and no fewer than init"
                )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        groups = []
        for keyword in ("init", "update", "state"):
            parser.parse_keyword(keyword)
            groups.append(parse_arguments(parser))
        return cls(*groups)

    def print(self, printer: Printer) -> None:
        for which, keyword in enumerate(("init", "update", "state")):
            printer.print_string(f" {keyword} ")
            printer.print_operands(self._third(which))


@irdl_op_definition
class ExternOp(StageOp):
    """Tensors that TIR computes: `%y = te.extern (%x) -> TYPE { ^bb0(%in: ..., %out: ...): ... }`.

    The body takes a buffer for each operand, and then one for each result.
    """

    name = "te.extern"
    inputs = var_operand_def(TensorType)
    tensors = var_result_def(TensorType)
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator())

    def __init__(
        self, inputs: Sequence[SSAValue], types: Sequence[Attribute], body: Region
    ) -> None:
        super().__init__(operands=[inputs], result_types=[types], regions=[body])

    def verify_(self) -> None:
        tensors = map(tensor_type, (*self.operands, *self.results))
        buffers = tuple(tir.BufferType(type_.shape, type_.dtype) for type_ in tensors)
        if not self.results or self.body.block.arg_types != buffers:
            raise VerifyException(
                f"needs a result, and a body that takes ({', '.join(map(str, buffers))})"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        inputs = parse_arguments(parser)
        parser.parse_punctuation("->")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        return cls(inputs, types, parser.parse_region())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operands(self.inputs)
        printer.print_string(f" -> {', '.join(map(str, self.result_types))} ")
        printer.print_region(self.body)
