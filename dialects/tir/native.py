"""The last level: LLVM IR, kept in the module so that it too can be dumped, edited and run."""

from typing import Self

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent


@irdl_op_definition
class LlvmOp(IRDLOperation):
    """`tir.llvm interface "JSON" { "LINE" ... }`: the code, and what an archive says about it."""

    name = "tir.llvm"
    interface = prop_def(StringAttr)
    text = prop_def(StringAttr)
    traits = traits_def(HasParent(ModuleOp))

    def __init__(self, interface: str, text: str) -> None:
        super().__init__(properties={"interface": StringAttr(interface), "text": StringAttr(text)})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parser.parse_keyword("interface")
        interface, lines = parser.parse_str_literal(), []
        with parser.in_braces():
            while (line := parser.parse_optional_str_literal()) is not None:
                lines.append(line)
        return cls(interface, "\n".join(lines))

    def print(self, printer: Printer) -> None:
        printer.print_string(" interface ")
        printer.print_string_literal(self.interface.data)
        printer.print_string(" {")
        with printer.indented():
            for line in self.text.data.split("\n"):
                printer.print_string("\n")
                printer.print_string_literal(line)
        printer.print_string("\n}")
