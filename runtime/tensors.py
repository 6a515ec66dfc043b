"""A model's inputs and outputs, whose sizes may be symbols."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from stepwell.support.errors import InputError
from stepwell.support.index import Index, substitute, variable, variables_of
from stepwell.support.index.encoding import from_json
from stepwell.support.limits import MAX_SYMBOL

Array = NDArray[Any]
_KINDS = {"f": "floating-point", "i": "integer", "u": "integer", "b": "boolean"}


def _listed(shape: Sequence[Index]) -> str:
    return "[" + ", ".join(map(str, shape)) + "]"


class TensorInfo(NamedTuple):
    name: str
    shape: tuple[Index, ...]
    dtype: np.dtype[Any]

    @classmethod
    def from_json(cls, entry: Mapping[str, Any]) -> "TensorInfo":
        return cls(entry["name"], tuple(map(from_json, entry["shape"])), np.dtype(entry["dtype"]))

    @property
    def symbols(self) -> list[str]:
        return variables_of(*self.shape)

    @property
    def dims(self) -> tuple[int, ...]:
        """The shape, which must be fixed."""
        if self.symbols:
            raise InputError(
                f"input '{self.name}' has shape {_listed(self.shape)}, so it cannot be made up; "
                "give an array for it"
            )
        return tuple(size for size in self.shape if isinstance(size, int))

    @property
    def nbytes(self) -> int:
        return math.prod(self.dims) * self.dtype.itemsize

    def with_sizes(self, sizes: Mapping[str, int]) -> "TensorInfo":
        return self._replace(shape=tuple(substitute(size, sizes) for size in self.shape))

    def check(self, value: ArrayLike) -> Array:
        """`value` as an array that can be copied to this input with its meaning intact."""
        try:
            array = np.asarray(value)
        except ValueError as error:
            raise InputError(f"input '{self.name}' is not an array: {error}") from None
        if _KINDS.get(array.dtype.kind) != _KINDS[self.dtype.kind]:
            raise InputError(
                f"input '{self.name}' must be {_KINDS[self.dtype.kind]} ({self.dtype}), "
                f"but is {array.dtype}"
            )
        if array.shape != self.shape and (
            array.ndim != len(self.shape)
            or any(
                size != given if isinstance(size, int) else given > MAX_SYMBOL
                for size, given in zip(self.shape, array.shape, strict=True)
            )
        ):
            raise InputError(
                f"input '{self.name}' must have shape {_listed(self.shape)}, "
                f"but has {list(array.shape)}"
            )
        if self.dtype.kind in "iu" and array.size and not np.can_cast(array.dtype, self.dtype):
            limits = np.iinfo(self.dtype)
            if int(array.min()) < limits.min or int(array.max()) > limits.max:
                raise InputError(f"input '{self.name}' has values that do not fit {self.dtype}")
        return array


def bind_sizes(given: Sequence[tuple[TensorInfo, tuple[int, ...]]]) -> dict[str, int]:
    """The symbols' values, from the shapes that these inputs have, which must agree."""
    sizes, sources = dict[str, int](), dict[str, str]()
    for tensor, shape in given:
        for extent, size in zip(tensor.shape, shape, strict=True):
            for symbol in variables_of(extent):
                if extent == variable(symbol) and symbol not in sizes:
                    sizes[symbol], sources[symbol] = size, tensor.name
    for tensor, shape in given:
        try:
            expected = tensor.with_sizes(sizes)
            fits = bool(expected.symbols) or expected.shape == shape
        except ValueError:  # a size that divides is zero
            fits = False
        if not fits:
            where = ", ".join(f"{s} = {sizes[s]} from '{sources[s]}'" for s in tensor.symbols)
            raise InputError(
                f"input '{tensor.name}' must have shape {_listed(tensor.shape)}, with {where}, "
                f"but has {list(shape)}"
            )
    return sizes
