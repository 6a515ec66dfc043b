"""Calls between Relay functions, and the joining of their results."""

from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import FunctionType, IntAttr, SymbolRefAttr
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure, SymbolTable
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.operand_syntax import (
    parse_arguments,
    parse_values,
)
from stepwell.dialects.relay.base import RelayOp, TensorType, require, tensor_type
from stepwell.dialects.relay.movement import ConcatOp, ReshapeOp
from stepwell.dialects.settings import IntsAttr, parse_settings
from stepwell.dialects.types import ShapedType
from stepwell.support.index import Index, variable


def bind_symbols(formals: Sequence[Attribute], actuals: Sequence[Attribute]) -> dict[str, Index]:
    """Give each symbol the extent that stands where it first appears alone."""
    bindings: dict[str, Index] = {}
    for formal, actual in zip(formals, actuals, strict=False):
        if isinstance(formal, TensorType) and isinstance(actual, ShapedType):
            for symbol in formal.symbols:
                for extent, given in zip(formal.shape, actual.shape, strict=False):
                    if extent == variable(symbol):
                        bindings.setdefault(symbol, given)
    return bindings


def substitute_in(type_: Attribute, symbols: Mapping[str, Index]) -> Attribute:
    if isinstance(type_, FunctionType):
        inputs, outputs = (
            [substitute_in(t, symbols) for t in side] for side in (type_.inputs, type_.outputs)
        )
        return FunctionType.from_lists(inputs, outputs)
    return type_.substitute(symbols) if isinstance(type_, ShapedType) else type_


def find_callee(user: Operation, callee: SymbolRefAttr) -> FuncOp:
    function = SymbolTable.lookup_symbol(user, callee)
    if not isinstance(function, FuncOp) or function.is_declaration:
        raise VerifyException(f"there is no function {callee}")
    return function


def require_signature(
    function: FuncOp, inputs: Sequence[Attribute], outputs: Sequence[Attribute]
) -> None:
    signature = function.function_type
    bindings = bind_symbols(signature.inputs.data, inputs)
    for role, formals, actuals in (
        ("takes", signature.inputs.data, inputs),
        ("returns", signature.outputs.data, outputs),
    ):
        if (bound := [substitute_in(type_, bindings) for type_ in formals]) != list(actuals):
            expected, found = (", ".join(map(str, types)) for types in (bound, actuals))
            raise VerifyException(f"@{function.sym_name.data} {role} ({expected}), not ({found})")


@irdl_op_definition
class CallOp(IRDLOperation):
    """Call a function, binding its symbols from the arguments: `relay.call @f(%x) : TYPE`.

    A symbol that is no argument's whole dimension is the caller's of that name. After memory
    planning, `at [OFFSET, ...]` gives each result's place in the caller's arena, or -1 for a result
    that the caller returns or whose size is symbolic.
    """

    name = "relay.call"
    arguments = var_operand_def()
    outputs = var_result_def()
    callee = prop_def(SymbolRefAttr)
    offsets = opt_prop_def(IntsAttr)
    traits = traits_def(Pure())

    def __init__(
        self, callee: str, arguments: Sequence[SSAValue], types: Sequence[Attribute]
    ) -> None:
        super().__init__(
            operands=[arguments], result_types=[types], properties={"callee": SymbolRefAttr(callee)}
        )

    @property
    def function(self) -> FuncOp:
        return find_callee(self, self.callee)

    def verify_(self) -> None:
        require_signature(self.function, self.operand_types, self.result_types)
        require(
            self.offsets is None or len(self.offsets.data) == len(self.results),
            "needs one offset for each result",
        )

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        callee = parser.parse_symbol_name().data
        arguments = parse_arguments(parser)
        offsets = None
        if parser.parse_optional_keyword("at"):
            offsets = parser.parse_comma_separated_list(
                parser.Delimiter.SQUARE, parser.parse_integer
            )
        parser.parse_punctuation(":")
        types = parser.parse_comma_separated_list(parser.Delimiter.NONE, parser.parse_type)
        op = cls(callee, arguments, types)
        if offsets is not None:
            op.offsets = IntsAttr(tuple(offsets))
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.callee}")
        printer.print_operands(self.arguments)
        if self.offsets is not None:
            printer.print_string(f" at {list(self.offsets.data)}")
        printer.print_string(" : ")
        printer.print_list(self.result_types, printer.print_attribute)


def _is_returned(value: SSAValue) -> bool:
    users = (use.operation for use in value.uses)
    return any(
        isinstance(op, ReturnOp) or (isinstance(op, ReshapeOp) and _is_returned(op.result))
        for op in users
    )


def obstacle_to_joining(parts: Sequence[SSAValue], axis: int, own: Operation) -> str | None:
    """Why the parts of a join or concatenation cannot be computed side by side, if they cannot."""
    for part in parts:
        source, type_ = part.owner, tensor_type(part)
        if isinstance(source, Operation) and source.parent is not own.parent:
            return "each part must be computed in the same block"
        if type_.symbols or set(type_.shape[:axis]) - {1}:
            return f"{type_} would not be one stretch of memory of a fixed size"
        computed = isinstance(source, RelayOp) and source.operands
        if isinstance(source, ReshapeOp) or not (computed or isinstance(source, CallOp | JoinOp)):
            return "each part must be the result of a kernel or of another join"
        joins = {use.operation for use in part.uses if isinstance(use.operation, JoinOp)}
        if joins - {own} or list(parts).count(part) > 1 or _is_returned(part):
            return "a part can be in only one place, so it cannot be joined twice, or returned"
    return None


@irdl_op_definition
class JoinOp(IRDLOperation):
    """A concatenation that copies nothing: `%y = relay.join %a, %b axis 1 : TYPE`.

    Each part is computed in its place in the result. Every axis before `axis` has length 1.
    """

    name = "relay.join"
    parts = var_operand_def(TensorType)
    result = result_def(TensorType)
    axis = prop_def(IntAttr)
    traits = traits_def(Pure())

    def __init__(self, parts: Sequence[SSAValue], axis: int) -> None:
        type_ = _concatenated(list(map(tensor_type, parts)), axis)
        super().__init__(operands=[parts], result_types=[type_], properties={"axis": IntAttr(axis)})

    def verify_(self) -> None:
        type_ = _concatenated(list(map(tensor_type, self.parts)), self.axis.data)
        require(type_ == self.result.type, f"its operands give {type_}, not {self.result.type}")
        if obstacle := obstacle_to_joining(self.parts, self.axis.data, self):
            raise VerifyException(f"{obstacle}; use relay.concat")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        parts, settings = parse_values(parser), parse_settings(parser, cls)
        parser.parse_punctuation(":")
        return cls.create(operands=parts, properties=settings, result_types=[parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_list(self.parts, printer.print_operand)
        printer.print_string(f" axis {self.axis.data} : {self.result.type}")


def _concatenated(types: Sequence[TensorType], axis: int) -> TensorType:
    """The shape rule of `relay.concat`."""
    return ConcatOp(Block(arg_types=types).args, axis).type
