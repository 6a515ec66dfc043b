"""Ops that reach outside the function: foreign calls, and checks that fail the run."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import StringAttr, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.operand_syntax import parse_arguments, parse_value
from stepwell.dialects.tir.memory import BufferType
from stepwell.dialects.tir.scalar import verify_value_type
from stepwell.dialects.types import element_of, lanes_of


@irdl_op_definition
class CallExternOp(IRDLOperation):
    """Call a C function: `%y = tir.call_extern "cosf"(%x) : f32`.

    A buffer is passed as a pointer. On vectors, the function is called once for each lane.
    """

    name = "tir.call_extern"
    arguments = var_operand_def()
    outputs = var_result_def()
    symbol = prop_def(StringAttr)

    def __init__(
        self, symbol: str, arguments: Sequence[SSAValue], types: Sequence[Attribute]
    ) -> None:
        super().__init__(
            operands=[arguments], result_types=[types], properties={"symbol": StringAttr(symbol)}
        )

    def verify_(self) -> None:
        types = [*self.operand_types, *self.result_types]
        for type_ in (
            *(t for t in self.operand_types if not isinstance(t, BufferType)),
            *self.result_types,
        ):
            verify_value_type(type_)
        lanes = set(map(lanes_of, types))
        if len(self.results) > 1 or len(lanes) > 1 or (any(lanes) and not self.results):
            raise VerifyException(
                "gives at most one result, and on vectors takes and gives only vectors"
            )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        symbol, arguments = parser.parse_str_literal(), parse_arguments(parser)
        return cls(
            symbol,
            arguments,
            [parser.parse_type()] if parser.parse_optional_punctuation(":") else [],
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.symbol}")
        printer.print_operands(self.arguments)
        printer.print_string("".join(f" : {type_}" for type_ in self.result_types))


@irdl_op_definition
class CheckOp(IRDLOperation):
    """Fail the run unless the condition holds in every lane: `tir.check %ok "MESSAGE"`.

    Execution carries on, and the first failure is reported at the end. So what would be unsafe
    after a failure needs a `tir.if` of its own.
    """

    name = "tir.check"
    condition = operand_def()
    message = prop_def(StringAttr)

    def __init__(self, condition: SSAValue, message: str) -> None:
        super().__init__(operands=[condition], properties={"message": StringAttr(message)})

    def verify_(self) -> None:
        if element_of(self.condition.type) != i1:
            raise VerifyException(f"the condition must be i1, not {self.condition.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parse_value(parser), parser.parse_str_literal())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.condition)
        printer.print_string(f" {self.message}")
