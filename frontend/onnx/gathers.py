"""Converters for the operators that pick elements by index."""

import math
from collections.abc import Sequence

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.node import Node, converts


def _take(node: Node, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Indices are checked now if they are known, and otherwise by each run."""
    size, positions = x.dims[axis], node.known(indices)
    if positions is None:
        return x.apply(relay.TakeOp, indices, axis, checked=True)
    if (outside := positions[(positions < -size) | (positions >= size)]).size:
        node.refuse(f"index {outside[0]} is outside axis {axis}, which has {size} elements")
    if (positions < 0).any():
        indices = (indices < 0).where(indices + size, indices)
    return x.apply(relay.TakeOp, indices, axis)


@converts("Gather")
def _gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return _take(node, x, indices, node.axis(node.get("axis"), x.rank))


def _take_points(node: Node, x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """`x[c0, c1, ...]`, as in NumPy."""
    sizes, rest = x.dims[: len(coordinates)], x.dims[len(coordinates) :]
    position = node.constant(np.zeros((), np.int64))
    for size, coordinate in zip(sizes, coordinates, strict=True):
        # Looking it up in a range checks it against its own axis, and resolves a negative one.
        position = position * size + _take(node, position.constant(range(size)), coordinate, 0)
    return x.reshape((math.prod(sizes), *rest)).apply(relay.TakeOp, position, 0)


def _own_coordinates(node: Node, shape: Sequence[int]) -> list[Tensor]:
    return [node.constant(axis) for axis in np.indices(shape, np.int64, sparse=True)]


@converts("GatherElements")
def _gather_elements(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    if indices.rank != x.rank:
        node.refuse(f"indices {format_shape(indices.shape)} must have the input's {x.rank} axes")
    coordinates = _own_coordinates(node, indices.dims)
    coordinates[node.axis(node.get("axis"), x.rank)] = indices
    return _take_points(node, x, coordinates)


@converts("GatherND")
def _gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    (*shape, count), batch = indices.dims, node.get("batch_dims", 0)
    fits = 0 <= batch <= len(shape) and 0 < count <= x.rank - batch
    if not fits or x.dims[:batch] != indices.dims[:batch]:
        node.refuse(f"indices {format_shape(indices.shape)} do not fit {format_shape(x.shape)}")
    given = [indices.slice({len(shape): range(k, k + 1)}).reshape(shape) for k in range(count)]
    return _take_points(node, x, _own_coordinates(node, shape)[:batch] + given)
