"""Reading and writing IR text, with errors that point at the user's file."""

import functools
from io import StringIO

from xdsl.context import Context
from xdsl.dialects import arith, builtin, func, math
from xdsl.dialects.builtin import FileLineColLoc, IntAttr, ModuleOp, StringAttr, UnknownLoc
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import DiagnosticException, ParseError
from xdsl.utils.lexer import Token
from xdsl.utils.mlir_lexer import MLIRLexer, MLIRToken, MLIRTokenKind, StringLiteral

from stepwell.dialects import relay, te, tir, vta
from stepwell.dialects.module import FORMAT, FORMAT_VERSION, new_module
from stepwell.support.errors import IRError, suggest
from stepwell.support.limits import MAX_REGION_NESTING

DIALECTS = (
    builtin.Builtin,
    func.Func,
    arith.Arith,
    math.Math,
    relay.Relay,
    te.Te,
    tir.Tir,
    vta.Vta,
)


@functools.cache
def default_context() -> Context:
    context = Context()
    for dialect in DIALECTS:
        context.load_dialect(dialect)
    return context


class _Utf8Lexer(MLIRLexer):
    """xDSL prints text that is not ASCII as escaped bytes, and would read it back as bytes."""

    def _lex_string_literal(self, start_pos: int) -> MLIRToken:
        token = super()._lex_string_literal(start_pos)
        if token.kind is MLIRTokenKind.BYTES_LIT and isinstance(token.span, StringLiteral):
            content = token.span.bytes_contents
            if content.decode(errors="ignore").encode() == content:
                return Token(MLIRTokenKind.STRING_LIT, token.span)
        return token


class _LocatingParser(Parser):
    """Gives each op its position in the text, unless the text gives it a location."""

    def __init__(self, context: Context, text: str, name: str, first_line: int) -> None:
        super().__init__(context, text, name)
        self._parser_state.lexer = _Utf8Lexer(self.lexer.input)
        self._resume_from(0)
        self._text, self._name = text, StringAttr(name)
        self._counted_to, self._line = 0, first_line

    def parse_operation(self) -> Operation:
        start = self.pos
        self._line += self._text.count("\n", self._counted_to, start)
        self._counted_to = start
        line, column = self._line, start - self._text.rfind("\n", 0, start)
        try:
            op = super().parse_operation()
        except (DiagnosticException, ValueError, OverflowError) as error:
            self.raise_error(str(error), start, start + 1)
        if isinstance(op.location, UnknownLoc):
            op.location = FileLineColLoc(self._name, IntAttr(line), IntAttr(column))
        return op

    def _get_op_by_name(self, name: str) -> type[Operation]:
        try:
            return super()._get_op_by_name(name)
        except ParseError:
            known = [op.name for dialect in DIALECTS for op in dialect.operations]
            self.raise_error(f"there is no op '{name}'" + suggest(name, known))


def parse_module(
    text: str, name: str = "<text>", context: Context | None = None, first_line: int = 1
) -> ModuleOp:
    """Parse, without verifying."""
    if not text.strip():
        raise IRError(f"{name} is empty")
    text = text.replace("\r\n", "\n")
    try:
        module = _LocatingParser(
            context or default_context(), text, name, first_line
        ).parse_module()
    except ParseError as error:
        raise IRError(_point_at(error, text, name, first_line)) from None
    except RecursionError:
        raise IRError(
            f"{name}: the text is nested too deeply to parse; regions may nest "
            f"{MAX_REGION_NESTING} deep"
        ) from None
    except DiagnosticException as error:
        raise IRError(f"{name}: {error}") from None
    version = module.attributes.get(FORMAT)
    if version is not None and version != new_module([]).attributes[FORMAT]:
        raise IRError(
            f"{name} is in IR format {str(version).split()[0]}, and this Stepwell reads format "
            f"{FORMAT_VERSION}; upgrade Stepwell"
        )
    return module


def parse_attribute(text: str) -> Attribute:
    """One that Stepwell printed itself, so errors are xDSL's."""
    return _LocatingParser(default_context(), text, "<attribute>", 1).parse_attribute()


def _point_at(error: ParseError, text: str, name: str, first_line: int) -> str:
    position = min(error.span.start, len(text))
    line_start = text.rfind("\n", 0, position) + 1
    line, column = text[line_start:].partition("\n")[0], position - line_start
    skipped = max(0, column - 80)
    return (
        f"{name}:{first_line + text.count(chr(10), 0, position)}:{column + 1}: {error.msg}\n"
        f"  {line[skipped : skipped + 120]}\n  {' ' * (column - skipped)}^"
    )


def print_module(module: ModuleOp, *, locations: bool = False, generic: bool = False) -> str:
    stream = StringIO()
    Printer(stream, print_generic_format=generic, print_debuginfo=locations).print_op(module)
    return stream.getvalue() + "\n"
