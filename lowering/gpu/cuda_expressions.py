"""Typed C expressions, with only the parentheses that they need."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import IndexType
from xdsl.ir import Attribute, SSAValue

from stepwell.dialects.types import DType, dtype_of, element_of
from stepwell.support.index import Index

BOOL, INT, UNSIGNED, LONG, HALF, FLOAT, DOUBLE = map(
    np.dtype, ("bool", "int32", "uint32", "int64", "float16", "float32", "float64")
)
_TYPE_NAMES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float16": "__half",
    "float32": "float",
    "float64": "double",
}


class Binding(enum.IntEnum):
    """How tightly an expression holds together."""

    CHOICE = enum.auto()
    OR = enum.auto()
    AND = enum.auto()
    BITWISE = enum.auto()
    COMPARISON = enum.auto()
    SHIFT = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()
    PREFIX = enum.auto()
    ATOM = enum.auto()


_BINDINGS = {
    symbol: binding
    for binding, symbols in {
        Binding.OR: "||",
        Binding.AND: "&&",
        Binding.BITWISE: "& | ^",
        Binding.COMPARISON: "== != < <= > >=",
        Binding.SHIFT: "<< >>",
        Binding.SUM: "+ -",
        Binding.PRODUCT: "* / %",
    }.items()
    for symbol in symbols.split()
}


class Read(NamedTuple):
    buffer: SSAValue
    place: Index


@dataclass(frozen=True)
class Code:
    """An expression without side effects."""

    text: str
    dtype: DType
    """Its type in C, or that of its lanes. An integer of the IR may have either sign here."""
    binding: Binding = Binding.ATOM
    reads: frozenset[Read] = frozenset()
    """It cannot be moved past a write to any of these."""
    number: float | None = None
    """The value of a literal."""
    uncast: "Code | None" = None
    """The same bits under the other sign, if this only casts them."""

    def within(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def type_name(dtype: DType) -> str:
    return _TYPE_NAMES[dtype.name]


def c_type(type_: Attribute) -> DType:
    """Of a scalar or of a vector's lanes. Integers are signed."""
    return LONG if element_of(type_) == IndexType() else dtype_of(element_of(type_))


def signed_type(dtype: DType) -> DType:
    return np.dtype(f"i{dtype.itemsize}")


def unsigned_type(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def composed(text: str, dtype: DType, binding: Binding, parts: Sequence[Code]) -> Code:
    return Code(text, dtype, binding, frozenset().union(*(part.reads for part in parts)))


def call(function: str, dtype: DType, *arguments: Code) -> Code:
    text = f"{function}({', '.join(argument.text for argument in arguments)})"
    return composed(text, dtype, Binding.ATOM, arguments)


def prefix(symbol: str, operand: Code, dtype: DType) -> Code:
    merges = operand.text.startswith(symbol)
    text = symbol + (f"({operand.text})" if merges else operand.within(Binding.PREFIX))
    return composed(text, dtype, Binding.PREFIX, [operand])


def infix(left: Code, symbol: str, right: Code, dtype: DType) -> Code:
    binding = _BINDINGS[symbol]
    needs: tuple[int, int] = binding, binding + 1
    # Few readers know how these rank, and compilers warn of those who rely on it.
    if binding in (Binding.BITWISE, Binding.SHIFT):
        needs = Binding.PREFIX, Binding.PREFIX
    elif binding is Binding.COMPARISON:
        needs = Binding.SUM, Binding.SUM
    text = f"{left.within(needs[0])} {symbol} {right.within(needs[1])}"
    return composed(text, dtype, binding, [left, right])


def choice(condition: Code, if_true: Code, if_false: Code) -> Code:
    """Both sides have one type."""
    text = f"{condition.within(Binding.OR)} ? {if_true.within(Binding.OR)} : {if_false.text}"
    return composed(text, if_true.dtype, Binding.CHOICE, [condition, if_true, if_false])


def cast(code: Code, dtype: DType) -> Code:
    """C's own conversion."""
    if code.dtype == dtype:
        return code
    if code.dtype.kind in "iu" and dtype.kind in "iu":
        if code.number is not None:
            return literal(code.number, dtype)
        if code.uncast is not None and dtype.itemsize <= code.dtype.itemsize:
            return cast(code.uncast, dtype)
    text = f"({type_name(dtype)}){code.within(Binding.PREFIX)}"
    same_bits = {code.dtype.kind, dtype.kind} == {
        "i",
        "u",
    } and code.dtype.itemsize == dtype.itemsize
    return Code(text, dtype, Binding.PREFIX, code.reads, uncast=code if same_bits else None)


def literal(number: float, dtype: DType) -> Code:
    """The number, rounded or wrapped to the type."""
    if dtype == BOOL:
        return Code("true" if number else "false", BOOL, number=bool(number))
    if dtype.kind != "f":
        return _integer(int(number), dtype)
    with np.errstate(over="ignore"):
        value = dtype.type(number)
    if dtype == HALF:
        return replace(call("__float2half", HALF, literal(value, FLOAT)), number=float(value))
    if np.isfinite(value):
        text = str(abs(value)) + "f" * (dtype == FLOAT)
    elif np.isinf(value):
        text = "(double)" * (dtype == DOUBLE) + "INFINITY"
    else:
        bits = _integer(int(value.view(signed_type(dtype))), signed_type(dtype))
        function = "__int_as_float" if dtype == FLOAT else "__longlong_as_double"
        return Code(f"{function}({int(bits.number or 0):#x})", dtype, number=float(value))
    return _signed_literal(text, bool(np.signbit(value)), dtype, float(value))


def _signed_literal(digits: str, negative: bool, dtype: DType, number: float) -> Code:
    binding = Binding.PREFIX if negative or digits[0] == "(" else Binding.ATOM
    return Code("-" * negative + digits, dtype, binding, number=number)


def _integer(number: int, dtype: DType) -> Code:
    """One narrower than `int` is written as the `int` that C would promote it to."""
    limits = np.iinfo(dtype)
    number = (number - limits.min) % 2**limits.bits + limits.min
    suffix = {"uint32": "u", "int64": "LL", "uint64": "ULL"}.get(dtype.name, "")
    if number == limits.min < -(2**15):  # its magnitude is too large for the type
        return Code(f"{number + 1}{suffix} - 1", dtype, Binding.SUM, number=number)
    return _signed_literal(f"{abs(number)}{suffix}", number < 0, dtype, number)
