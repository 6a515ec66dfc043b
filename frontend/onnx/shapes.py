"""Converters for constants, shape arithmetic, and the operators that move elements."""

import itertools
import math

import numpy as np
from onnx import TensorProto, numpy_helper

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import Array, format_shape
from stepwell.frontend.onnx.files import dtype_of
from stepwell.frontend.onnx.node import Node, converts


def _array(proto: TensorProto) -> Array:
    dtype_of(proto.data_type)
    return numpy_helper.to_array(proto)


@converts("Constant")
def _constant(node: Node) -> Tensor:
    for kind, dtype in (("float", np.float32), ("int", np.int64)):
        for name in (f"value_{kind}", f"value_{kind}s"):
            if (content := node.get(name)) is not None:
                return node.constant(np.array(content, dtype))
    if (proto := node.get("value")) is None:
        node.refuse("only dense numeric constants are supported")
    return node.constant(_array(proto))


@converts("ConstantOfShape")
def _constant_of_shape(node: Node, shape: Tensor) -> Tensor:
    proto = node.get("value")
    fill = np.zeros((), np.float32) if proto is None else _array(proto).reshape(())
    return node.constant(fill).broadcast_to(node.integers("shape", shape) or [])


@converts("Range")
def _range(node: Node, *limits: Tensor) -> Tensor:
    node.ignore("stash_type")  # it concerns only 16-bit floats
    start, limit, delta = (node.static(t, "start, limit or delta").reshape(()) for t in limits)
    if delta == 0:
        node.refuse("delta is zero")
    count = max(int(-((start - limit) // delta)), 0)
    if delta.dtype.kind == "f":
        count = max(math.ceil((limit - start) / delta), 0)
    return node.constant(start + np.arange(count, dtype=start.dtype) * delta)


@converts("Shape")
def _shape(node: Node, x: Tensor) -> Tensor:
    return node.constant(np.array(x.dims[node.get("start") : node.get("end")], np.int64))


@converts("Size")
def _size(node: Node, x: Tensor) -> Tensor:
    return node.constant(np.array(x.type.size, np.int64))


@converts("Reshape")
def _reshape(node: Node, x: Tensor, target: Tensor) -> Tensor:
    asked = shape = node.integers("shape", target) or []
    if not node.get("allowzero"):
        shape = [x.dims[axis] if size == 0 else size for axis, size in enumerate(shape)]
    if -1 in shape:
        known = math.prod(size for size in shape if size != -1)
        if shape.count(-1) > 1 or known == 0 or math.prod(x.dims) % known:
            node.refuse(f"cannot reshape {format_shape(x.shape)} to {asked}")
        shape = [math.prod(x.dims) // known if size == -1 else size for size in shape]
    return x.reshape(shape)


@converts("Flatten")
def _flatten(node: Node, x: Tensor) -> Tensor:
    if (axis := node.get("axis")) != x.rank:
        axis = node.axis(axis, x.rank)
    return x.reshape((math.prod(x.dims[:axis]), math.prod(x.dims[axis:])))


@converts("Squeeze")
def _squeeze(node: Node, x: Tensor, listed: Tensor | None = None) -> Tensor:
    units = [axis for axis, size in enumerate(x.dims) if size == 1]
    stated = node.integers("axes", listed)
    axes = units if stated is None else node.axes(stated, x.rank)
    if not set(axes) <= set(units):
        node.refuse(f"cannot remove axes {axes} of {format_shape(x.shape)}: they are not all 1")
    return x.reshape(size for axis, size in enumerate(x.dims) if axis not in axes)


@converts("Unsqueeze")
def _unsqueeze(node: Node, x: Tensor, listed: Tensor | None = None) -> Tensor:
    stated, shape = node.integers("axes", listed) or [], list(x.dims)
    for axis in sorted(node.axes(stated, x.rank + len(stated))):
        shape.insert(axis, 1)
    return x.reshape(shape)


@converts("Transpose")
def _transpose(node: Node, x: Tensor) -> Tensor:
    return x.transpose(node.axes(node.get("perm", range(x.rank)[::-1]), x.rank))


@converts("Expand")
def _expand(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    wanted = tuple(node.integers("shape", shape) or ())
    return x.broadcast_to(relay.broadcast_shapes([x.shape, wanted]))


@converts("Tile")
def _tile(node: Node, x: Tensor, repeats: Tensor) -> Tensor:
    pairs = list(zip(node.integers("repeats", repeats) or [], x.dims, strict=True))
    spread = x.reshape(extent for _, size in pairs for extent in (1, size))
    return spread.broadcast_to(itertools.chain(*pairs)).reshape(map(math.prod, pairs))


@converts("Concat")
def _concat(node: Node, *inputs: Tensor) -> Tensor:
    axis = node.axis(node.get("axis"), inputs[0].rank)
    if len(inputs) == 1:
        return inputs[0]
    return Tensor.of(inputs[0].builder, relay.ConcatOp([t.value for t in inputs], axis))


@converts("Split")
def _split(node: Node, x: Tensor, listed: Tensor | None = None) -> list[Tensor]:
    axis = node.axis(node.get("axis"), x.rank)
    total, count = x.dims[axis], node.get("num_outputs", len(node.outputs))
    if not (sizes := node.integers("split", listed)):
        part = -(-total // max(count, 1))
        sizes = [part] * (count - 1) + [total - part * (count - 1) if node.version >= 18 else part]
    if sum(sizes) != total or min(sizes) < 0 or len(sizes) != len(node.outputs):
        node.refuse(f"cannot split {total} elements into {len(node.outputs)} parts of {sizes}")
    edges = itertools.accumulate(sizes, initial=0)
    return [x.slice({axis: range(*ends)}) for ends in itertools.pairwise(edges)]


@converts("Slice")
def _slice(node: Node, x: Tensor, *inputs: Tensor | None) -> Tensor:
    given = itertools.zip_longest(("starts", "ends", "axes", "steps"), inputs)
    starts, ends, axes, steps = (node.integers(name, tensor) or [] for name, tensor in given)
    axes, ranges = node.axes(axes or range(len(starts)), x.rank), {}
    for axis, start, end, step in zip(axes, starts, ends, steps or [1] * len(axes), strict=True):
        size = x.dims[axis]
        # Going backwards, ONNX clamps a start before the first element to it; Python does not.
        ranges[axis] = range(size)[max(start, -size) : end : step]
    return x.slice(ranges)


@converts("Pad")
def _pad(
    node: Node,
    x: Tensor,
    amounts: Tensor | None = None,
    value: Tensor | None = None,
    listed: Tensor | None = None,
) -> Tensor:
    pads, stated = node.integers("pads", amounts) or [], node.integers("axes", listed)
    axes = node.axes(range(x.rank) if stated is None else stated, x.rank)
    if len(pads) != 2 * len(axes):
        node.refuse(f"pads must list {2 * len(axes)} numbers, but is {pads}")
    widths = {axis: (pads[i], pads[i + len(axes)]) for i, axis in enumerate(axes)}
    kept = {
        a: range(max(-b, 0), x.dims[a] + min(e, 0)) for a, (b, e) in widths.items() if min(b, e) < 0
    }
    if any(positions.start > positions.stop for positions in kept.values()):
        node.refuse(f"pads {pads} remove more than all of {format_shape(x.shape)}")
    mode = node.choice("mode", ("constant", "edge", "reflect", "wrap"))
    fill = value.reshape(()) if value and value.type.size else node.get("value", 0)
    added = {axis: (max(before, 0), max(after, 0)) for axis, (before, after) in widths.items()}
    return x.slice(kept).pad(added, fill, mode)


@converts("DepthToSpace", "SpaceToDepth")
def _shuffle_pixels(node: Node, x: Tensor) -> Tensor:
    (n, c, h, w), block = x.dims, node.get("blocksize")
    if block < 1:
        node.refuse(f"blocksize must be positive, not {block}")
    # Space holds axes (n, c, h, i, w, j), where i and j are the place within a block.
    depth_first = node.choice("mode", ("DCR", "CRD"), "DCR") == "DCR"
    to_depth = [0, 3, 5, 1, 2, 4] if depth_first else [0, 1, 3, 5, 2, 4]
    if node.op_type == "SpaceToDepth":
        blocks = x.reshape((n, c, h // block, block, w // block, block)).transpose(to_depth)
        return blocks.reshape((n, c * block**2, h // block, w // block))
    space = (n, c // block**2, h, block, w, block)
    blocks = x.reshape(space[axis] for axis in to_depth).transpose(np.argsort(to_depth).tolist())
    return blocks.reshape((n, c // block**2, h * block, w * block))
