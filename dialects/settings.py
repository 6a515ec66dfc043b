"""Properties written as `name value` after an op's operands: `axis 1`, `pads [0, 1]`, `log`."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from xdsl.dialects.builtin import FloatAttr, IntAttr, StringAttr, UnitAttr, f64
from xdsl.ir import Attribute, Data, Operation
from xdsl.irdl import IRDLOperation, irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer

from stepwell.dialects.index_syntax import IndexParser
from stepwell.dialects.types import format_shape
from stepwell.support.index import Expr, Index, substitute


@irdl_attr_definition
class IntsAttr(Data[tuple[int, ...]]):
    name = "relay.ints"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...]:
        return tuple(
            parser.parse_comma_separated_list(parser.Delimiter.ANGLE, parser.parse_integer)
        )

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string("<" + ", ".join(map(str, self.data)) + ">")


@irdl_attr_definition
class SizesAttr(Data[tuple[Index, ...]]):
    """Like `IntsAttr`, for a setting that may depend on size symbols."""

    name = "relay.sizes"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Index, ...]:
        index = IndexParser(parser).index
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, index))

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string("<" + ", ".join(map(str, self.data)) + ">")

    def substitute(self, symbols: Mapping[str, Index]) -> "SizesAttr":
        return SizesAttr(tuple(substitute(size, symbols) for size in self.data))


def substituted_properties(op: Operation, symbols: Mapping[str, Index]) -> dict[str, Attribute]:
    return {
        name: setting.substitute(symbols) if isinstance(setting, SizesAttr) else setting
        for name, setting in op.properties.items()
    }


Sizes: TypeAlias = IntsAttr | SizesAttr
"""A list that is written as `IntsAttr` unless it has symbols."""

Setting: TypeAlias = bool | int | float | str | Sequence[Index] | Attribute


def _to_attribute(setting: Setting) -> Attribute:
    if isinstance(setting, Attribute):
        return setting
    if isinstance(setting, bool):
        return UnitAttr()
    if isinstance(setting, int):
        return IntAttr(setting)
    if isinstance(setting, float):
        return FloatAttr(setting, f64)
    if isinstance(setting, str):
        return StringAttr(setting)
    sizes = tuple(size if isinstance(size, Expr) else int(size) for size in setting)
    numbers = tuple(size for size in sizes if isinstance(size, int))
    return IntsAttr(numbers) if numbers == sizes else SizesAttr(sizes)


def _parse_setting(parser: Parser, kind: type[Attribute]) -> Attribute:
    if kind is UnitAttr:
        return UnitAttr()
    if kind is IntAttr:
        return IntAttr(parser.parse_integer(allow_boolean=False))
    if kind is FloatAttr:
        return FloatAttr(float(parser.parse_number()), f64)
    if kind is StringAttr:
        return StringAttr(parser.parse_str_literal())
    if kind is SizesAttr:
        return SizesAttr(tuple(IndexParser(parser).index_list()))
    numbers = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
    return IntsAttr(tuple(numbers))


def _print_setting(printer: Printer, setting: Attribute) -> None:
    if isinstance(setting, UnitAttr):
        return
    printer.print_string(" ")
    if isinstance(setting, FloatAttr):
        mantissa, e, exponent = repr(setting.value.data).partition("e")
        printer.print_string(mantissa + ".0" * ("." not in mantissa) + e + exponent)
    elif isinstance(setting, IntsAttr | SizesAttr):
        printer.print_string(format_shape(setting.data))
    elif isinstance(setting, IntAttr):
        printer.print_string(str(setting.data))
    else:
        printer.print_attribute(setting)


def to_properties(settings: Mapping[str, Setting]) -> dict[str, Attribute]:
    """A flag that is False is left out."""
    return {name: _to_attribute(value) for name, value in settings.items() if value is not False}


def settings_of(op: IRDLOperation) -> dict[str, Any]:
    """An op's properties as Python values."""
    settings: dict[str, Any] = dict.fromkeys(op.get_irdl_definition().properties, False)
    for name, setting in op.properties.items():
        if isinstance(setting, FloatAttr):
            settings[name] = setting.value.data
        else:
            settings[name] = setting.data if isinstance(setting, Data) else setting == UnitAttr()
    return settings


def parse_settings(parser: Parser, op_type: type[IRDLOperation]) -> dict[str, Attribute]:
    definitions, properties = op_type.get_irdl_definition().properties, {}
    while name := parser.parse_optional_keyword_in(definitions):
        if name in properties:
            parser.raise_error(f"'{name}' is given twice")
        kinds = definitions[name].constr.get_bases() or set()
        if kinds == {IntsAttr, SizesAttr}:
            properties[name] = _to_attribute(IndexParser(parser).index_list())
        else:
            properties[name] = _parse_setting(parser, *kinds)
    return properties


def print_settings(printer: Printer, op: IRDLOperation, but: Sequence[str] = ()) -> None:
    for name, setting in op.properties.items():
        if name not in but:
            printer.print_string(f" {name}")
            _print_setting(printer, setting)
