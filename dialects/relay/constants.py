"""Values known at compile time: inline constants, weights, and parameters prepared from them."""

import string
from abc import ABC
from typing import ClassVar, Self

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    prop_def,
    region_def,
    traits_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import HasParent, IsolatedFromAbove, NoTerminator

from stepwell.dialects.operand_syntax import (
    parse_value,
)
from stepwell.dialects.relay.base import FusionKind, RelayOp, TensorType, require
from stepwell.dialects.types import Array


def _parse_element(parser: Parser) -> float:
    sign = -1 if parser.parse_optional_punctuation("-") else 1
    if special := parser.parse_optional_keyword_in(("inf", "nan")):
        return sign * float(special)
    return sign * parser.parse_number(allow_boolean=True)


def _format_element(element: np.generic) -> str:
    text = str(element).lower()
    # MLIR's lexer wants a point in every float.
    return (
        text.replace("e", ".0e") if isinstance(element, np.floating) and "." not in text else text
    )


@irdl_op_definition
class ConstantOp(RelayOp):
    """A small tensor, listed in row-major order: `relay.constant [1.0, -inf] : TYPE`.

    The builtin dense attribute is not used because it loses inf, NaN and -0.0 in text.
    """

    name = "relay.constant"
    FUSION: ClassVar[FusionKind] = FusionKind.SOURCE
    hex = prop_def(StringAttr)

    def __init__(self, array: Array) -> None:
        self._build([], TensorType(array.shape, array.dtype), hex=array.tobytes().hex())

    @property
    def array(self) -> Array:
        content = bytes.fromhex(self.hex.data)
        return np.frombuffer(content, self.type.dtype).reshape(self.type.static_shape)

    def infer_type(self) -> TensorType:
        require(not self.hex.data.strip(string.hexdigits), "its bytes must be hexadecimal")
        require(
            len(self.hex.data) == 2 * self.type.static_bytes,
            f"lists {len(self.hex.data) // (2 * self.type.dtype.itemsize)} elements, "
            f"but {self.type} has {self.type.size}",
        )
        return self.type

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        start = parser.pos
        elements = parser.parse_comma_separated_list(
            parser.Delimiter.SQUARE, lambda: _parse_element(parser)
        )
        end = parser.pos
        parser.parse_punctuation(":")
        if not isinstance(type_ := parser.parse_type(), TensorType):
            parser.raise_error("expected a !relay.tensor type", end, parser.pos)
        try:
            with np.errstate(over="raise"):
                array = np.array(elements, type_.dtype)
            fits = type_.dtype.kind == "f" or array.tolist() == elements
        except (OverflowError, FloatingPointError, ValueError):
            fits = False
        if not fits:
            parser.raise_error(f"these elements do not fit {type_.dtype}", start, end)
        return cls.create(
            properties={"hex": StringAttr(array.tobytes().hex())}, result_types=[type_]
        )

    def print(self, printer: Printer) -> None:
        elements = ", ".join(map(_format_element, self.array.flat))
        printer.print_string(f" [{elements}] : {self.type}")


class NamedTensorOp(RelayOp, ABC):
    FUSION: ClassVar[FusionKind] = FusionKind.SOURCE
    key = prop_def(StringAttr)

    def __init__(self, key: str, type_: TensorType) -> None:
        self._build([], type_, key=key)

    def infer_type(self) -> TensorType:
        require(not self.type.symbols, f"must have a fixed shape, not {self.type}")
        return self.type

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        key = StringAttr(parser.parse_str_literal())
        parser.parse_punctuation(":")
        return cls.create(properties={"key": key}, result_types=[parser.parse_type()])

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.key} : {self.type}")


@irdl_op_definition
class WeightOp(NamedTensorOp):
    """A tensor in the file that the module's `stepwell.weights` names: `relay.weight "fc.w"`."""

    name = "relay.weight"


@irdl_op_definition
class ParamOp(NamedTensorOp):
    """A tensor that the module's `relay.prepare` defines: `relay.param "fc.w"`."""

    name = "relay.param"


@irdl_op_definition
class PrepareOp(IRDLOperation):
    """The function from weights to parameters. Packaging evaluates it once.

    It stays in Relay at every level, since it never becomes native code.
    """

    name = "relay.prepare"
    body = region_def("single_block")
    traits = traits_def(IsolatedFromAbove(), NoTerminator())
    assembly_format = "attr-dict-with-keyword $body"

    def __init__(self) -> None:
        super().__init__(regions=[Region(Block())])

    @property
    def definitions(self) -> list["DefineParamOp"]:
        return [op for op in self.body.ops if isinstance(op, DefineParamOp)]

    def verify_(self) -> None:
        for op in self.body.ops:
            allowed = isinstance(op, RelayOp | DefineParamOp) and not isinstance(op, ParamOp)
            require(allowed, f"cannot hold {op.name}")
        keys = [op.key.data for op in self.definitions]
        require(len(set(keys)) == len(keys), "defines a parameter twice")


@irdl_op_definition
class DefineParamOp(IRDLOperation):
    """Name a result of `relay.prepare`: `relay.define_param "fc.w" = %packed`."""

    name = "relay.define_param"
    value = operand_def(TensorType)
    key = prop_def(StringAttr)
    traits = traits_def(HasParent(PrepareOp))

    def __init__(self, key: str, value: SSAValue) -> None:
        super().__init__(operands=[value], properties={"key": StringAttr(key)})

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        key = parser.parse_str_literal()
        parser.parse_punctuation("=")
        return cls(key, parse_value(parser))

    def print(self, printer: Printer) -> None:
        printer.print_string(f" {self.key} = ")
        printer.print_operand(self.value)
