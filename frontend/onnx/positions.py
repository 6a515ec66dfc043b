"""Positions in a tensor that come from data: checking, flattening and counting them."""

from collections.abc import Sequence

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.scatter import ScatterOp
from stepwell.dialects.relay.sequential import CumulativeOp
from stepwell.dialects.relay.sizes import IotaOp
from stepwell.dialects.types import Shape, format_shape
from stepwell.frontend.onnx.node import Node
from stepwell.support.index import Index


def flattened(x: Tensor) -> Tensor:
    return x.reshape([x.type.size])


def numbers_below(x: Tensor, count: Index) -> Tensor:
    """Unlike a constant, these take no room in the module however many they are."""
    return Tensor.of(x.builder, IotaOp(count))


def coordinate(x: Tensor, shape: Shape, axis: int) -> Tensor:
    """Each element's own position along `axis`, ready to broadcast to `shape`."""
    lengths = (extent if a == axis else 1 for a, extent in enumerate(shape))
    return numbers_below(x, shape[axis]).reshape(lengths)


def flat_position(x: Tensor, coordinates: Sequence[Tensor]) -> Tensor:
    """The row-major offset of a point in the leading axes of `x`."""
    position = coordinates[0] if coordinates else x.scalar(0)
    for size, following in zip(x.shape[1:], coordinates[1:], strict=False):
        position = position * size + following
    return position


def take_along(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    """As `numpy.take_along_axis`, for positions that are known to be inside the axis."""
    point = [positions if a == axis else coordinate(x, x.shape, a) for a in range(x.rank)]
    return flattened(x).apply(relay.TakeOp, flat_position(x, point), 0)


def checked(node: Node, indices: Tensor, size: Index, from_end: bool = True) -> Tensor:
    """Indices as i64 from 0 to `size - 1`. Any other is refused if known, or fails the run."""
    if indices.dtype.kind != "i":
        node.refuse(f"indices must be signed integers, not {indices.dtype}")
    indices = indices.astype("int64")
    if isinstance(size, int) and (known := node.known(indices)) is not None:
        if (outside := known[(known < (-size if from_end else 0)) | (known >= size)]).size:
            node.refuse(f"index {outside[0]} is outside an axis of {size} elements")
        return (indices < 0).where(indices + size, indices) if (known < 0).any() else indices
    if not from_end:
        indices = (indices < 0).where(indices.scalar(size), indices)
    return numbers_below(indices, size).apply(relay.TakeOp, indices, 0, checked=True)


def one_number(node: Node, x: Tensor, role: str) -> Tensor:
    if x.type.size != 1:
        node.refuse(f"'{role}' must be one number, not {format_shape(x.shape)}")
    return x.reshape(())


def size_from(node: Node, count: Tensor, role: str) -> Index:
    """The size that a tensor of one number gives."""
    (size,) = node.extents(role, one_number(node, count, role).astype("int64"))
    node.require([size], f"'{role}' must not be negative, but is {size}")
    return size


def true_positions(node: Node, mask: Tensor) -> Tensor:
    """Where a mask is true, as row-major offsets in ascending order."""
    if mask.type.size == 0:
        return mask.scalar(0).broadcast_to([0])
    mask = flattened(mask)
    ones = mask.astype("int64")
    total = ones.reduce("sum", [0])
    count = node.scope.bind_size(total) if (known := node.known(total)) is None else known.item()
    # Each element adds to the slot of the next true one: its own position if true, or else 0.
    slots = ones.apply(CumulativeOp, "sum", 0, exclusive=True)
    terms = mask.where(numbers_below(mask, mask.type.size), 0)
    return ones.scalar(0).broadcast_to([count]).apply(ScatterOp, slots, terms, 0, "sum")
