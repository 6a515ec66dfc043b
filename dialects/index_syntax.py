"""Parsing and printing index expressions inside ops, types and attributes."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from xdsl.ir import SSAValue
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind

from stepwell.support.index import Index, format_condition, format_index, maximum, minimum, variable

LANE = "lane"
"""In the indices of a vector op, the symbol for the position within the vector."""

RESERVED_WORDS = (LANE, "min", "max", "floordiv", "mod", "and", "true", "false")
"""No size symbol can have these names."""

_PLACEHOLDER = "\0"


class IndexParser:
    """Reads `%i * 4 + min(N, 2)`. A bare name is a size symbol; `operand` reads a `%` value."""

    def __init__(self, parser: AttrParser, operand: Callable[[], Hashable] | None = None) -> None:
        self._parser = parser
        self._operand = operand

    def index(self) -> Index:
        total = self._term()
        while True:
            if self._parser.parse_optional_punctuation("+"):
                total += self._term()
            elif self._parser.parse_optional_punctuation("-"):
                total -= self._term()
            else:
                return total

    def index_list(self) -> list[Index]:
        return self._parser.parse_comma_separated_list(self._parser.Delimiter.SQUARE, self.index)

    def conditions(self) -> list[Index]:
        """Comparisons joined by `and`."""
        conditions = [self.condition()]
        while self._parser.parse_optional_keyword("and"):
            conditions.append(self.condition())
        return conditions

    def condition(self) -> Index:
        """A comparison, as an expression that is `>= 0` exactly when it holds."""
        left = self.index()
        less = self._parser.parse_optional_punctuation("<")
        if not less and not self._parser.parse_optional_punctuation(">"):
            self._parser.raise_error("expected one of <, <=, >, >=")
        strict = self._parser.parse_optional_punctuation("=") is None
        difference = self.index() - left
        return (difference if less else -difference) - int(strict)

    def _term(self) -> Index:
        total = self._factor()
        while True:
            if self._parser.parse_optional_punctuation("*"):
                total *= self._factor()
            elif operator := self._parser.parse_optional_keyword_in(("floordiv", "mod")):
                position = self._parser.pos
                divisor = self._factor()
                if isinstance(divisor, int) and divisor <= 0:
                    self._parser.raise_error("the divisor must be positive", position, position + 1)
                total = total // divisor if operator == "floordiv" else total % divisor
            else:
                return total

    def _factor(self) -> Index:
        parser = self._parser
        if parser.parse_optional_punctuation("-"):
            return -self._factor()
        if (number := parser.parse_optional_integer(allow_boolean=False)) is not None:
            return number
        if parser.parse_optional_punctuation("("):
            inner = self.index()
            parser.parse_punctuation(")")
            return inner
        if function := parser.parse_optional_keyword_in(("min", "max")):
            with parser.in_parens():
                first = self.index()
                parser.parse_punctuation(",")
                second = self.index()
            return (minimum if function == "min" else maximum)(first, second)
        if (symbol := parser.parse_optional_identifier()) is not None:
            return variable(symbol)
        if not self._operand or parser._current_token.kind is not MLIRTokenKind.PERCENT_IDENT:
            parser.raise_error("expected an index expression")
        return variable(self._operand())


def print_index(printer: Printer, index: Index, *, condition: bool = False) -> None:
    """Print an expression over SSA values, or the comparison that it stands for."""
    # The printer names a value only as it prints it, so format around placeholders.
    values: list[SSAValue] = []

    def name(key: Any) -> str:
        if isinstance(key, str):
            return key
        values.append(key)
        return _PLACEHOLDER

    first, *rest = (format_condition if condition else format_index)(index, name).split(
        _PLACEHOLDER
    )
    printer.print_string(first)
    for value, text in zip(values, rest, strict=True):
        printer.print_ssa_value(value)
        printer.print_string(text)


def print_conditions(printer: Printer, conditions: Sequence[Index]) -> None:
    printer.print_list(conditions, lambda c: print_index(printer, c, condition=True), " and ")


def print_index_list(printer: Printer, indices: Sequence[Index]) -> None:
    with printer.in_square_brackets():
        printer.print_list(indices, lambda index: print_index(printer, index))
