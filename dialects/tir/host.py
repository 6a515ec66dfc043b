"""What a host function needs when sizes and the order of its calls are known only in the run."""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, StringAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import NoTerminator, SymbolTable
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.index_syntax import print_index, print_index_list
from stepwell.dialects.operand_syntax import parse_arguments, parse_value
from stepwell.dialects.tir.control import print_body
from stepwell.dialects.tir.indexed import IndexedOp, index_parser
from stepwell.dialects.tir.memory import BufferType, buffer_type
from stepwell.support.index import Index


@irdl_op_definition
class WhileOp(IRDLOperation):
    """Repeat for as long as a buffer of one i1 holds true: `tir.while %flag { ... }`."""

    name = "tir.while"
    flag = operand_def(BufferType)
    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    def __init__(self, flag: SSAValue, body: Block | Region) -> None:
        super().__init__(
            operands=[flag], regions=[Region(body) if isinstance(body, Block) else body]
        )

    def verify_(self) -> None:
        flag = buffer_type(self.flag)
        if flag.dtype != bool or flag.size != 1 or self.body.block.args:
            raise VerifyException(f"needs a buffer of one i1, not {flag}, and takes no arguments")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        flag, body = parse_value(parser), parser.parse_region([])
        return cls(flag, body if body.blocks else Block())

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.flag)
        print_body(printer, self.body)


@irdl_op_definition
class SizeOp(IndexedOp):
    """Give a size symbol a value, for the rest of the block: `tir.size "K" = %n`."""

    name = "tir.size"
    symbol = prop_def(StringAttr)

    def __init__(self, symbol: str, value: Index) -> None:
        self._build([], [value], (), {"symbol": StringAttr(symbol)})

    def verify_(self) -> None:
        self._verify_indices(1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        symbol = parser.parse_str_literal()
        parser.parse_punctuation("=")
        return cls(symbol, index_parser(parser).index())

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.symbol} = ")
        print_index(printer, self.indices[0])


@irdl_op_definition
class ReserveOp(IndexedOp):
    """The memory of a slot, grown to hold a shape: `%b = tir.reserve %slots[2] for [N, 3] : TYPE`.

    It keeps its content, also between runs, but growing ends the life of earlier buffers from the
    slot. If there is no such memory, the run fails and the function returns.
    """

    name = "tir.reserve"
    slots = operand_def(BufferType)
    result = result_def(BufferType)

    def __init__(self, slots: SSAValue, word: Index, type_: BufferType) -> None:
        self._build([slots], [word, *type_.shape], [type_])

    def verify_(self) -> None:
        self._verify_indices()
        slots = buffer_type(self.slots)
        if slots.dtype != "int64" or slots.rank != 1 or not self.indices:
            raise VerifyException(f"needs a place in a flat buffer of i64, not in {slots}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        slots = parse_value(parser)
        with parser.in_square_brackets():
            word = index_parser(parser).index()
        parser.parse_keyword("for")
        shape = index_parser(parser).index_list()
        parser.parse_punctuation(":")
        return cls.assemble([slots], [word, *shape], [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.slots)
        print_index_list(printer, self.indices[:1])
        printer.print_string(" for ")
        print_index_list(printer, self.indices[1:])
        printer.print_string(f" : {self.result.type}")


@irdl_op_definition
class CopyOp(IndexedOp):
    """Copy between buffers, which may overlap: `tir.copy N * 4 bytes from %a to %b`."""

    name = "tir.copy"
    source = operand_def(BufferType)
    destination = operand_def(BufferType)

    def __init__(self, source: SSAValue, destination: SSAValue) -> None:
        type_ = buffer_type(source)
        self._build([source, destination], [type_.size * type_.dtype.itemsize])

    def verify_(self) -> None:
        self._verify_indices(1)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        size = index_parser(parser).index()
        parser.parse_keyword("bytes")
        parser.parse_keyword("from")
        source = parse_value(parser)
        parser.parse_keyword("to")
        return cls.assemble([source, parse_value(parser)], [size])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_index(printer, self.indices[0])
        for keyword, buffer in ((" bytes from ", self.source), (" to ", self.destination)):
            printer.print_string(keyword)
            printer.print_operand(buffer)


@irdl_op_definition
class CallOp(IndexedOp):
    """Call a function, and say what its symbols stand for: `tir.call @f(%a) where [N = N - 1]`.

    As with `func.call`, any other symbol is the caller's of that name.
    """

    name = "tir.call"
    callee = prop_def(SymbolRefAttr)
    symbols = prop_def(ArrayAttr[StringAttr])

    def __init__(
        self, callee: str, buffers: Sequence[SSAValue], sizes: Mapping[str, Index]
    ) -> None:
        names = ArrayAttr(map(StringAttr, sizes))
        properties = {"callee": SymbolRefAttr(callee), "symbols": names}
        self._build(buffers, list(sizes.values()), (), properties)

    @property
    def index_operands(self) -> Sequence[SSAValue]:
        return [value for value in self.operands if not isinstance(value.type, BufferType)]

    @property
    def sizes(self) -> dict[str, Index]:
        return {name.data: size for name, size in zip(self.symbols, self.indices, strict=True)}

    def verify_(self) -> None:
        self._verify_indices(len(self.symbols))
        function = SymbolTable.lookup_symbol(self, self.callee)
        if not isinstance(function, FuncOp):
            raise VerifyException(f"there is no function {self.callee}")
        formals = [t for t in function.function_type.inputs if isinstance(t, BufferType)]
        given = list(map(buffer_type, self.plain_operands))
        if len(formals) != len(given) or any(
            a.dtype != b.dtype or (a != b and not a.symbols)
            for a, b in zip(formals, given, strict=True)
        ):
            raise VerifyException(f"{self.callee} takes ({', '.join(map(str, formals))})")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        def size() -> tuple[str, Index]:
            name = parser.parse_identifier()
            parser.parse_punctuation("=")
            return name, index_parser(parser).index()

        callee, buffers = parser.parse_symbol_name().data, parse_arguments(parser)
        parser.parse_keyword("where")
        sizes = parser.parse_comma_separated_list(parser.Delimiter.SQUARE, size)
        return cls(callee, buffers, dict(sizes))

    def print(self, printer: Printer) -> None:
        def size(pair: tuple[str, Index]) -> None:
            printer.print_string(f"{pair[0]} = ")
            print_index(printer, pair[1])

        printer.print_string(f" {self.callee}")
        printer.print_operands(self.plain_operands)
        printer.print_string(" where ")
        with printer.in_square_brackets():
            printer.print_list(self.sizes.items(), size)
