"""The types of Relay expressions, and the checks of the arguments that make them."""

from __future__ import annotations

import itertools
import numbers
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from xdsl.dialects.builtin import FunctionType
from xdsl.ir import Attribute

from stepwell._callers import at_caller
from stepwell.dialects import relay
from stepwell.dialects.types import ELEMENT_TYPES, DType
from stepwell.support import index
from stepwell.support.errors import IRError
from stepwell.support.index import Index

_serials = itertools.count()


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, tuple | list | range | np.ndarray) else [value]


def integers(value: Any, name: str) -> list[int]:
    """A whole number, or a sequence of them."""
    if not all(isinstance(number, numbers.Integral) for number in _listed(value)):
        raise IRError(f"{name} must be whole numbers, not {value!r}")
    return [int(number) for number in _listed(value)]


def _size(given: Any) -> Index | None:
    if isinstance(given, numbers.Integral):
        return int(given)
    if isinstance(given, str) and re.fullmatch(r"[A-Za-z_]\w*", given, re.ASCII):
        return index.variable(given)
    symbolic = getattr(given, "_index", given)  # a te.var has one
    return symbolic if isinstance(symbolic, index.Expr) else None


def sizes(value: Any, name: str) -> list[Index]:
    """Like `integers`, but a size may be a symbol or its name."""
    found = [size for size in map(_size, _listed(value)) if size is not None]
    if len(found) < len(_listed(value)) or isinstance(value, str):
        raise IRError(f"{name} must be whole numbers, names or relay.Any(), not {value!r}")
    return found


def unique_name(stem: str) -> str:
    return f"{stem}_{next(_serials)}"


def any_size() -> Index:
    """A size that only the run tells. Each call gives a symbol that is equal only to itself."""
    return index.variable(unique_name("any"))


def element_type(dtype: Any) -> DType:
    try:
        if dtype is not None and np.dtype(dtype) in ELEMENT_TYPES:
            return np.dtype(dtype)  # type: ignore[no-any-return]
    except TypeError:
        pass
    raise IRError(f"element type '{dtype}' is not one of {', '.join(map(str, ELEMENT_TYPES))}")


@dataclass(init=False, unsafe_hash=True)
class TensorType:
    """A shape, whose sizes may be symbols, and an element type."""

    shape: tuple[Any, ...]
    dtype: str

    def __init__(self, shape: Sequence[Any], dtype: Any = "float32") -> None:
        with at_caller("TensorType"):
            self.shape, self.dtype = tuple(sizes(shape, "a shape")), element_type(dtype).name
            self._type = relay.TensorType(self.shape, self.dtype)

    @staticmethod
    def _of(type_: relay.TensorType) -> TensorType:
        return TensorType(type_.shape, type_.dtype)

    @property
    def concrete_shape(self) -> tuple[int, ...]:
        with at_caller("concrete_shape"):
            return self._type.static_shape


class TupleType(NamedTuple):
    fields: list[Type]


class FuncType(NamedTuple):
    arg_types: list[Type]
    ret_type: Type


Type: TypeAlias = TensorType | TupleType | FuncType
Nesting: TypeAlias = "int | list[Nesting]"
"""How values are grouped in tuples: a list for each tuple, and 1 for anything else."""


def nesting_of(type_: Type) -> Nesting:
    return list(map(nesting_of, type_.fields)) if isinstance(type_, TupleType) else 1


def ir_types(*types: Type) -> list[Attribute]:
    """The IR has no tuples, so it lists their fields."""
    found: list[Attribute] = []
    for type_ in types:
        if isinstance(type_, TensorType):
            found.append(type_._type)
        elif isinstance(type_, TupleType):
            found += ir_types(*type_.fields)
        elif isinstance(type_, FuncType):
            inputs, outputs = ir_types(*type_.arg_types), ir_types(type_.ret_type)
            found.append(FunctionType.from_lists(inputs, outputs))
        else:
            raise IRError(f"expected a TensorType, a TupleType or a FuncType, not {type_!r}")
    return found


def type_from(type_: Attribute) -> TensorType | FuncType:
    if isinstance(type_, relay.TensorType):
        return TensorType._of(type_)
    if not isinstance(type_, FunctionType):
        raise IRError("the module works on buffers, so it is no longer Relay; use astext")
    results = list[Type](map(type_from, type_.outputs))
    result = results[0] if len(results) == 1 else TupleType(results)
    return FuncType(list(map(type_from, type_.inputs)), result)


def spelt(type_: Type) -> str:
    """For a message."""
    if isinstance(type_, TupleType):
        return "(" + ", ".join(map(spelt, type_.fields)) + ")"
    return str(*ir_types(type_))
