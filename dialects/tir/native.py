"""The last level: LLVM IR, kept in the module so that it too can be dumped, edited and run."""

from typing import Self

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.irdl import IRDLOperation, irdl_op_definition, prop_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent
from xdsl.utils.exceptions import VerifyException


def _parse_lines(parser: Parser) -> str:
    with parser.in_braces():
        return "\n".join(iter(parser.parse_optional_str_literal, None))


def _print_lines(printer: Printer, text: str) -> None:
    printer.print_string(" {")
    with printer.indented():
        for line in text.split("\n"):
            printer.print_string("\n")
            printer.print_string_literal(line)
    printer.print_string("\n}")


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
        return cls(parser.parse_str_literal(), _parse_lines(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(" interface ")
        printer.print_string_literal(self.interface.data)
        _print_lines(printer, self.text.data)


@irdl_op_definition
class DeviceCodeOp(IRDLOperation):
    """`tir.device_code "LANGUAGE" { "LINE" ... }`: the GPU's kernels, beside a `tir.llvm`.

    A GPU runs the "cuda" or the "llvm", and the emulator the "tir".
    """

    name = "tir.device_code"
    language = prop_def(StringAttr)
    text = prop_def(StringAttr)
    traits = traits_def(HasParent(ModuleOp))

    def __init__(self, language: str, text: str) -> None:
        super().__init__(properties={"language": StringAttr(language), "text": StringAttr(text)})

    def verify_(self) -> None:
        if self.language.data not in ("cuda", "llvm", "tir"):
            raise VerifyException('its language must be "cuda", "llvm" or "tir"')

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_str_literal(), _parse_lines(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_string_literal(self.language.data)
        _print_lines(printer, self.text.data)
