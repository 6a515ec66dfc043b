"""Tensors computed by statements, and tensor intrinsics."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from xdsl.ir import Block, Region, SSAValue

from stepwell._callers import at_caller, caller_location
from stepwell.dialects import relay, te, tir
from stepwell.dialects.locations import stamp
from stepwell.support.errors import IRError
from stepwell.te._buffers import Buffer, region_of
from stepwell.te._expr import dtype_of
from stepwell.te._tensor import ComputeOp, ExternOp, Operation, PlaceholderOp, Tensor, shape_of


def _buffer_for(tensor: Tensor) -> Buffer:
    return Buffer(tensor._type.shape, tensor.dtype, tensor.name)


def _as_input(buffer: Buffer) -> Buffer:
    buffer._read_only = True
    return buffer


def extern(
    shape: Any,
    inputs: Sequence[Tensor],
    fcompute: Callable[[list[Buffer], list[Buffer]], Any],
    name: str = "extern",
    dtype: Any = None,
    tag: str = "",
    attrs: Any = None,
) -> Any:
    """Tensors that the statement `fcompute(input_buffers, output_buffers)` fills.

    `shape` is one shape, or a list of them. `dtype` is by default that of the inputs.
    """
    with at_caller(f"extern {name}"):
        if not isinstance(inputs, tuple | list) or not all(isinstance(t, Tensor) for t in inputs):
            raise IRError(f"its inputs must be a list of tensors, not {inputs!r}")
        several = isinstance(shape, tuple | list) and shape and isinstance(shape[0], tuple | list)
        shapes = list(map(shape_of, shape if several else [shape]))
        if dtype is None and len(kinds := {tensor.dtype for tensor in inputs}) != 1:
            raise IRError("its element type cannot be told from the inputs; pass dtype")
        dtypes = dtype if isinstance(dtype, tuple | list) else [dtype or kinds.pop()] * len(shapes)
        if len(dtypes) != len(shapes):
            raise IRError(f"has {len(shapes)} shapes, but {len(dtypes)} element types")
        ins = [_as_input(_buffer_for(tensor)) for tensor in inputs]
        outs = [Buffer(s, dtype_of(t), name) for s, t in zip(shapes, dtypes, strict=True)]
        types = [tir.BufferType(buffer._shape, buffer._dtype) for buffer in ins + outs]
        body = region_of(fcompute(ins, outs), ins + outs, types)
    results = [relay.TensorType(buffer._shape, buffer._dtype) for buffer in outs]
    op = te.ExternOp([tensor._value for tensor in inputs], results, body)
    stamp(op, caller_location())
    operation = ExternOp(name, op.results, inputs, tag=tag)
    operation.attrs, outputs = dict(attrs or {}), operation._outputs
    return outputs[0] if len(outputs) == 1 else outputs


class TensorIntrin:
    """A small computation and the statements that do it, for `tensorize`."""

    def __init__(self, name: str, op: te.IntrinsicOp) -> None:
        self.name, self._op = name, op


def decl_tensor_intrin(
    op: Operation,
    fcompute: Callable[[list[Buffer], list[Buffer]], Any],
    name: str = "tensor_intrin",
    binds: Mapping[Tensor, Buffer] | None = None,
    default_buffer_params: Mapping[str, int] | None = None,
) -> TensorIntrin:
    """`fcompute(input_buffers, output_buffers)` gives a statement, or (body, reset, update).

    `binds` gives tensors their buffers, and so their strides; the others must be dense.
    """
    with at_caller(f"intrinsic {name}"):
        if not isinstance(op, ComputeOp) or not all(
            isinstance(t.op, PlaceholderOp) for t in op.input_tensors
        ):
            raise IRError("it must be described by the op of one te.compute of placeholders")
        if set(default_buffer_params or ()) - {"offset_factor"}:
            raise IRError("default_buffer_params can set only offset_factor; use binds")
        tensors = [*op.input_tensors, *op._outputs]
        buffers = [(binds or {}).get(tensor) or _buffer_for(tensor) for tensor in tensors]
        for tensor, buffer in zip(tensors, buffers, strict=True):
            if (buffer._shape, buffer._dtype) != tensor._type.data:
                raise IRError(f"buffer {buffer.name} does not have the shape and type of {tensor}")
        count = len(op.input_tensors)
        given = fcompute(list(map(_as_input, buffers[:count])), buffers[count:])
        parts = [*given] if isinstance(given, tuple | list) else [given, None, None]
        if len(parts) != len(te.IntrinsicOp.PARTS):
            raise IRError("its function must give one statement, or (body, reset, update)")
        types = [
            te.strided_buffer(t._type, b._strides) for t, b in zip(tensors, buffers, strict=True)
        ]
        regions = [Region() if part is None else region_of(part, buffers, types) for part in parts]

    block = Block(arg_types=[tensor._type for tensor in op.input_tensors])
    copies: dict[SSAValue, SSAValue] = {}
    for tensor, argument in zip(op.input_tensors, block.args, strict=True):
        copies[tensor._value], argument.name_hint = argument, tensor._value.name_hint
    assert op._stage is not None
    block.add_op(op._stage.clone(copies))
    intrinsic = te.IntrinsicOp(
        name, [buffer._strides for buffer in buffers], [Region(block), *regions]
    )
    stamp(intrinsic, caller_location())
    return TensorIntrin(name, intrinsic)
