"""Converters for the operators that pick elements by index."""

from collections.abc import Sequence

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.agreement import with_sizes
from stepwell.frontend.onnx.node import Node, converts
from stepwell.support.index import Index, product


def _take(node: Node, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Indices are checked now if they are known, and otherwise by each run."""
    size, positions = x.shape[axis], node.known(indices)
    if positions is None:
        return x.apply(relay.TakeOp, indices, axis, checked=True)
    for index in (int(positions.max()), int(positions.min())) if positions.size else ():
        message = f"index {index} is outside axis {axis}, which has {size} elements"
        node.require([size + index if index < 0 else size - 1 - index], message)
    if (positions < 0).any():
        indices = (indices < 0).where(indices + size, indices)
    return x.apply(relay.TakeOp, indices, axis)


@converts("Gather")
def _gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    return _take(node, x, indices, node.axis(node.get("axis"), x.rank))


def _take_points(node: Node, x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """`x[c0, c1, ...]`, as in NumPy."""
    sizes, rest = x.shape[: len(coordinates)], x.shape[len(coordinates) :]
    position = node.constant(np.zeros((), np.int64))
    for size, coordinate in zip(sizes, coordinates, strict=True):
        # Looking it up in a range checks it against its own axis, and resolves a negative one.
        position = position * size + _take(node, x.iota(size), coordinate, 0)
    return x.reshape((product(sizes), *rest)).apply(relay.TakeOp, position, 0)


def _own_coordinates(x: Tensor, shape: Sequence[Index]) -> list[Tensor]:
    return [
        x.iota(size).reshape(size if other == axis else 1 for other in range(len(shape)))
        for axis, size in enumerate(shape)
    ]


@converts("GatherElements")
def _gather_elements(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    if indices.rank != x.rank:
        node.refuse(f"indices {format_shape(indices.shape)} must have the input's {x.rank} axes")
    coordinates = _own_coordinates(x, indices.shape)
    coordinates[node.axis(node.get("axis"), x.rank)] = indices
    return _take_points(node, x, coordinates)


@converts("GatherND")
def _gather_nd(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    (*shape, count), batch = indices.shape, node.get("batch_dims", 0)
    if 0 <= batch <= min(len(shape), x.rank):
        x = with_sizes(node, x, dict(enumerate(shape[:batch])))
    fits = 0 <= batch <= len(shape) and x.shape[:batch] == indices.shape[:batch]
    if not fits or not isinstance(count, int) or not 0 < count <= x.rank - batch:
        node.refuse(f"indices {format_shape(indices.shape)} do not fit {format_shape(x.shape)}")
    given = [indices.slice({len(shape): range(k, k + 1)}).reshape(shape) for k in range(count)]
    return _take_points(node, x, _own_coordinates(x, shape)[:batch] + given)
