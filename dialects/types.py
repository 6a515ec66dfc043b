"""Element types, and the base of tensor and buffer types.

Tensors and buffers tell `ui8` from `i8`. The scalars read from them are signless, as `arith`
demands, and the ops that care about the sign say so themselves.
"""

from abc import ABC
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from xdsl.dialects import builtin
from xdsl.ir import Attribute, Data, TypeAttribute
from xdsl.parser import AttrParser
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.mlir_lexer import MLIRTokenKind

from stepwell.dialects.index_syntax import LANE, IndexParser
from stepwell.support.index import Index, product, substitute, variables_of

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]
Shape: TypeAlias = tuple[Index, ...]

FLOAT16: DType = np.dtype("float16")
_WIDTHS = (8, 16, 32, 64)
ELEMENT_TYPES: dict[DType, Attribute] = {
    np.dtype("bool"): builtin.i1,
    FLOAT16: builtin.f16,
    np.dtype("float32"): builtin.f32,
    np.dtype("float64"): builtin.f64,
    **{np.dtype(f"int{width}"): builtin.IntegerType(width) for width in _WIDTHS},
    **{
        np.dtype(f"uint{width}"): builtin.IntegerType(width, builtin.Signedness.UNSIGNED)
        for width in _WIDTHS
    },
}
_DTYPES = {element: dtype for dtype, element in ELEMENT_TYPES.items()}


_STORED_DTYPES = ("float32", "float64", "float16", "bool", "int8", "int16", "int32", "int64")


def scalar_type(dtype: DType) -> Attribute:
    """The type of a value read from a tensor of `dtype`."""
    return ELEMENT_TYPES[np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" else dtype]


def dtype_of(type_: Attribute) -> DType:
    """One that memory can hold such a scalar as. An integer's sign is not in its type."""
    return next(d for d in map(np.dtype, _STORED_DTYPES) if scalar_type(d) == type_)


def computing_dtype(dtype: DType) -> DType:
    """The type in which arithmetic on `dtype` is done, before its result is rounded."""
    return np.dtype("float32") if dtype == FLOAT16 else dtype


def is_scalar_type(type_: Attribute) -> bool:
    return type_ == builtin.IndexType() or (type_ in _DTYPES and _DTYPES[type_].kind != "u")


def element_of(type_: Attribute) -> Attribute:
    return type_.element_type if isinstance(type_, builtin.VectorType) else type_


def lanes_of(type_: Attribute) -> int | None:
    """The length of a vector type; None for a scalar."""
    return type_.get_shape()[0] if isinstance(type_, builtin.VectorType) else None


def with_lanes(element: Attribute, lanes: int | None) -> Attribute:
    return element if lanes is None else builtin.VectorType(element, [lanes])


def is_float(type_: Attribute) -> bool:
    return element_of(type_) in (builtin.f16, builtin.f32, builtin.f64)


def format_shape(shape: Iterable[Index]) -> str:
    return "[" + ", ".join(map(str, shape)) + "]"


class Layout(NamedTuple):
    shape: Shape
    dtype: DType


class ShapedType(Data[Layout], TypeAttribute, ABC):
    """A dense row-major array: `<2x3xf32>`, with symbolic dimensions in brackets, `<(N)x3xf32>`."""

    def __init__(self, shape: Iterable[Index] | Layout, dtype: DTypeLike | None = None) -> None:
        """xDSL's parser passes a whole `Layout`; everyone else a shape and an element type."""
        if not isinstance(shape, Layout):
            assert dtype is not None
            shape = Layout(tuple(shape), np.dtype(dtype))
        super().__init__(shape)

    @property
    def shape(self) -> Shape:
        return self.data.shape

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Index:
        return product(self.shape)

    @property
    def symbols(self) -> list[str]:
        return variables_of(*self.shape)

    @property
    def static_shape(self) -> tuple[int, ...]:
        """The shape, for callers that cannot work with symbols."""
        static = tuple(extent for extent in self.shape if isinstance(extent, int))
        if len(static) != self.rank:
            raise VerifyException(f"needs a fixed size, but {self} depends on {self.symbols[0]}")
        return static

    @property
    def static_bytes(self) -> int:
        return int(np.prod(self.static_shape, dtype=object)) * self.dtype.itemsize

    def with_shape(self, shape: Iterable[Index]) -> Self:
        return type(self)(shape, self.dtype)

    def substitute(self, symbols: Mapping[str, Index]) -> Self:
        return self.with_shape(substitute(extent, symbols) for extent in self.shape)

    def verify(self) -> None:
        if self.dtype not in ELEMENT_TYPES:
            raise VerifyException(f"element type {self.dtype} is not supported")
        if any(isinstance(extent, int) and extent < 0 for extent in self.shape):
            raise VerifyException(f"shape {format_shape(self.shape)} has a negative dimension")
        if LANE in self.symbols:
            raise VerifyException(f"'{LANE}' is reserved for vectors, and cannot be a dimension")

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> Layout:
        shape: list[Index] = []
        with parser.in_angle_brackets():
            while True:
                if parser.parse_optional_punctuation("("):
                    shape.append(IndexParser(parser).index())
                    parser.parse_punctuation(")")
                elif parser._current_token.kind is MLIRTokenKind.INTEGER_LIT:
                    shape.append(parser.parse_shape_dimension(allow_dynamic=False))
                else:
                    break
                parser.parse_shape_delimiter()
            position = parser.pos
            if (element := parser.parse_type()) not in _DTYPES:
                parser.raise_error(f"element type {element} is not supported", position, parser.pos)
        return Layout(tuple(shape), _DTYPES[element])

    def print_parameter(self, printer: Printer) -> None:
        extents = "".join(f"{e}x" if isinstance(e, int) else f"({e})x" for e in self.shape)
        printer.print_string(f"<{extents}{ELEMENT_TYPES[self.dtype]}>")
