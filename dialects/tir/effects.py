"""Ops that reach outside the function: foreign calls, and checks that fail the run."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, UnitAttr, i1
from xdsl.dialects.func import CallOp, FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import SymbolTable
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.operand_syntax import parse_arguments, parse_value
from stepwell.dialects.tir.control import LaunchOp
from stepwell.dialects.tir.memory import BufferType, HeapAllocOp, byte_buffer
from stepwell.dialects.tir.scalar import verify_value_type
from stepwell.dialects.types import element_of, lanes_of


@irdl_op_definition
class CallExternOp(IRDLOperation):
    """Call a C function: `%y = tir.call_extern "cosf"(%x) : f32`.

    A buffer is a pointer, both ways. On vectors, the function is called once for each lane.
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
        for type_ in types:
            if not isinstance(type_, BufferType):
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
class CallbackOp(IRDLOperation):
    """A pointer through which C can call a function of one buffer: `%f = tir.callback @record`.

    To C it is an `int (*)(void *)` that returns 0. The function cannot start threads or fail.
    """

    name = "tir.callback"
    callee = prop_def(SymbolRefAttr)
    result = result_def(BufferType)

    def __init__(self, callee: str) -> None:
        super().__init__(
            properties={"callee": SymbolRefAttr(callee)}, result_types=[byte_buffer(0)]
        )

    def verify_(self) -> None:
        function = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(function, FuncOp) or function.is_declaration:
            raise VerifyException(f"there is no function {self.callee}")
        if [type(argument.type) for argument in function.args] != [BufferType]:
            raise VerifyException(f"{self.callee} must take one buffer")
        for op in function.walk():
            if isinstance(op, CheckOp | HeapAllocOp | LaunchOp | CallOp):
                raise VerifyException(
                    f"{self.callee} runs outside the pool, so it cannot {op.name}"
                )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_symbol_name().data)

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.callee}")


@irdl_op_definition
class CheckOp(IRDLOperation):
    """Fail the run unless the condition holds in every lane: `tir.check %ok "MESSAGE"`.

    Execution carries on, and the first failure is reported at the end. So what would be unsafe
    after a failure needs a `tir.if` of its own, or a check that ends in `stop`. That one returns
    from the function if the run has failed, there or earlier.
    """

    name = "tir.check"
    condition = operand_def()
    message = prop_def(StringAttr)
    stop = opt_prop_def(UnitAttr)

    def __init__(self, condition: SSAValue, message: str, *, stop: bool = False) -> None:
        properties = {"message": StringAttr(message), "stop": UnitAttr() if stop else None}
        super().__init__(operands=[condition], properties=properties)

    def verify_(self) -> None:
        if element_of(self.condition.type) != i1:
            raise VerifyException(f"the condition must be i1, not {self.condition.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, message = parse_value(parser), parser.parse_str_literal()
        return cls(condition, message, stop=bool(parser.parse_optional_keyword("stop")))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.condition)
        printer.print_string(f" {self.message}" + " stop" * (self.stop is not None))
