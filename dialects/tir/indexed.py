"""The base of ops that carry index expressions inline."""

from abc import ABC
from collections.abc import Mapping, Sequence
from typing import Any, Self

from xdsl.dialects.builtin import IndexType, VectorType
from xdsl.ir import Attribute, Data, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation, irdl_attr_definition, prop_def, var_operand_def
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.index_syntax import LANE, IndexParser
from stepwell.dialects.operand_syntax import (
    parse_value,
)
from stepwell.dialects.types import element_of, lanes_of
from stepwell.support.index import Index, format_index, substitute, variable, variables_of


@irdl_attr_definition
class IndicesAttr(Data[tuple[Index, ...]]):
    """Expressions whose variable `%k` is the owning op's `k`th index operand."""

    name = "tir.indices"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[Index, ...]:
        def position() -> int:
            token = parser._consume_token()
            if not token.text[1:].isdecimal():
                parser.raise_error("expected an operand's position, such as %0", token.span)
            return int(token.text[1:])

        index = IndexParser(parser, position).index
        return tuple(parser.parse_comma_separated_list(parser.Delimiter.ANGLE, index))

    def print_parameter(self, printer: Printer) -> None:
        def name(key: Any) -> str:
            return key if isinstance(key, str) else f"%{key}"

        printer.print_string("<" + ", ".join(format_index(i, name) for i in self.data) + ">")


def _encode(indices: Sequence[Index]) -> tuple[list[SSAValue], IndicesAttr]:
    values = [key for key in variables_of(*indices) if isinstance(key, SSAValue)]
    positions = {value: variable(position) for position, value in enumerate(values)}
    return values, IndicesAttr(tuple(substitute(index, positions) for index in indices))


def index_parser(parser: Parser) -> IndexParser:
    return IndexParser(parser, lambda: parse_value(parser))


class IndexedOp(IRDLOperation, ABC):
    """An op whose last operands are the variables of its `indices`."""

    variables = var_operand_def()
    expressions = prop_def(IndicesAttr)

    @classmethod
    def assemble(
        cls,
        operands: Sequence[SSAValue],
        indices: Sequence[Index],
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        regions: Sequence[Region] = (),
    ) -> Self:
        op = cls.__new__(cls)
        op._build(operands, indices, result_types, properties, regions)
        return op

    def _build(
        self,
        operands: Sequence[SSAValue],
        indices: Sequence[Index],
        result_types: Sequence[Attribute] = (),
        properties: Mapping[str, Attribute] = {},
        regions: Sequence[Region] = (),
    ) -> None:
        values, expressions = _encode(indices)
        Operation.__init__(
            self,
            operands=[*operands, *values],
            result_types=result_types,
            properties={**properties, "expressions": expressions},
            regions=regions,
        )

    @property
    def index_operands(self) -> Sequence[SSAValue]:
        return self.variables

    @property
    def plain_operands(self) -> Sequence[SSAValue]:
        """The operands that are not index variables."""
        return self.operands[: len(self.operands) - len(self.index_operands)]

    @property
    def indices(self) -> list[Index]:
        """The expressions, with SSA values as their variables."""
        key = self.properties["expressions"], tuple(self.operands)
        known = self.__dict__.get("_known_indices")  # passes ask many times between changes
        if known is None or known[0] is not key[0] or known[1] != key[1]:
            values = dict(enumerate(map(variable, self.index_operands)))
            known = *key, [substitute(expression, values) for expression in self.expressions.data]
            self.__dict__["_known_indices"] = known
        return list(known[2])

    def set_indices(self, indices: Sequence[Index]) -> None:
        values, self.expressions = _encode(indices)
        self.operands = [*self.plain_operands, *values]

    def _verify_indices(self, count: int | None = None, lanes: int | None = None) -> None:
        """`lanes` is the op's vector length, if it has one."""
        if count is not None and len(self.expressions.data) != count:
            raise VerifyException(f"needs {count} indices, not {len(self.expressions.data)}")
        for value in self.index_operands:
            fits = not isinstance(value.type, VectorType) or lanes_of(value.type) == lanes
            if element_of(value.type) != IndexType() or not fits:
                raise VerifyException(f"an index cannot be made of a value of type {value.type}")
        for key in variables_of(*self.expressions.data):
            if key == LANE and lanes is None:
                raise VerifyException(f"only a vector has a {LANE}")
            if isinstance(key, int) and key >= len(self.index_operands):
                raise VerifyException(f"there is no index operand %{key}")
