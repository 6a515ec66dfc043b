"""What a graph needs of its size symbols, which only a run can check."""

from collections.abc import Iterable
from typing import Self

from xdsl.dialects.builtin import StringAttr
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from stepwell.dialects.index_syntax import IndexParser, print_conditions
from stepwell.dialects.locations import describe
from stepwell.dialects.relay.base import require
from stepwell.dialects.settings import SizesAttr
from stepwell.support.index import Index


@irdl_op_definition
class RequireOp(IRDLOperation):
    """Stop the run unless some sizes compare so: `relay.require N < 513 and M >= 1 "why"`.

    The ops after it may rely on that to stay inside their tensors.
    """

    name = "relay.require"
    conditions = prop_def(SizesAttr)
    """Each must be at least 0."""
    message = prop_def(StringAttr)

    def __init__(self, conditions: Iterable[Index], message: str) -> None:
        super().__init__(
            properties={"conditions": SizesAttr(tuple(conditions)), "message": StringAttr(message)}
        )

    @property
    def failure(self) -> str:
        """What a run reports when a condition does not hold."""
        return f"{describe(self)}: {self.message.data}"

    def verify_(self) -> None:
        require(bool(self.conditions.data), "needs a condition")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(IndexParser(parser).conditions(), parser.parse_str_literal())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_conditions(printer, self.conditions.data)
        printer.print_string(f" {self.message}")
