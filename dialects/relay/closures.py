"""Functions as values. `relay-inline` removes them all by specialising their users."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import FunctionType, SymbolRefAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure

from stepwell.dialects.operand_syntax import parse_arguments, parse_value
from stepwell.dialects.relay.base import require
from stepwell.dialects.relay.calls import find_callee, require_signature


@irdl_op_definition
class ClosureOp(IRDLOperation):
    """A function with its first arguments given: `%f = relay.closure @scale(%k) : (T) -> T`."""

    name = "relay.closure"
    captured = var_operand_def()
    result = result_def(FunctionType)
    callee = prop_def(SymbolRefAttr)
    traits = traits_def(Pure())

    def __init__(self, callee: str, captured: Sequence[SSAValue], type_: Attribute) -> None:
        super().__init__(
            operands=[captured], result_types=[type_], properties={"callee": SymbolRefAttr(callee)}
        )

    def verify_(self) -> None:
        own = self.result.type
        inputs = [*self.operand_types, *own.inputs.data]
        require_signature(find_callee(self, self.callee), inputs, own.outputs.data)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee, captured = parser.parse_symbol_name().data, parse_arguments(parser)
        parser.parse_punctuation(":")
        return cls(callee, captured, parser.parse_type())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.callee}")
        printer.print_operands(self.captured)
        printer.print_string(f" : {self.result.type}")


@irdl_op_definition
class ApplyOp(IRDLOperation):
    """Call a function that is a value: `%y = relay.apply %f(%x)`."""

    name = "relay.apply"
    function = operand_def(FunctionType)
    arguments = var_operand_def()
    outputs = var_result_def()
    traits = traits_def(Pure())

    def __init__(self, function: SSAValue, arguments: Sequence[SSAValue]) -> None:
        type_ = function.type
        require(isinstance(type_, FunctionType), f"{type_} is not a function")
        assert isinstance(type_, FunctionType)
        super().__init__(operands=[function, arguments], result_types=[type_.outputs.data])

    def verify_(self) -> None:
        found = FunctionType.from_lists(self.operand_types[1:], self.result_types)
        require(found == self.function.type, f"the function is {self.function.type}, not {found}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parse_value(parser), parse_arguments(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.function)
        printer.print_operands(self.arguments)
