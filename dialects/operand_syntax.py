"""Parsing operands that are written without their types, and so must already be defined."""

from xdsl.ir import SSAValue
from xdsl.parser import Parser
from xdsl.utils.mlir_lexer import MLIRTokenKind

from stepwell.support.errors import suggest


def parse_value(parser: Parser) -> SSAValue:
    operand = parser.parse_unresolved_operand()
    defined = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(defined):
        hint = suggest(operand.span.text, (f"%{name}" for name in parser.ssa_values), list_up_to=0)
        parser.raise_error(
            f"{operand.span.text} is not defined before this use{hint}", operand.span
        )
    return defined[operand.index]


def parse_values(parser: Parser) -> list[SSAValue]:
    """`%a, %b`"""
    return parser.parse_comma_separated_list(parser.Delimiter.NONE, lambda: parse_value(parser))


def parse_optional_values(parser: Parser) -> list[SSAValue]:
    return parse_values(parser) if parser._current_token.kind is MLIRTokenKind.PERCENT_IDENT else []


def parse_arguments(parser: Parser) -> list[SSAValue]:
    """`(%a, %b)`"""
    with parser.in_parens():
        return parse_optional_values(parser)
