"""Operators that make tensors or move their elements."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from stepwell._relay_expr import Constant, Expr, Operand, const, exactly, expression, tensor
from stepwell._relay_operators import builds
from stepwell._relay_types import element_type, integers, sizes
from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor, concat
from stepwell.dialects.relay.sizes import SizesOp
from stepwell.support.errors import IRError
from stepwell.support.index import Index, product


def axes_of(axes: Any, rank: int) -> list[int]:
    given = integers(axes, "axes")
    if not all(-rank <= a < rank for a in given) or len({a % rank for a in given}) < len(given):
        raise IRError(f"axis {axes} must name distinct axes of a tensor of rank {rank}")
    return [axis % rank for axis in given]


def axis_of(axis: Any, rank: int) -> int:
    if len(axes := axes_of(axis, rank)) != 1:
        raise IRError(f"takes one axis, not {axis}")
    return axes[0]


def fixed_size(x: Tensor, axis: int) -> int:
    if not isinstance(size := x.shape[axis], int):
        raise IRError(f"axis {axis} of {x.type} must have a fixed size")
    return size


def _tensors(data: Any) -> list[Tensor]:
    data = expression(data) if isinstance(data, Expr) else data
    if not isinstance(data, Iterable) or not (parts := list(map(tensor, data))):
        raise IRError("expected a list or a tuple of one or more tensors")
    return parts


@builds
def reshape(data: Expr, newshape: Sequence[int], allowzero: bool = False) -> Tensor:
    """In `newshape`, 0 copies a size, -1 infers one, -2 copies the rest and -3 merges two."""
    x, shape, position = tensor(data), list[Index](), 0
    for size in sizes(newshape, "newshape"):
        copies = size == -3 or (size == 0 and not allowzero)
        used = max(x.rank - position, 0) if size == -2 else 2 if size == -3 else 1
        if (isinstance(size, int) and size < -3) or (copies and position + used > x.rank):
            raise IRError(f"{size} in {newshape} has no meaning for {x.type}; give the sizes")
        taken = x.shape[position : position + used]
        shape += taken if size == -2 else [product(taken) if copies else size]
        position += used
    if -1 in shape:
        known = product(size for size in shape if size != -1)
        if shape.count(-1) > 1 or not known or x.type.size % known:
            raise IRError(f"cannot infer the -1 in {newshape} from {x.type}")
        shape[shape.index(-1)] = x.type.size // known
    return x.reshape(shape)


@builds
def transpose(data: Expr, axes: Sequence[int] | None = None) -> Tensor:
    x = tensor(data)
    return x.transpose(range(x.rank)[::-1] if axes is None else axes_of(axes, x.rank))


@builds
def expand_dims(data: Expr, axis: int, num_newaxis: int = 1) -> Tensor:
    x = tensor(data)
    axis = axis_of(axis, x.rank + 1)
    if num_newaxis < 0:
        raise IRError(f"num_newaxis cannot be negative, but is {num_newaxis}")
    return x.reshape((*x.shape[:axis], *[1] * num_newaxis, *x.shape[axis:]))


@builds
def squeeze(data: Expr, axis: int | Sequence[int] | None = None) -> Tensor:
    x = tensor(data)
    ones = [position for position, size in enumerate(x.shape) if size == 1]
    if not set(dropped := ones if axis is None else axes_of(axis, x.rank)) <= set(ones):
        raise IRError(f"axis {axis} of {x.type} must have a size of 1")
    return x.reshape(size for position, size in enumerate(x.shape) if position not in dropped)


@builds
def broadcast_to(data: Expr, shape: Sequence[int]) -> Tensor:
    x, wanted = tensor(data), tuple(sizes(shape, "shape"))
    if relay.broadcast_shapes([x.shape, wanted]) != wanted:
        raise IRError(f"{x.type} does not broadcast to {list(wanted)}")
    return x.broadcast_to(wanted)


@builds
def concatenate(data: Iterable[Expr], axis: int) -> Tensor:
    parts = _tensors(data)
    return concat(parts, axis_of(axis, parts[0].rank))


@builds
def stack(data: Iterable[Expr], axis: int) -> Tensor:
    parts = _tensors(data)
    axis = axis_of(axis, parts[0].rank + 1)
    return concat([x.reshape((*x.shape[:axis], 1, *x.shape[axis:])) for x in parts], axis)


@builds
def split(data: Expr, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    x, cuts = tensor(data), integers(indices_or_sections, "indices_or_sections")
    size = fixed_size(x, axis := axis_of(axis, x.rank))
    if not isinstance(indices_or_sections, Iterable):
        if cuts[0] < 1 or size % cuts[0]:
            raise IRError(f"{size} elements do not divide into {cuts[0]} sections")
        cuts = [size // cuts[0] * part for part in range(1, cuts[0])]
    if (edges := [0, *cuts, size]) != sorted(edges):
        raise IRError(f"the indices {cuts} must rise from 0 to {size}")
    return [x.slice({axis: range(*ends)}) for ends in itertools.pairwise(edges)]


@builds
def strided_slice(
    data: Expr,
    begin: Sequence[int],
    end: Sequence[int],
    strides: Sequence[int] | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
) -> Tensor:
    x, starts, stops = tensor(data), integers(begin, "begin"), integers(end, "end")
    steps = integers([1] * len(starts) if strides is None else strides, "strides")
    steps += [1] * (len(starts) - len(steps))
    sliced = axes_of(range(len(starts)) if axes is None else axes, x.rank)
    if slice_mode != "end":
        raise IRError(f"slice_mode '{slice_mode}' is not supported; use 'end'")
    if not len(starts) == len(stops) == len(steps) == len(sliced) or 0 in steps:
        raise IRError("needs a begin, an end and a stride other than 0 for each axis that it cuts")
    cuts = map(slice, starts, stops, steps)
    return x.slice({a: range(fixed_size(x, a))[cut] for a, cut in zip(sliced, cuts, strict=True)})


@builds
def take(
    data: Expr, indices: Expr, axis: int | None = None, batch_dims: int = 0, mode: str = "clip"
) -> Tensor:
    if batch_dims or mode not in ("clip", "fast"):
        raise IRError("supports only batch_dims=0, and the modes 'clip' and 'fast'")
    x = tensor(data)
    if axis is None:
        x, axis = x.reshape([x.type.size]), 0
    return x.apply(relay.TakeOp, tensor(indices), axis_of(axis, x.rank))


@builds
def shape_of(data: Expr, dtype: str = "int32") -> Tensor:
    if not (x := tensor(data)).type.symbols:
        return x.constant(x.dims, element_type(dtype))
    return Tensor.of(x.builder, SizesOp(x.shape, [x.rank])).astype(element_type(dtype))


def _filled(number: int, shape: Any, dtype: Any) -> Tensor:
    return tensor(const(number, element_type(dtype))).broadcast_to(sizes(shape, "shape"))


@builds
def full(fill_value: Operand, shape: Sequence[int] = (), dtype: str = "") -> Tensor:
    if not isinstance(fill_value, Expr):
        exact = dtype and Constant(exactly(fill_value, element_type(dtype)))
        fill_value = const(fill_value) if isinstance(exact, str) else exact
    if (x := tensor(fill_value)).rank:
        raise IRError(f"fill_value must be a scalar, not {x.type}")
    return x.astype(element_type(dtype or x.dtype)).broadcast_to(sizes(shape, "shape"))


@builds
def zeros(shape: Sequence[int], dtype: str) -> Tensor:
    return _filled(0, shape, dtype)


@builds
def ones(shape: Sequence[int], dtype: str) -> Tensor:
    return _filled(1, shape, dtype)


@builds
def zeros_like(data: Expr) -> Tensor:
    return _filled(0, tensor(data).shape, tensor(data).dtype)


@builds
def ones_like(data: Expr) -> Tensor:
    return _filled(1, tensor(data).shape, tensor(data).dtype)
