"""Calls between Relay functions."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure, SymbolTable
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.operand_syntax import (
    parse_arguments,
)
from stepwell.dialects.relay.base import TensorType, require
from stepwell.dialects.settings import IntsAttr
from stepwell.support.index import Index, variable


def bind_symbols(formals: Sequence[Attribute], actuals: Sequence[Attribute]) -> dict[str, Index]:
    """Give each symbol the extent that stands where it first appears alone."""
    bindings: dict[str, Index] = {}
    for formal, actual in zip(formals, actuals, strict=False):
        if isinstance(formal, TensorType) and isinstance(actual, TensorType):
            for symbol in formal.symbols:
                for extent, given in zip(formal.shape, actual.shape, strict=False):
                    if extent == variable(symbol):
                        bindings.setdefault(symbol, given)
    return bindings


@irdl_op_definition
class CallOp(IRDLOperation):
    """Call a function, binding its symbols from the arguments: `relay.call @f(%x) : TYPE`.

    After memory planning, `at [OFFSET, ...]` gives each result's place in the caller's arena,
    or -1 for a result that the caller returns.
    """

    name = "relay.call"
    arguments = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    callee = prop_def(SymbolRefAttr)
    offsets = opt_prop_def(IntsAttr)
    traits = traits_def(Pure())

    def __init__(
        self, callee: str, arguments: Sequence[SSAValue], types: Sequence[Attribute]
    ) -> None:
        super().__init__(
            operands=[arguments], result_types=[types], properties={"callee": SymbolRefAttr(callee)}
        )

    @property
    def function(self) -> FuncOp:
        function = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(function, FuncOp) or function.is_declaration:
            raise VerifyException(f"there is no function {self.callee}")
        return function

    def verify_(self) -> None:
        signature = self.function.function_type
        bindings = bind_symbols(signature.inputs.data, self.operand_types)
        for role, formals, actuals in (
            ("takes", signature.inputs.data, self.operand_types),
            ("returns", signature.outputs.data, self.result_types),
        ):
            bound = [t.substitute(bindings) if isinstance(t, TensorType) else t for t in formals]
            if bound != list(actuals):
                expected, found = (", ".join(map(str, types)) for types in (bound, actuals))
                raise VerifyException(f"{self.callee} {role} ({expected}), not ({found})")
        require(
            self.offsets is None or len(self.offsets.data) == len(self.results),
            "needs one offset for each result",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = parser.parse_symbol_name().data
        arguments = parse_arguments(parser)
        offsets = None
        if parser.parse_optional_keyword("at"):
            offsets = parser.parse_comma_separated_list(
                parser.Delimiter.SQUARE, parser.parse_integer
            )
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        op = cls(callee, arguments, types)
        if offsets is not None:
            op.offsets = IntsAttr(tuple(offsets))
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.callee}")
        printer.print_operands(self.arguments)
        if self.offsets is not None:
            printer.print_string(f" at {list(self.offsets.data)}")
        printer.print_string(" : ")
        printer.print_list(self.result_types, printer.print_attribute)
