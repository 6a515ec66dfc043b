"""Converters for the operators that compare each element's position with another."""

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.agreement import with_sizes
from stepwell.frontend.onnx.files import dtype_of
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.positions import checked, coordinate, size_from, take_along
from stepwell.support.index import product


@converts("Hardmax")
def _hardmax(node: Node, x: Tensor) -> Tensor:
    axis = node.axis(node.get("axis"), x.rank)
    rows = x if node.version >= 13 else x.reshape((*x.shape[:axis], product(x.shape[axis:])))
    # This is ArgMax, but for an axis that may be empty.
    own, is_number = coordinate(rows, rows.shape, axis), rows.apply(relay.EqualOp, rows)
    beaten = is_number.apply(
        relay.LogicalAndOp,
        rows.apply(relay.EqualOp, rows.reduce("max", [axis])).apply(relay.LogicalNotOp),
    )
    first = beaten.where(own.scalar(rows.shape[axis]), own).reduce("min", [axis])
    return own.apply(relay.EqualOp, first).astype(x.dtype).reshape(x.shape)


@converts("OneHot")
def _one_hot(node: Node, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    if values.shape != (2,):
        node.refuse(f"'values' must be two numbers, not {format_shape(values.shape)}")
    axis, size = node.axis(node.get("axis"), indices.rank + 1), size_from(node, depth, "depth")
    before, after = indices.shape[:axis], indices.shape[axis:]
    hot = indices.astype("int64").reshape((*before, 1, *after))
    if node.version >= 11 and indices.dtype.kind != "u":
        hot = (hot < 0).where(hot + size, hot)
    off, on = (values.slice({0: range(k, k + 1)}) for k in (0, 1))
    return hot.apply(relay.EqualOp, coordinate(hot, (*before, size, *after), axis)).where(on, off)


@converts("EyeLike")
def _eye_like(node: Node, x: Tensor) -> Tensor:
    if x.rank != 2:
        node.refuse(f"needs a matrix, not {format_shape(x.shape)}")
    rows, columns = (coordinate(x, x.shape, axis) for axis in (0, 1))
    dtype = x.dtype if (code := node.get("dtype")) is None else dtype_of(code)
    return (columns - rows).apply(relay.EqualOp, x.scalar(node.get("k"))).astype(dtype)


@converts("ReverseSequence")
def _reverse_sequence(node: Node, x: Tensor, lengths: Tensor) -> Tensor:
    batch, time = node.get("batch_axis"), node.get("time_axis")
    if {batch, time} != {0, 1} or x.rank < 2:
        node.refuse(f"batch_axis and time_axis must be axes 0 and 1 of {format_shape(x.shape)}")
    if (lengths := with_sizes(node, lengths, {0: x.shape[batch]})).shape != (x.shape[batch],):
        node.refuse(f"needs {x.shape[batch]} lengths, not {format_shape(lengths.shape)}")
    lengths = checked(node, lengths, x.shape[time] + 1, from_end=False)
    lengths = lengths.reshape(size if a == batch else 1 for a, size in enumerate(x.shape))
    steps = coordinate(x, x.shape, time)
    return take_along(x, (steps < lengths).where(lengths - 1 - steps, steps), time)
