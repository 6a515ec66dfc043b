"""Scalar expressions. An expression is a recipe: it emits its ops into the body that uses it."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, cast

import numpy as np
from xdsl.builder import Builder
from xdsl.dialects import math
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint

from stepwell.dialects import tir
from stepwell.dialects.tir.builder import BOOL, Scalar, ScalarBuilder, constant_of
from stepwell.dialects.types import ELEMENT_TYPES, DType
from stepwell.support.errors import IRError
from stepwell.support.index import (
    Index,
    format_index,
    maximum,
    minimum,
    substitute,
    variable,
    variables_of,
)

INT32, FLOAT32 = np.dtype("int32"), np.dtype("float32")


def _staying_whole(name: str) -> Any:
    def method(self: int, other: Any) -> Any:
        result = getattr(int, name)(self, other)
        return IntImm(result) if isinstance(result, int) else result

    return method


class IntImm(int):
    """A whole number, which TVM's scripts may also read as `.value`."""

    def __new__(cls, dtype: Any, value: int | None = None) -> Any:
        """`IntImm(3)` is a size. TVM's `IntImm("int64", 3)` is a constant of that type."""
        return super().__new__(cls, dtype) if value is None else const(value, dtype)

    @property
    def value(self) -> int:
        return int(self)

    dtype = "int32"

    def astype(self, dtype: object) -> PrimExpr:
        return const(int(self)).astype(dtype)

    __add__, __sub__, __mul__ = map(_staying_whole, ("__add__", "__sub__", "__mul__"))
    __floordiv__, __mod__ = map(_staying_whole, ("__floordiv__", "__mod__"))


class Key:
    """Stands for an axis or a loop counter inside an index expression."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name


def dtype_of(name: object) -> DType:
    try:
        dtype = np.dtype({"int": "int32", "float": "float32", "uint1": "bool"}.get(str(name), name))  # type: ignore[call-overload]
    except TypeError:
        dtype = None
    if dtype not in ELEMENT_TYPES:
        raise IRError(
            f"element type '{name}' is not supported; use one of "
            f"{', '.join(map(str, ELEMENT_TYPES))}"
        )
    return cast(DType, dtype)


class Emitter(ScalarBuilder):
    """Emits expressions into a block. `bound` says what the axes and buffers there are."""

    def __init__(self, block: Block) -> None:
        super().__init__(Builder(InsertPoint.at_end(block)))
        self.bound: dict[Any, Any] = {}
        self.tensors: dict[SSAValue, Any] = {}
        """The tensors that were read, in order."""
        self.known: dict[PrimExpr, Scalar] = {}

    @contextmanager
    def inside(self, block: Block) -> Iterator[None]:
        outside, self.known = self.known, dict(self.known)
        with super().inside(block):
            yield
        self.known = outside

    def value(self, expr: PrimExpr) -> Scalar:
        if expr not in self.known:
            self.known[expr] = expr._emit(self)
        return self.known[expr]

    def resolve(self, index: Index) -> Index:
        for key in variables_of(index):
            if isinstance(key, Key) and key not in self.bound:
                raise IRError(
                    f"axis {key} is used outside its compute or loop; a reduce_axis can be used "
                    "only inside te.sum or another reducer over it"
                )
        return substitute(
            index, {k: self.bound[k] for k in variables_of(index) if isinstance(k, Key)}
        )

    def index(self, expr: PrimExpr) -> Index:
        if expr._index is not None:
            return self.resolve(expr._index)
        if expr._dtype.kind == "f":
            raise IRError(
                f"an index must be an integer, but {expr} is {expr.dtype}; divide with //"
            )
        return self.value(expr).as_index()

    def choose(
        self,
        condition: PrimExpr,
        then: Callable[[], Sequence[Scalar]],
        otherwise: Callable[[], Sequence[Scalar]],
    ) -> list[Scalar]:
        """Evaluate one side only."""
        holds, blocks = self.value(condition.astype("bool")), (Block(), Block())
        for block, branch in zip(blocks, (then, otherwise), strict=True):
            with self.inside(block):
                results = branch()
                self.builder.insert(tir.YieldOp(*(result.value for result in results)))
        op = self.builder.insert(tir.IfOp(holds.value, *blocks, [r.value.type for r in results]))
        return [Scalar(self, v, r.dtype) for v, r in zip(op.results, results, strict=True)]


def _binary(symbol: str, reflected: bool = False) -> Callable[[PrimExpr, Any], PrimExpr]:
    def method(self: PrimExpr, other: Any) -> PrimExpr:
        if (
            not isinstance(other, PrimExpr | numbers.Real | np.bool_)
            and getattr(other, "ndim", 1) != 0
        ):
            return NotImplemented  # type: ignore[no-any-return]
        return binary(symbol, *((other, self) if reflected else (self, other)))

    return method


class PrimExpr:
    """A scalar expression. Python's operators build larger ones."""

    __array_ufunc__ = None  # so that a NumPy number on the left defers to this class

    def __init__(
        self,
        dtype: DType,
        text: str,
        emit: Callable[[Emitter], Scalar],
        index: Index | None = None,
        conditions: Sequence[Index] | None = None,
        number: float | None = None,
    ) -> None:
        self._dtype, self._emit, self._number = dtype, emit, number
        self._text = text if len(text) < 400 else text[:400] + "..."
        self._index = index
        """The same value as an index expression, if it is one."""
        self._conditions = conditions
        """The same truth as indices that must not be negative, if it is such a test."""
        self._truth = None if number is None else bool(number)

    @property
    def dtype(self) -> str:
        return self._dtype.name

    @property
    def value(self) -> float:
        if self._number is None:
            raise IRError(f"{self} is not a constant")
        return self._number

    def __int__(self) -> int:
        return int(self.value)

    def __repr__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return id(self)

    def __bool__(self) -> bool:
        if self._truth is None:
            raise IRError(
                f"{self} has no truth value yet; use te.all, te.any and te.if_then_else in place "
                "of Python's and, or, if and chained comparisons"
            )
        return self._truth

    def astype(self, dtype: object) -> PrimExpr:
        wanted = dtype_of(dtype)
        if wanted == self._dtype:
            return self
        if self._number is not None and (wanted.kind == "f" or self._dtype.kind != "f"):
            return const(np.asarray(self._number).astype(wanted).item(), wanted)
        if self._index is not None and wanted.kind == "i" and wanted.itemsize >= INT32.itemsize:
            return of_index(self._index, wanted)
        return PrimExpr(wanted, f"{wanted}({self})", lambda e: e.value(self).astype(wanted))

    def equal(self, other: Operand) -> PrimExpr:
        return binary("==", self, other)

    def __eq__(self, other: object) -> PrimExpr:  # type: ignore[override]
        return self._compare_identity("==", other, self is other)

    def __ne__(self, other: object) -> PrimExpr:  # type: ignore[override]
        return self._compare_identity("!=", other, self is not other)

    def _compare_identity(self, symbol: str, other: object, truth: bool) -> PrimExpr:
        """For axes and sizes, Python's `in` and `index` get identity, as they do in TVM."""
        result = _binary(symbol)(self, other)
        if isinstance(other, PrimExpr) and result._truth is None:
            if self is other or self._index is not None or other._index is not None:
                result._truth = truth
        return result

    def __neg__(self) -> PrimExpr:
        return 0 - self if self._dtype.kind != "f" else apply("-", operator.neg, self)

    def __invert__(self) -> PrimExpr:
        if self._conditions is not None and len(self._conditions) == 1:
            return of_conditions([-1 - self._conditions[0]], f"~{self}")
        _require_integer("~", self._dtype)
        return apply("~", operator.invert, self)

    __add__, __radd__ = _binary("+"), _binary("+", True)
    __sub__, __rsub__ = _binary("-"), _binary("-", True)
    __mul__, __rmul__ = _binary("*"), _binary("*", True)
    __truediv__, __rtruediv__ = _binary("/"), _binary("/", True)
    __floordiv__, __rfloordiv__ = _binary("//"), _binary("//", True)
    __mod__, __rmod__ = _binary("%"), _binary("%", True)
    __lshift__, __rlshift__ = _binary("<<"), _binary("<<", True)
    __rshift__, __rrshift__ = _binary(">>"), _binary(">>", True)
    __and__, __rand__ = _binary("&"), _binary("&", True)
    __or__, __ror__ = _binary("|"), _binary("|", True)
    __xor__, __rxor__ = _binary("^"), _binary("^", True)
    __lt__, __gt__ = _binary("<"), _binary("<", True)
    __le__, __ge__ = _binary("<="), _binary("<=", True)


Operand: TypeAlias = Any
"""An expression, a Python or NumPy number, or a tensor with no axes."""


def const(value: float, dtype: object = None) -> PrimExpr:
    """A constant; by default a bool, an int32 (int64 if it must be) or a float32."""
    if isinstance(value, PrimExpr):
        value = value.value
    if dtype is None and isinstance(value, np.generic):
        dtype = value.dtype
    elif dtype is None:
        fits = "int32" if isinstance(value, int) and -(2**31) <= value < 2**31 else "int64"
        dtype = "bool" if isinstance(value, bool) else fits if isinstance(value, int) else "float32"
    kind = dtype_of(dtype)
    if kind.kind in "iu" and not np.iinfo(kind).min <= value <= np.iinfo(kind).max:
        raise IRError(f"the constant {value} does not fit {kind}")
    with np.errstate(over="ignore"):
        number = np.asarray(value).astype(kind).item()
    index = number if kind.kind == "i" and kind.itemsize >= INT32.itemsize else None
    conditions = [int(number) - 1] if kind == BOOL else None
    return PrimExpr(kind, str(value), lambda e: e.constant(number, kind), index, conditions, number)


def as_expr(value: Operand, like: DType | None = None) -> PrimExpr:
    """A plain number takes the type `like`, if it is of that kind and fits."""
    if isinstance(value, PrimExpr):
        return value
    if isinstance(value, numbers.Real | np.bool_):
        number: Any = value.item() if isinstance(value, np.generic) else value
        if like is not None and like.kind in "iu" and isinstance(number, int):
            like = like if np.iinfo(like).min <= number <= np.iinfo(like).max else None
        elif like is not None and like.kind != "f":
            like = None
        if like is None and isinstance(value, np.generic) and value.dtype.kind != "f":
            return const(number, value.dtype)
        return const(number, like)
    if getattr(value, "ndim", None) == 0 and callable(value):
        return as_expr(value())
    raise IRError(f"expected a number or a scalar expression, not {value!r}")


def of_index(index: Index, dtype: DType = INT32) -> PrimExpr:
    if isinstance(index, int):
        return const(index, dtype if -(2**31) <= index < 2**31 else "int64")
    text = format_index(
        index, lambda key: str(key).partition(".")[0] if isinstance(key, str) else str(key)
    )
    return PrimExpr(dtype, text, lambda e: e.index_value(e.resolve(index), dtype), index)


def of_conditions(conditions: Sequence[Index], text: str) -> PrimExpr:
    if all(isinstance(condition, int) for condition in conditions):
        return const(all(isinstance(c, int) and c >= 0 for c in conditions))

    def emit(emitter: Emitter) -> Scalar:
        return emitter.emit(tir.TestOp(list(map(emitter.resolve, conditions))), BOOL)

    return PrimExpr(BOOL, text, emit, conditions=conditions)


def size_of(extent: Operand) -> Index:
    """An extent: a whole number, even as a float, or an expression of size variables."""
    if isinstance(extent, numbers.Real) and float(extent).is_integer():
        return int(float(extent)) if not isinstance(extent, numbers.Integral) else int(extent)
    index = extent._index if isinstance(extent, PrimExpr) else None
    if index is None or any(isinstance(key, Key) for key in variables_of(index)):
        hint = "; for a range that depends on an axis, give the reducer a `where`" * (
            index is not None
        )
        raise IRError(
            f"a size must be a whole number or an expression of te.var, not {extent!r}{hint}"
        )
    return index


def public_size(extent: Index) -> IntImm | PrimExpr:
    return IntImm(extent) if isinstance(extent, int) else of_index(extent)


def unify(*operands: Operand) -> list[PrimExpr]:
    """Convert to one type: a float if any is, else the widest, and unsigned on a tie."""

    def common(dtypes: Sequence[DType]) -> DType | None:
        return max(
            dtypes,
            key=lambda t: (t.kind == "f", t != BOOL, t.itemsize, t.kind == "u"),
            default=None,
        )

    plain = numbers.Real | np.bool_
    like = common([as_expr(o)._dtype for o in operands if not isinstance(o, plain)])
    exprs = [as_expr(operand, like) for operand in operands]
    dtype = common([expr._dtype for expr in exprs])
    if dtype is not None and dtype.kind == "u" and any((e._number or 0) < 0 for e in exprs):
        raise IRError(f"a negative constant cannot be used with {dtype}; use astype to widen it")
    return [expr.astype(dtype) for expr in exprs]


def apply(
    name: str, function: Callable[..., Scalar], *operands: PrimExpr, dtype: DType | None = None
) -> PrimExpr:
    text = (
        f"({operands[0]} {name} {operands[-1]})"
        if len(operands) == 2 and not name[0].isalpha()
        else f"{name}({', '.join(map(str, operands))})"
    )
    return PrimExpr(dtype or operands[0]._dtype, text, lambda e: function(*map(e.value, operands)))


def _floor_divide(a: Scalar, b: Scalar) -> Scalar:
    quotient = a / b
    if a.dtype.kind != "i":
        return quotient.apply(math.FloorOp) if a.dtype.kind == "f" else quotient
    rest = a - quotient * b
    return (rest.differs(0) & b.differs(0) & (rest < 0).differs(b < 0)).select(
        quotient - 1, quotient
    )


def _floor_modulo(a: Scalar, b: Scalar) -> Scalar:
    if a.dtype.kind != "f":
        return a - _floor_divide(a, b) * b
    rest = call_libm("fmod", a, b)  # exact, where a product with the quotient would round
    return (rest.differs(0) & (rest < 0).differs(b < 0)).select(rest + b, rest)


def call_libm(name: str, first: Scalar, *others: Scalar) -> Scalar:
    symbol, values = name + "f" * (first.dtype.itemsize == 4), [x.value for x in (first, *others)]
    return first.ops.emit(tir.CallExternOp(symbol, values, [first.value.type]), first.dtype)


def _shift(a: Scalar, b: Scalar, shift: Callable[[Scalar, Scalar], Scalar]) -> Scalar:
    """As in NumPy, shifting by the width or more shifts everything out."""
    last = 8 * a.dtype.itemsize - 1
    if (amount := constant_of(b.value)) is not None and 0 <= amount <= last:
        return shift(a, b)
    return ((b < 0) | (b > last)).select(
        shift(shift(a, a.like(last)), a.like(1)), shift(a, b & last)
    )


_ON_VALUES: dict[str, Callable[[Scalar, Scalar], Scalar]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": _floor_divide,
    "%": _floor_modulo,
    "<<": lambda a, b: _shift(a, b, operator.lshift),
    ">>": lambda a, b: _shift(a, b, operator.rshift),
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "<": operator.lt,
    "<=": operator.le,
    "==": Scalar.equals,
    "!=": Scalar.differs,
    "min": Scalar.minimum,
    "max": Scalar.maximum,
}
_ON_INDICES: dict[str, Callable[[Any, Any], Index]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": minimum,
    "max": maximum,
}
_AS_CONDITIONS: dict[str, Callable[[Index], list[Index]]] = {
    "<": lambda gap: [gap - 1],
    "<=": lambda gap: [gap],
    "==": lambda gap: [gap, -gap],
}


def _require_integer(symbol: str, dtype: DType) -> None:
    if dtype.kind == "f":
        raise IRError(f"{symbol} needs integers or conditions, not {dtype}")


def binary(symbol: str, left: Operand, right: Operand) -> PrimExpr:
    a, b = unify(left, right)
    text = f"({a} {symbol} {b})"
    if symbol == "/" and a._dtype.kind != "f":
        raise IRError(
            f"{text} divides integers, which is ambiguous; use //, te.truncdiv, or astype"
        )
    if a._dtype == BOOL and symbol in ("+", "-", "//", "%"):
        raise IRError(f"{text} does arithmetic on conditions; use astype to count them")
    if symbol in ("<<", ">>", "&", "|", "^"):
        _require_integer(symbol, a._dtype)
    if a._index is not None and b._index is not None:
        # The index algebra divides only by a positive number or by one size.
        positive = (
            b._index > 0
            if isinstance(b._index, int)
            else b._index
            in map(variable, (k for k in variables_of(b._index) if isinstance(k, str)))
        )
        if symbol in _ON_INDICES and (symbol not in ("//", "%") or positive):
            return of_index(_ON_INDICES[symbol](a._index, b._index), a._dtype)
        if symbol in _AS_CONDITIONS:
            return of_conditions(_AS_CONDITIONS[symbol](b._index - a._index), text)
    if symbol == "&" and a._conditions is not None and b._conditions is not None:
        return of_conditions([*a._conditions, *b._conditions], text)
    return apply(
        symbol, _ON_VALUES[symbol], a, b, dtype=BOOL if symbol in (*_AS_CONDITIONS, "!=") else None
    )
