"""Branches, loops, and sizes that depend on data.

A region may use any value from before its op. A symbol that is bound inside it ends with it.
"""

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import IsTerminator

from stepwell.dialects.index_syntax import IndexParser, print_index
from stepwell.dialects.operand_syntax import parse_optional_values, parse_value
from stepwell.dialects.relay.base import TensorType, require
from stepwell.dialects.relay.calls import bind_symbols
from stepwell.dialects.settings import SizesAttr
from stepwell.support.index import Index, variable

CONDITION, COUNT = TensorType([], "bool"), TensorType([], "int64")


def _listed(types: Sequence[Attribute]) -> str:
    return "(" + ", ".join(map(str, types)) + ")"


@irdl_op_definition
class BindSizeOp(IRDLOperation):
    """Name a size that depends on data: `relay.bind_size "K" %count`.

    Later types may use the symbol. The run fails unless the count is from 0 to 2**31 - 1.
    """

    name = "relay.bind_size"
    symbol = prop_def(StringAttr)
    count = operand_def(TensorType)

    def __init__(self, symbol: str, count: SSAValue) -> None:
        super().__init__(operands=[count], properties={"symbol": StringAttr(symbol)})

    def verify_(self) -> None:
        require(self.count.type == COUNT, f"the count must be {COUNT}, not {self.count.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(parser.parse_str_literal(), parse_value(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.symbol} ")
        printer.print_operand(self.count)


@irdl_op_definition
class YieldOp(IRDLOperation):
    """End a branch or one pass of a loop: `relay.yield %a, %b`."""

    name = "relay.yield"
    values = var_operand_def(TensorType)
    traits = traits_def(IsTerminator())

    def __init__(self, *values: SSAValue) -> None:
        super().__init__(operands=[values])

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), RegionOp), "must end a relay.if or a relay.loop")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        return cls(*parse_optional_values(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(" " * bool(self.operands))
        printer.print_list(self.operands, printer.print_operand)


def yielded(block: Block) -> Sequence[SSAValue]:
    require(isinstance(block.last_op, YieldOp), "each region must end in relay.yield")
    assert block.last_op is not None
    return block.last_op.operands


class RegionOp(IRDLOperation, ABC):
    """Where only the run tells a size of a result, it is a new symbol, listed as `binds ["K"]`."""

    outputs = var_result_def(TensorType)
    binds = prop_def(ArrayAttr[StringAttr])

    @property
    def symbols(self) -> list[str]:
        return [symbol.data for symbol in self.binds]

    def sizes_in(self, formals: Sequence[Attribute], given: Sequence[SSAValue]) -> dict[str, Index]:
        """What this op's symbols stand for when `given` takes the place of `formals`."""
        sizes = bind_symbols(formals, [value.type for value in given])
        return {symbol: sizes[symbol] for symbol in self.symbols if symbol in sizes}

    def _require_fit(
        self, what: str, formals: Sequence[Attribute], given: Sequence[SSAValue]
    ) -> Mapping[str, Index]:
        sizes, found = self.sizes_in(formals, given), [value.type for value in given]
        bound = [t.substitute(sizes) for t in formals if isinstance(t, TensorType)]
        require(bound == found, f"{what} must be {_listed(formals)}, not {_listed(found)}")
        return sizes

    def _require_bound(self, sizes: Sequence[str]) -> None:
        for symbol in self.symbols:
            require(symbol in sizes, f"it binds {symbol}, which no result has as a whole dimension")

    @staticmethod
    def _parse_results(parser: Parser) -> tuple[Sequence[Attribute], list[str]]:
        types, symbols = [], []
        if parser.parse_optional_punctuation("->"):
            types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        if parser.parse_optional_keyword("binds"):
            square = parser.Delimiter.SQUARE
            symbols = parser.parse_comma_separated_list(square, parser.parse_str_literal)
        return types, symbols

    def _print_results(self, printer: Printer) -> None:
        if self.results:
            printer.print_string(" -> " + ", ".join(map(str, self.result_types)))
        printer.print_string(f" binds {self.binds} " if self.symbols else " ")


@irdl_op_definition
class IfOp(RegionOp):
    """Run one of two branches.

    %y = relay.if %c -> !relay.tensor<4xf32> {
      relay.yield %a
    } else {
      relay.yield %b
    }
    """

    name = "relay.if"
    condition = operand_def(TensorType)
    then_region = region_def("single_block")
    else_region = region_def("single_block")

    def __init__(
        self,
        condition: SSAValue,
        branches: Sequence[Block | Region],
        types: Sequence[Attribute],
        binds: Sequence[str] = (),
    ) -> None:
        Operation.__init__(
            self,
            operands=[condition],
            result_types=types,
            properties={"binds": ArrayAttr(map(StringAttr, binds))},
            regions=[Region(b) if isinstance(b, Block) else b for b in branches],
        )

    def verify_(self) -> None:
        found = self.condition.type
        require(found == CONDITION, f"the condition must be {CONDITION}, not {found}")
        for region in self.regions:
            require(not region.block.args, "a branch takes no arguments")
            results = yielded(region.block)
            self._require_bound([*self._require_fit("each branch", self.result_types, results)])

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        condition, results = parse_value(parser), cls._parse_results(parser)
        first = parser.parse_region([])
        parser.parse_keyword("else")
        return cls(condition, [first, parser.parse_region([])], *results)

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_operand(self.condition)
        self._print_results(printer)
        printer.print_region(self.then_region)
        printer.print_string(" else ")
        printer.print_region(self.else_region)


@irdl_op_definition
class LoopOp(RegionOp):
    """Repeat a region, up to a limit, while a condition holds, or both.

    The counter is an i64 from 0. The body yields the next condition if there is one, the next
    carried values, and then any rows. The results are the last carried values, and then each row's
    stack. A stack is as long as the limit, or with a condition as a symbol that the loop binds. It
    also binds each size of a carried value that changes.

    %sum, %sums = relay.loop %i < 8 carry (%s = %zero)
        -> !relay.tensor<i64>, !relay.tensor<8xi64> {
      %next = relay.add %s, %i : !relay.tensor<i64>
      relay.yield %next, %next
    }
    """

    name = "relay.loop"
    arguments = var_operand_def(TensorType)
    limits = opt_prop_def(SizesAttr)
    body = region_def("single_block")

    def __init__(
        self,
        limit: Index | None,
        condition: SSAValue | None,
        initial: Sequence[SSAValue],
        body: Block | Region,
        types: Sequence[Attribute],
        binds: Sequence[str] = (),
    ) -> None:
        """The body takes the counter and the carried values, whose types begin `types`."""
        limits = {} if limit is None else {"limits": SizesAttr((limit,))}
        Operation.__init__(
            self,
            operands=[*([] if condition is None else [condition]), *initial],
            result_types=types,
            properties={"binds": ArrayAttr(map(StringAttr, binds)), **limits},
            regions=[Region(body) if isinstance(body, Block) else body],
        )

    @property
    def limit(self) -> Index | None:
        return None if self.limits is None else self.limits.data[0]

    @property
    def counter(self) -> SSAValue:
        return self.body.block.args[0]

    @property
    def carried(self) -> Sequence[SSAValue]:
        return self.body.block.args[1:]

    @property
    def condition(self) -> SSAValue | None:
        return self.operands[0] if len(self.operands) > len(self.carried) else None

    @property
    def initial(self) -> Sequence[SSAValue]:
        return self.operands[self.condition is not None :]

    @property
    def following(self) -> Sequence[SSAValue]:
        """The carried values of the next pass."""
        return yielded(self.body.block)[self.condition is not None : len(self.operands)]

    @property
    def rows(self) -> Sequence[SSAValue]:
        return yielded(self.body.block)[len(self.operands) :]

    @property
    def stacks(self) -> Sequence[SSAValue]:
        return self.results[len(self.carried) :]

    @property
    def count_symbol(self) -> str | None:
        """The symbol that it binds to the number of passes, if any."""
        lengths = [t.shape[:1] for s in self.stacks if isinstance(t := s.type, TensorType)]
        return next((s for s in self.symbols if (variable(s),) in lengths), None)

    def verify_(self) -> None:
        block, count = self.body.block, self.count_symbol
        require(block.arg_types[:1] == (COUNT,), f"the counter must be {COUNT}")
        types = block.arg_types[1:]
        require(self.result_types[: len(types)] == types, f"must first give {_listed(types)}")
        require(self.limits is None or len(self.limits.data) == 1, "takes one limit")
        if self.condition is None:
            require(self.limit is not None, "needs a limit or a condition")
        else:
            conditions = {value.type for value in (self.condition, *yielded(block)[:1])}
            fits = conditions == {CONDITION} and len(yielded(block)) > 0
            require(fits, f"it must take, and first yield, a condition of type {CONDITION}")
        sizes = self._require_fit("the initial values", types, self.initial)
        self._require_fit("the carried values", types, self.following)
        self._require_bound([*sizes, count or ""])
        if self.stacks and self.condition is not None:
            require(count is not None and count not in sizes, "must bind its stacks' length")
        length = variable(count) if count and self.condition else self.limit or 0
        rows = [row.type for row in self.rows if isinstance(row.type, TensorType)]
        stacks = [row.with_shape([length, *row.shape]) for row in rows]
        require(stacks == [s.type for s in self.stacks], f"its rows give {_listed(stacks)}")
        local = {*self.symbols, *(s for op in block.ops for s in symbols_bound_by(op))}
        for symbol in (symbol for row in rows for symbol in row.symbols if symbol in local):
            require(False, f"rows must all have one shape, but {symbol} may change")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        names = [parser.parse_argument(expect_type=False)]
        limit = IndexParser(parser).index() if parser.parse_optional_punctuation("<") else None
        condition = parse_value(parser) if parser.parse_optional_keyword("while") else None

        def carried() -> SSAValue:
            names.append(parser.parse_argument(expect_type=False))
            parser.parse_punctuation("=")
            return parse_value(parser)

        initial = []
        if parser.parse_optional_keyword("carry"):
            initial = parser.parse_comma_separated_list(parser.Delimiter.PAREN, carried)
        types, binds = cls._parse_results(parser)
        if len(types) < len(initial):
            parser.raise_error("expected a result type for each carried value")
        arguments = [name.resolve(t) for name, t in zip(names, [COUNT, *types], strict=False)]
        return cls(limit, condition, initial, parser.parse_region(arguments), types, binds)

    def print(self, printer: Printer) -> None:
        def carried(pair: tuple[SSAValue, SSAValue]) -> None:
            printer.print_list(pair, printer.print_operand, " = ")

        printer.print_string(" ")
        printer.print_ssa_value(self.counter)
        if self.limit is not None:
            printer.print_string(" < ")
            print_index(printer, self.limit)
        if self.condition is not None:
            printer.print_string(" while ")
            printer.print_operand(self.condition)
        if self.carried:
            printer.print_string(" carry ")
            with printer.in_parens():
                printer.print_list(zip(self.carried, self.initial, strict=False), carried)
        self._print_results(printer)
        printer.print_region(self.body, print_entry_block_args=False)


def symbols_bound_by(op: Operation) -> list[str]:
    if isinstance(op, BindSizeOp):
        return [op.symbol.data]
    return op.symbols if isinstance(op, RegionOp) else []
