"""Relay's types, attributes, and the base class that gives each op its syntax and verifier."""

import enum
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar, Self, cast

from numpy.typing import DTypeLike
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation, OpResult, SSAValue, SSAValues
from xdsl.irdl import IRDLOperation, irdl_attr_definition, result_def, traits_def
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from stepwell.dialects.operand_syntax import (
    parse_optional_values,
)
from stepwell.dialects.settings import (
    Setting,
    SizesAttr,
    parse_settings,
    print_settings,
    to_properties,
)
from stepwell.dialects.types import Shape, ShapedType, format_shape
from stepwell.support.index import Index, variables_of


@irdl_attr_definition
class TensorType(ShapedType):
    """An immutable tensor. Unlike the builtin type, its dimensions are index expressions."""

    name = "relay.tensor"

    if TYPE_CHECKING:  # mypy takes the decorator to replace the inherited constructor

        def __init__(self, shape: Iterable[Index], dtype: DTypeLike) -> None: ...


def tensor_type(value: SSAValue) -> TensorType:
    assert isinstance(value.type, TensorType)
    return value.type


class FusionKind(enum.Enum):
    SOURCE = enum.auto()
    """Stands for stored elements, and so has no operands."""
    ELEMENTWISE = enum.auto()
    """Computes each element from the same position of its broadcast operands."""
    MOVEMENT = enum.auto()
    """Copies each element from some position of an operand, or makes it from the position."""
    ANCHOR = enum.auto()
    """Reduces. A kernel is built around one, with element-wise work applied to its result."""
    OPAQUE = enum.auto()
    """Takes several passes over its input, and is a kernel of its own."""


class RelayOp(IRDLOperation, ABC):
    """A pure op with one tensor result: `%y = relay.NAME %a, %b setting VALUE flag : TYPE`."""

    result = result_def(TensorType)
    traits = traits_def(Pure())

    FUSION: ClassVar[FusionKind]
    ABSORBS_INPUT: ClassVar[bool] = False
    """Whether an anchor's kernel can compute its first operand on the way in."""

    def _build(
        self, operands: Sequence[SSAValue], result: TensorType | None = None, /, **settings: Setting
    ) -> None:
        """Initialise, and raise VerifyException if the shape rule rejects the operands."""
        properties = to_properties(settings)
        types = [] if result is None else [result]
        Operation.__init__(self, operands=operands, properties=properties, result_types=types)
        try:
            inferred = self.infer_type()
        except VerifyException:
            self.drop_all_references()  # or the operands would keep a user that is in no block
            raise
        if result is None:
            self.results = SSAValues([OpResult(inferred, self, 0)])

    def with_operands(self, operands: Sequence[SSAValue], result: TensorType | None = None) -> Self:
        """The same op and settings on other operands."""
        op = type(self).__new__(type(self))
        op._build(operands, result, **self.properties)
        op.location = self.location
        return op

    @abstractmethod
    def infer_type(self) -> TensorType:
        """The shape rule. An op whose result type is a choice checks that choice and returns it."""

    @property
    def type(self) -> TensorType:
        return cast(TensorType, self.results[0].type)

    @property
    def input_types(self) -> list[TensorType]:
        return [tensor_type(operand) for operand in self.operands]

    @property
    def symbols(self) -> list[str]:
        """Those of its result and its settings. With any, only a run can evaluate the op."""
        settings = (s.data for s in self.properties.values() if isinstance(s, SizesAttr))
        return variables_of(*self.type.shape, *(size for sizes in settings for size in sizes))

    def verify_(self) -> None:
        if (expected := self.infer_type()) != self.type:
            raise VerifyException(f"its operands give {expected}, not {self.type}")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands = parse_optional_values(parser)
        properties, definitions = parse_settings(parser, cls), cls.get_irdl_definition().properties
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":", "".join(f" or '{name}'" for name in definitions))
        return cls.create(
            operands=operands,
            properties=properties,
            attributes=attributes,
            result_types=[parser.parse_type()],
        )

    def print(self, printer: Printer) -> None:
        if self.operands:
            printer.print_string(" ")
            printer.print_list(self.operands, printer.print_operand)
        print_settings(printer, self)
        printer.print_op_attributes(self.attributes)
        printer.print_string(f" : {self.type}")


def require(condition: bool, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def require_same_dtype(types: Sequence[TensorType]) -> None:
    dtypes = list(dict.fromkeys(str(type_.dtype) for type_ in types))
    require(len(dtypes) == 1, f"operands must have one element type, not {' and '.join(dtypes)}")


def require_kind(type_: TensorType, kinds: str) -> None:
    """`kinds` holds NumPy's letters: b(ool), i(nt), u(nsigned), f(loat)."""
    require(type_.dtype.kind in kinds, f"does not take {type_.dtype} elements")


def product_type(operand: TensorType, shape: Iterable[Index], widen: bool) -> TensorType:
    """The result of a sum of products, which with `widen` takes 8-bit integers to int32."""
    if not widen:
        return operand.with_shape(shape)
    narrow = operand.dtype.name in ("int8", "uint8")
    require(narrow, f"widen takes 8-bit integers, not {operand.dtype}")
    return TensorType(shape, "int32")


def require_axes(axes: Sequence[int], type_: TensorType) -> None:
    valid = len(set(axes)) == len(axes) and all(0 <= axis < type_.rank for axis in axes)
    require(valid, f"{list(axes)} must name distinct axes of {format_shape(type_.shape)}")


def require_one_of(name: str, setting: StringAttr, choices: Sequence[str]) -> None:
    require(setting.data in choices, f"{name} must be one of {', '.join(choices)}, not {setting}")


def broadcast_shapes(shapes: Iterable[Shape]) -> Shape:
    """NumPy's rule. A symbolic dimension matches only itself and 1."""
    shapes = list(shapes)
    result: list[Index] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, extent in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = extent
            elif extent not in (1, result[axis]):
                listed = " and ".join(map(format_shape, shapes))
                raise VerifyException(f"shapes {listed} do not broadcast together")
    return tuple(result)
