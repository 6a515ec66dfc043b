"""Buffers and statements, for the bodies of `te.extern` and of tensor intrinsics."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from xdsl.ir import Block, Region, SSAValue

from stepwell.dialects import tir
from stepwell.dialects.locations import hint_name
from stepwell.dialects.tir.builder import Scalar
from stepwell.dialects.types import scalar_type
from stepwell.support.errors import IRError
from stepwell.support.index import Index, product
from stepwell.te._expr import Emitter, IntImm, Operand, PrimExpr, as_expr, dtype_of, public_size
from stepwell.te._tensor import shape_of


class Stmt:
    """A statement. Like an expression, it is a recipe for ops."""

    def __init__(self, emit: Callable[[Emitter], object]) -> None:
        self._emit = emit


def emit_statement(statement: Any, emitter: Emitter) -> None:
    emitter.known = {}  # memory may have changed since the last statement
    if isinstance(statement, Stmt | PrimExpr):
        statement._emit(emitter)
    else:
        raise IRError(
            f"expected a statement, such as the result of ir_builder's get(), not {statement!r}"
        )


class Pointer:
    """The address of an element of a buffer, to pass to `call_extern`."""

    def __init__(self, buffer: Buffer, offset: Operand) -> None:
        self._buffer, self._offset = buffer, as_expr(offset)

    def _emit(self, emitter: Emitter) -> SSAValue:
        memory, dtype = self._buffer._memory(emitter), self._buffer._dtype
        if (offset := emitter.index(self._offset)) == 0:
            return memory
        return emitter.builder.insert(
            tir.ViewOp(memory, offset * dtype.itemsize, tir.BufferType([0], dtype))
        ).result


class Buffer:
    """A tensor's memory. With no `strides` it is dense and row-major."""

    _read_only = False
    elem_offset = IntImm(0)
    """Always 0, as `data` already points at the first element."""

    def __init__(
        self, shape: Sequence[Index], dtype: object, name: str, strides: Sequence[Index] = ()
    ) -> None:
        self.name, self._shape, self._dtype = name, tuple(shape), dtype_of(dtype)
        self._strides = list(strides) or [product(shape[axis + 1 :]) for axis in range(len(shape))]
        if len(self._strides) != len(shape):
            raise IRError(f"buffer {name} has {len(shape)} axes, but {len(strides)} strides")

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(public_size, self._shape))

    @property
    def strides(self) -> tuple[Any, ...]:
        return tuple(map(public_size, self._strides))

    @property
    def dtype(self) -> str:
        return self._dtype.name

    @property
    def data(self) -> Pointer:
        return Pointer(self, 0)

    def access_ptr(
        self, access_mask: object = "rw", ptr_type: str = "handle", *, offset: Operand = 0
    ) -> Pointer:
        """Every pointer is alike, so neither the mask nor the type can matter."""
        return Pointer(self, offset)

    def _memory(self, emitter: Emitter) -> SSAValue:
        if self not in emitter.bound:
            raise IRError(
                f"buffer {self.name} is used outside the body or scope that it belongs to"
            )
        memory: SSAValue = emitter.bound[self]
        return memory

    def _offset(self, indices: Any) -> list[PrimExpr]:
        """One index is a flat offset; several are a point."""
        point = list(map(as_expr, indices if isinstance(indices, tuple | list) else [indices]))
        if len(point) not in (1, len(self._shape)):
            raise IRError(
                f"buffer {self.name} has {len(self._shape)} axes, but is given {len(point)} indices"
            )
        return point

    def _address(self, emitter: Emitter, point: Sequence[PrimExpr]) -> list[Index]:
        strides = self._strides if len(point) == len(self._shape) else [1]
        return [sum(emitter.index(i) * stride for i, stride in zip(point, strides, strict=True))]

    def vload(self, begin: Any, dtype: object = None) -> PrimExpr:
        if dtype is not None and str(dtype) != self.dtype:
            raise IRError(
                f"buffer {self.name} holds {self.dtype}, not {dtype}; use astype, or for a vector "
                'a loop of kind "vectorize"'
            )
        point = self._offset(begin)

        def emit(emitter: Emitter) -> Scalar:
            return emitter.emit(
                tir.LoadOp(self._memory(emitter), self._address(emitter, point)), self._dtype
            )

        return PrimExpr(self._dtype, f"{self.name}{point}", emit)

    __getitem__ = vload
    __iter__ = None

    def vstore(self, begin: Any, value: Operand) -> Stmt:
        if self._read_only:
            raise IRError(f"buffer {self.name} is an input, so it cannot be written")
        point, stored = self._offset(begin), as_expr(value, self._dtype)
        if stored._dtype != self._dtype:
            raise IRError(
                f"buffer {self.name} holds {self.dtype}, but {stored} is {stored.dtype}; use astype"
            )

        def emit(emitter: Emitter) -> None:
            element = emitter.value(stored).value
            emitter.builder.insert(
                tir.StoreOp(element, self._memory(emitter), self._address(emitter, point))
            )

        return Stmt(emit)


def decl_buffer(
    shape: Any,
    dtype: object = None,
    name: str = "buffer",
    *,
    strides: Any = None,
    elem_offset: Any = None,
    scope: str = "",
    data_alignment: int = -1,
    offset_factor: int = 0,
) -> Buffer:
    """Describe a tensor's memory. A stride that is a `te.var` matches any stride.

    Only the alignment of one element is promised, and a buffer may start at any element.
    """
    kind = dtype_of(dtype or "float32")
    if elem_offset is not None and as_expr(elem_offset)._number not in (None, 0):
        raise IRError(f"buffer {name}: elem_offset is always 0, as its pointer moves instead")
    if scope not in ("", "global", "local"):
        raise IRError(f"buffer {name}: a CPU has no '{scope}' memory")
    if data_alignment > kind.itemsize:
        raise IRError(f"buffer {name}: data_alignment cannot be promised; use unaligned accesses")
    return Buffer(shape_of(shape), kind, name, shape_of(strides or ()))


def call_extern(dtype: object, func_name: str, *args: Any) -> Any:
    """Call a C function: one in the C library, or one linked in by the "import_llvm" pragma."""
    kind = None if dtype in ("", "void", "handle") else dtype_of(dtype)
    arguments = [a if isinstance(a, Pointer) else as_expr(a) for a in args]

    def emit(emitter: Emitter) -> Any:
        values = [
            a._emit(emitter) if isinstance(a, Pointer) else emitter.value(a).value
            for a in arguments
        ]
        op = tir.CallExternOp(func_name, values, [] if kind is None else [scalar_type(kind)])
        return emitter.builder.insert(op) if kind is None else emitter.emit(op, kind)

    return Stmt(emit) if kind is None else PrimExpr(np.dtype(kind), f"{func_name}(...)", emit)


def tvm_storage_sync(storage_scope: str) -> Stmt:
    """A barrier: every thread of a GPU's block waits for the others, and sees what they wrote."""
    if storage_scope != "shared":
        raise IRError(f"only a block's threads can wait, with 'shared', not '{storage_scope}'")
    return Stmt(lambda emitter: emitter.builder.insert(tir.BarrierOp()))


def call_intrin(dtype: object, func_name: str, *args: Any) -> Stmt:
    """The older spelling of `tvm_storage_sync`, which is the only intrinsic that has a name."""
    if func_name != "tir.tvm_storage_sync" or len(args) != 1:
        raise IRError(
            f"'{func_name}' is not supported: the one intrinsic is tir.tvm_storage_sync, of a "
            "scope; use the function of that name in stepwell.tir, or call_extern"
        )
    return tvm_storage_sync(*args)


def region_of(statement: Any, buffers: Sequence[Buffer], types: Sequence[tir.BufferType]) -> Region:
    """A block that takes these buffers and runs the statement."""
    block = Block(arg_types=types)
    emitter = Emitter(block)
    for buffer, argument, type_ in zip(buffers, block.args, types, strict=True):
        hint_name(argument, buffer.name)
        emitter.bound[buffer] = argument
        if type_.rank != 1:
            flat = emitter.builder.insert(tir.ViewOp(argument, 0, type_.with_shape([type_.size])))
            hint_name(flat.result, buffer.name)
            emitter.bound[buffer] = flat.result
    emit_statement(statement, emitter)
    if emitter.tensors:
        name = next(iter(emitter.tensors.values())).name
        raise IRError(f"a statement reads tensor {name}; make it an input, and read its buffer")
    return Region(block)
