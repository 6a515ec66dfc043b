"""Operators that only move elements."""

import itertools
from collections.abc import Sequence
from typing import Any

from stepwell.dialects import relay
from stepwell.support.errors import IRError
from stepwell.support.index import Index, ceildiv, maximum, minimum, product, unravel
from stepwell.te._broadcast import elementwise
from stepwell.te._expr import public_size
from stepwell.te._tensor import Tensor, shape_of
from stepwell.topi._arguments import axes_of, axis_of, located, one_of, type_of, whole, wholes
from stepwell.topi._define import define, reindexed, view


def reshaped(name: str, a: Tensor, shape: Sequence[Index]) -> Tensor:
    return define(name, "injective", lambda x: relay.ReshapeOp(x, shape), a)


@located
def reshape(a: Tensor, newshape: Any) -> Tensor:
    """One size may be -1, which stands for what is left."""
    size, shape = type_of(a).size, shape_of(newshape)
    if shape.count(-1) == 1:
        position = shape.index(-1)
        others, left = shape[:position] + shape[position + 1 :], list(a._type.shape)
        for extent in [e for e in others if not isinstance(e, int) and e in left]:
            if extent in left:  # a symbolic size cancels only against itself
                others.remove(extent)
                left.remove(extent)
        if not isinstance(known := product(others), int) or known <= 0:
            raise IRError(f"cannot tell what -1 in {newshape} stands for, given {size} elements")
        shape[position] = product(left) // known
    if any(isinstance(extent, int) and extent < 0 for extent in shape):
        raise IRError(f"{newshape} may have only one negative size, which must be -1")
    return reshaped("T_reshape", a, shape)


@located
def squeeze(a: Tensor, axis: Any = None) -> Tensor:
    """Drop these axes, or by default every axis whose length is the constant 1."""
    shape = type_of(a).shape
    dropped = [k for k in axes_of(axis, len(shape)) if axis is not None or shape[k] == 1]
    if wrong := [k for k in dropped if shape[k] != 1]:
        raise IRError(f"axis {wrong[0]} of {list(a.shape)} does not have length 1")
    return reshaped("T_squeeze", a, [size for k, size in enumerate(shape) if k not in dropped])


@located
def expand_dims(a: Tensor, axis: int, num_newaxis: int = 1) -> Tensor:
    shape = type_of(a).shape
    at = axis_of(axis, len(shape) + 1)
    if (count := whole(num_newaxis, "num_newaxis")) < 0:
        raise IRError(f"num_newaxis cannot be negative, but is {count}")
    return reshaped("T_expand_dims", a, [*shape[:at], *[1] * count, *shape[at:]])


@located
def transpose(a: Tensor, axes: Any = None) -> Tensor:
    """By default, reverse the axes."""
    order = axes_of(axes, type_of(a).rank)[:: -1 if axes is None else 1]
    return define("T_transpose", "injective", lambda x: relay.TransposeOp(x, order), a)


@located
def broadcast_to(data: Tensor, shape: Any) -> Tensor:
    wanted = tuple(shape_of(shape))
    if relay.broadcast_shapes([type_of(data).shape, wanted]) != wanted:
        raise IRError(f"cannot broadcast {list(data.shape)} to {list(map(public_size, wanted))}")
    return define("T_broadcast_to", "broadcast", lambda x: relay.BroadcastToOp(x, wanted), data)


def _first_of(tensors: Sequence[Tensor]) -> relay.TensorType:
    if not isinstance(tensors, tuple | list) or not tensors:
        raise IRError(f"expected a list of one or more tensors, not {tensors!r}")
    return type_of(tensors[0])


@located
def concatenate(a_tuple: Sequence[Tensor], axis: int = 0) -> Tensor:
    along = axis_of(axis, _first_of(a_tuple).rank)
    return define("T_concat", "injective", lambda *xs: relay.ConcatOp(xs, along), *a_tuple)


@located
def stack(a: Sequence[Tensor], axis: int = 0) -> Tensor:
    at = axis_of(axis, _first_of(a).rank + 1)
    if len({type_of(x).shape for x in a}) != 1:
        raise IRError(f"needs tensors of one shape, not {[list(x.shape) for x in a]}")
    shape = [*a[0]._type.shape[:at], 1, *a[0]._type.shape[at:]]
    views = [reindexed(x, shape, lambda point: point[:at] + point[at + 1 :]) for x in a]
    return define("T_stack", "injective", lambda *xs: relay.ConcatOp(xs, at), *views)


def _sliced(name: str, a: Tensor, slices: dict[int, slice]) -> Tensor:
    """Python's slicing, on sizes that may be symbolic."""
    shape = list(type_of(a).shape)
    starts, steps = list[Index]([0] * len(shape)), [1] * len(shape)

    def bound(given: int | None, default: Index, size: Index, low: int) -> Index:
        if given is None:
            return default
        return maximum(size + given, low) if given < 0 else minimum(given, size + low)

    for axis, part in slices.items():
        size, step = shape[axis], part.step
        if step > 0:
            start, stop = bound(part.start, 0, size, 0), bound(part.stop, size, size, 0)
        else:
            start, stop = bound(part.start, size - 1, size, -1), bound(part.stop, -1, size, -1)
        distance = stop - start if step > 0 else start - stop
        starts[axis], steps[axis] = start, step
        shape[axis] = maximum(ceildiv(distance, abs(step)), 0)

    # A start may depend on a size, which relay.slice cannot say, so this copies a view.
    def source(point: list[Index]) -> list[Index]:
        return [start + i * step for start, i, step in zip(starts, point, steps, strict=True)]

    return define(name, "injective", relay.CopyOp, reindexed(a, shape, source))


@located
def strided_slice(
    a: Tensor, begin: Any, end: Any, strides: Any = None, axes: Any = None, slice_mode: str = "end"
) -> Tensor:
    """With `slice_mode="size"`, `end` holds lengths, where -1 means all that is left."""
    by_size = one_of(slice_mode, "slice_mode", ("end", "size")) == "size"
    steps = [] if strides is None else wholes(strides, "strides")
    lists = [wholes(begin, "begin"), wholes(end, "end"), steps]
    chosen = axes_of(axes, type_of(a).rank)
    if max(map(len, lists)) > len(chosen):
        raise IRError(f"begin, end and strides can each have at most {len(chosen)} entries")
    if 0 in steps or (by_size and set(steps) - {1}):
        raise IRError(f"strides must be {'1 with sizes' if by_size else 'non-zero'}, not {strides}")
    slices = {}
    for axis, (start, stop, step) in zip(chosen, itertools.zip_longest(*lists), strict=False):
        if by_size and stop is not None:
            first = start or 0
            stop = None if stop < 0 or first < 0 <= first + stop else first + stop
        slices[axis] = slice(start, stop, step or 1)
    return _sliced("T_strided_slice", a, slices)


@located
def flip(a: Tensor, axis: int = 0) -> Tensor:
    return _sliced("T_flip", a, {axis_of(axis, type_of(a).rank): slice(None, None, -1)})


@located
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    along = axis_of(axis, type_of(ary).rank)
    if isinstance(indices_or_sections, tuple | list):
        cuts = wholes(indices_or_sections, "an index")
    else:
        count = whole(indices_or_sections, "the number of sections")
        size = whole(ary.shape[along], "the length that is split evenly")
        if count <= 0 or size % count:
            raise IRError(f"{size} elements do not split into {count} equal sections")
        cuts = [size // count * k for k in range(1, count)]
    bounds = itertools.pairwise([None, *cuts, None])
    return [_sliced("T_split", ary, {along: slice(start, stop, 1)}) for start, stop in bounds]


@located
def take(
    a: Tensor, indices: Tensor, axis: int | None = None, batch_dims: int = 0, mode: str = "clip"
) -> Tensor:
    """With no `axis`, index the flattened tensor. Mode "fast" clips too."""
    if batch_dims != 0:
        raise IRError("batch_dims is not supported; write that gather with te.compute")
    shape, along = type_of(a).shape, 0 if axis is None else axis_of(axis, a.ndim)
    data = view(a)
    if axis is None:
        data = reindexed(a, [product(shape)], lambda point: list(unravel(point[0], shape)))
    if type_of(indices).dtype.kind not in "iu":
        raise IRError(f"indices must be integers, but {indices.name} is {indices.dtype}")
    if one_of(mode, "mode", ("clip", "wrap", "fast")) == "wrap":
        size = public_size(data.type.shape[along])
        indices = elementwise("T_take_wrapped", lambda i: i.astype("int64") % size, indices)
    positions = view(indices, dtype="int64")
    return define("T_take", "injective", lambda x, i: relay.TakeOp(x, i, along), data, positions)
