"""Ops on scalars and vectors that `arith` lacks, or has only for scalars."""

from abc import ABC
from collections.abc import Sequence
from typing import ClassVar, Self

from xdsl.dialects.builtin import IndexType, StringAttr, UnitAttr, VectorType, i1
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AnyAttr,
    IRDLOperation,
    VarConstraint,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.index_syntax import print_conditions, print_index
from stepwell.dialects.operand_syntax import (
    parse_values,
)
from stepwell.dialects.tir.indexed import IndexedOp, index_parser
from stepwell.dialects.types import element_of, is_float, is_scalar_type, lanes_of, with_lanes
from stepwell.support.index import Index


def verify_value_type(type_: Attribute) -> None:
    flat = not isinstance(type_, VectorType) or (
        len(type_.get_shape()) == 1 and type_.get_shape()[0] > 0
    )
    if not flat or not is_scalar_type(element_of(type_)):
        raise VerifyException(f"{type_} is neither a signless scalar nor a vector of them")


@irdl_op_definition
class IndexOp(IndexedOp):
    """The value of an index expression: `%k = tir.index %i * 4 + 1 : index`."""

    name = "tir.index"
    result = result_def()
    traits = traits_def(Pure())

    def __init__(self, index: Index, lanes: int | None = None) -> None:
        self._build([], [index], [with_lanes(IndexType(), lanes)])

    def verify_(self) -> None:
        self._verify_indices(1, lanes_of(self.result.type))
        if element_of(self.result.type) != IndexType():
            raise VerifyException(f"gives an index, not {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        index = index_parser(parser).index()
        parser.parse_punctuation(":")
        return cls.assemble([], [index], [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_index(printer, self.indices[0])
        printer.print_string(f" : {self.result.type}")


@irdl_op_definition
class TestOp(IndexedOp):
    """Whether comparisons of indices all hold: `%inside = tir.test %i >= 1 and %i < 57 : i1`.

    Each is stored as an expression that must not be negative.
    """

    name = "tir.test"
    result = result_def()
    traits = traits_def(Pure())

    def __init__(self, conditions: Sequence[Index]) -> None:
        self._build([], conditions, [i1])

    def verify_(self) -> None:
        self._verify_indices(lanes=lanes_of(self.result.type))
        if element_of(self.result.type) != i1 or not self.expressions.data:
            raise VerifyException("needs at least one comparison, and gives i1")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        conditions = index_parser(parser).conditions()
        parser.parse_punctuation(":")
        return cls.assemble([], conditions, [parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        print_conditions(printer, self.indices)
        printer.print_string(f" : {self.result.type}")


class ValueOp(IRDLOperation, ABC):
    """A pure op on scalars, or lane by lane on vectors of one length."""

    traits = traits_def(Pure())

    def verify_(self) -> None:
        types = [*self.operand_types, *self.result_types]
        for type_ in types:
            verify_value_type(type_)
        if len(set(map(lanes_of, types))) > 1:
            raise VerifyException("operands and result must have the same number of lanes")


@irdl_op_definition
class CmpOp(ValueOp):
    """`%c = tir.cmp lt %a, %b : i1`. With NaN only `ne` holds. `ult` and `ule` are unsigned."""

    name = "tir.cmp"
    PREDICATES: ClassVar = ("eq", "ne", "lt", "le", "ult", "ule")
    T: ClassVar = VarConstraint("T", AnyAttr())
    lhs = operand_def(T)
    rhs = operand_def(T)
    predicate = prop_def(StringAttr)
    result = result_def()

    def __init__(self, predicate: str, lhs: SSAValue, rhs: SSAValue) -> None:
        super().__init__(
            operands=[lhs, rhs],
            properties={"predicate": StringAttr(predicate)},
            result_types=[with_lanes(i1, lanes_of(lhs.type))],
        )

    def verify_(self) -> None:
        super().verify_()
        predicate = self.predicate.data
        if predicate not in self.PREDICATES or (is_float(self.lhs.type) and predicate[0] == "u"):
            raise VerifyException(f"cannot compare {self.lhs.type} by '{predicate}'")
        if element_of(self.result.type) != i1:
            raise VerifyException(f"gives i1, not {self.result.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        predicate = StringAttr(parser.parse_keyword_in(cls.PREDICATES))
        operands = parse_values(parser)
        parser.parse_punctuation(":")
        types = [parser.parse_type()]
        return cls.create(
            operands=operands, properties={"predicate": predicate}, result_types=types
        )

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.predicate.data} ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_string(f" : {self.result.type}")


@irdl_op_definition
class SelectOp(ValueOp):
    """`%r = tir.select %c, %a, %b : f32`. Both sides are evaluated; `tir.if` is the lazy form."""

    name = "tir.select"
    T: ClassVar = VarConstraint("T", AnyAttr())
    condition = operand_def()
    if_true = operand_def(T)
    if_false = operand_def(T)
    result = result_def(T)

    def __init__(self, condition: SSAValue, if_true: SSAValue, if_false: SSAValue) -> None:
        super().__init__(operands=[condition, if_true, if_false], result_types=[if_true.type])

    def verify_(self) -> None:
        super().verify_()
        if element_of(self.condition.type) != i1:
            raise VerifyException(f"the condition must be i1, not {self.condition.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_values(parser)
        parser.parse_punctuation(":")
        return cls.create(operands=operands, result_types=[parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.operands, printer.print_operand)
        printer.print_string(f" : {self.result.type}")


@irdl_op_definition
class CastOp(ValueOp):
    """Convert a number, as `relay.cast` does: `%y = tir.cast unsigned %x : i8 to f32`.

    `unsigned` describes the operand if that is an integer, and otherwise the result.
    """

    name = "tir.cast"
    input = operand_def()
    unsigned = opt_prop_def(UnitAttr)
    result = result_def()
    assembly_format = (
        "(`unsigned` $unsigned^)? $input attr-dict `:` type($input) `to` type($result)"
    )

    def __init__(self, input: SSAValue, element: Attribute, unsigned: bool = False) -> None:
        super().__init__(
            operands=[input],
            properties={"unsigned": UnitAttr() if unsigned else None},
            result_types=[with_lanes(element, lanes_of(input.type))],
        )

    def verify_(self) -> None:
        super().verify_()
        if element_of(self.result.type) == i1:
            raise VerifyException("cannot give i1; compare with zero instead")


@irdl_op_definition
class MulAddOp(ValueOp):
    """`a * b + c`, rounded once where the target has a fused instruction, and twice elsewhere."""

    name = "tir.muladd"
    T: ClassVar = VarConstraint("T", AnyAttr())
    a = operand_def(T)
    b = operand_def(T)
    c = operand_def(T)
    result = result_def(T)
    assembly_format = "$a `,` $b `,` $c attr-dict `:` type($result)"

    def __init__(self, a: SSAValue, b: SSAValue, c: SSAValue) -> None:
        super().__init__(operands=[a, b, c], result_types=[a.type])

    def verify_(self) -> None:
        super().verify_()
        if not is_float(self.result.type):
            raise VerifyException(f"takes floats, not {self.result.type}")


@irdl_op_definition
class BroadcastOp(IRDLOperation):
    """A scalar in every lane: `%v = tir.broadcast %x : vector<8xf32>`."""

    name = "tir.broadcast"
    T: ClassVar = VarConstraint("T", AnyAttr())
    input = operand_def(T)
    result = result_def(VectorType.constr(T))
    traits = traits_def(Pure())
    assembly_format = "$input attr-dict `:` type($result)"

    def __init__(self, input: SSAValue, lanes: int) -> None:
        super().__init__(operands=[input], result_types=[with_lanes(input.type, lanes)])

    def verify_(self) -> None:
        verify_value_type(self.result.type)
