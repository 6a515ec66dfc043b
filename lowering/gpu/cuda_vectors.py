"""Vectors in CUDA C. A GPU computes lane by lane, and only moves them whole."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from stepwell.dialects.types import DType
from stepwell.lowering.gpu.cuda_expressions import Binding, Code, call, cast, composed, type_name

BUILT_IN_VECTORS = {
    ("float32", 2): "float2",
    ("float32", 4): "float4",
    ("float64", 2): "double2",
    ("int32", 2): "int2",
    ("int32", 4): "int4",
}


class Packed(NamedTuple):
    """One expression for a whole vector."""

    code: Code
    lanes: int


Value: TypeAlias = Code | Packed | list[Code]
"""A scalar, or a vector: whole, or with an expression for each lane."""


def vector_name(dtype: DType, lanes: int) -> str:
    return BUILT_IN_VECTORS.get((dtype.name, lanes), f"Vector<{type_name(dtype)}, {lanes}>")


def _exactly_typed(code: Code) -> str:
    """C promotes a choice of narrow integers to `int`, and braces forbid narrowing it again."""
    promoted = code.dtype.kind in "iu" and code.dtype.itemsize < 4
    if promoted and code.binding is Binding.CHOICE:
        return f"({type_name(code.dtype)})({code.text})"
    return code.text


def pack(lanes: Sequence[Code], dtype: DType) -> Packed:
    name, lanes = vector_name(dtype, len(lanes)), [cast(lane, dtype) for lane in lanes]
    if (dtype.name, len(lanes)) in BUILT_IN_VECTORS:
        return Packed(call(f"make_{name}", dtype, *lanes), len(lanes))
    text = f"{name}{{{', '.join(map(_exactly_typed, lanes))}}}"
    return Packed(composed(text, dtype, Binding.ATOM, lanes), len(lanes))


def unpack(vector: Packed) -> list[Code]:
    code, count = vector
    built_in = (code.dtype.name, count) in BUILT_IN_VECTORS
    members = "xyzw"[:count] if built_in else [f"lane[{k}]" for k in range(count)]
    whole = code.within(Binding.ATOM)
    return [Code(f"{whole}.{member}", code.dtype, reads=code.reads) for member in members]


def parts_of(value: Value) -> list[Code]:
    if isinstance(value, Packed):
        return [value.code]
    return [value] if isinstance(value, Code) else value


def whole(value: Value, dtype: DType) -> Code:
    """One expression, whose scalar or lanes have this type."""
    if isinstance(value, Code):
        return cast(value, dtype)
    if isinstance(value, Packed) and value.code.dtype == dtype:
        return value.code
    return pack(unpack(value) if isinstance(value, Packed) else value, dtype).code
