"""Giving each input of a model a shape, of numbers or of symbols."""

import operator
import re
import warnings
from collections.abc import Mapping, Sequence

import onnx

from stepwell.dialects.index_syntax import RESERVED_WORDS
from stepwell.dialects.module import fresh_name
from stepwell.dialects.relay import TensorType
from stepwell.dialects.types import DType
from stepwell.frontend.onnx.files import dtype_of
from stepwell.support.errors import InputError, ModelError, StepwellWarning, suggest
from stepwell.support.index import Index, variable

Dimension = int | str
"""A size, or the name of a symbolic one."""

_UNNAMED = "?"


def input_types(
    inputs: Sequence[onnx.ValueInfoProto], given: Mapping[str, Sequence[int]], dynamic: bool
) -> dict[str, TensorType]:
    """The type of each input. A symbol bound on one input is bound on all of them."""
    declared = {info.name: _declared_shape(info) for info in inputs}
    shapes: dict[str, list[Dimension]] = {}
    symbols: dict[Dimension, int] = {}
    for name, sizes in given.items():
        if name not in declared:
            raise InputError(f"the model has no input '{name}'" + suggest(name, declared))
        shape = _checked_shape(name, sizes, declared[name])
        shapes[name] = list(shape)
        symbols |= {d: s for d, s in zip(declared[name] or (), shape, strict=False) if _is_named(d)}
    for name, dimensions in declared.items():
        if name not in shapes:
            known = [symbols.get(dimension, dimension) for dimension in dimensions or ()]
            shapes[name] = ["..."] if dimensions is None else known

    if dynamic and all(name in given or declared[name] is not None for name in declared):
        symbolic = _with_symbols({name: shapes[name] for name in declared})
        return {info.name: TensorType(symbolic[info.name], input_dtype(info)) for info in inputs}
    others = {d for shape in shapes.values() for d in shape[1:] if _is_named(d)} | {"..."}
    batched = [n for n, s in shapes.items() if s and isinstance(s[0], str) and s[0] not in others]
    for name in () if dynamic else batched:
        shapes[name][0] = 1
    flag = '--input-shapes "' + " ".join(f"{n}:{_format(shapes[n])}" for n in declared) + '"'
    for name, dimensions in shapes.items():
        unbound = [d for d in dimensions if isinstance(d, str)]
        if unbound and (declared[name] is None or not dynamic):
            what = "shape" if declared[name] is None else "size for " + ", ".join(unbound)
            raise InputError(
                f"input '{name}' has no fixed {what}; pass {flag} with the numbers filled in "
                "(from Python, the shape argument)"
                + ", or --dynamic to serve every size"
                * (declared[name] is not None)
            )
    if batched:
        listed = ", ".join(f"'{name}'" for name in batched)
        message = f"the batch size of {listed} is not fixed, so it is 1; to choose, pass {flag}"
        warnings.warn(message, StepwellWarning, stacklevel=4)
    return {
        info.name: TensorType(map(int, shapes[info.name]), input_dtype(info)) for info in inputs
    }


def _with_symbols(shapes: Mapping[str, Sequence[Dimension]]) -> dict[str, list[Index]]:
    """A name is only a name, even "past + 1". Each unnamed dimension is a symbol of its own."""
    taken, symbols = set(RESERVED_WORDS), dict[str, Index]()

    def size_of(dimension: Dimension, otherwise: str) -> Index:
        if isinstance(dimension, int):
            return dimension
        if dimension in symbols:
            return symbols[dimension]
        words = re.findall(r"\w+", dimension if _is_named(dimension) else otherwise, re.ASCII)
        symbol = variable(fresh_name(re.sub(r"^(?=\d|$)", "n", "_".join(words)), taken))
        return symbols.setdefault(dimension, symbol) if _is_named(dimension) else symbol

    return {
        name: [size_of(dimension, f"{name}_{axis}") for axis, dimension in enumerate(shape)]
        for name, shape in shapes.items()
    }


def _is_named(dimension: Dimension) -> bool:
    return isinstance(dimension, str) and dimension != _UNNAMED


def _format(shape: Sequence[Dimension]) -> str:
    return "[" + ",".join(map(str, shape)) + "]"


def _require_tensor(info: onnx.ValueInfoProto) -> None:
    if not info.type.HasField("tensor_type"):
        raise ModelError(f"input '{info.name}' is not a tensor; only tensors are supported")


def _declared_shape(info: onnx.ValueInfoProto) -> list[Dimension] | None:
    _require_tensor(info)
    if not info.type.tensor_type.HasField("shape"):
        return None
    return [
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else d.dim_param or _UNNAMED
        for d in info.type.tensor_type.shape.dim
    ]


def _checked_shape(name: str, sizes: Sequence[int], declared: list[Dimension] | None) -> list[int]:
    try:
        shape = [operator.index(size) for size in sizes]
    except TypeError:
        shape = [-1]
    if min(shape, default=0) < 0:
        raise InputError(f"the shape of input '{name}' must list sizes, but is {sizes!r}")
    if declared is not None and (
        len(declared) != len(shape)
        or any(isinstance(d, int) and d != size for d, size in zip(declared, shape, strict=True))
    ):
        raise InputError(
            f"the model declares input '{name}' as {_format(declared)}, "
            f"which {_format(shape)} does not fit"
        )
    return shape


def input_dtype(info: onnx.ValueInfoProto) -> DType:
    _require_tensor(info)
    try:
        return dtype_of(info.type.tensor_type.elem_type)
    except ModelError as error:
        raise ModelError(f"input '{info.name}': {error}") from None
