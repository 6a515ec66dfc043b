"""Converters for constants, shape arithmetic, and the operators that move elements."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto, numpy_helper

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Positions, Tensor, concat
from stepwell.dialects.types import Array, format_shape
from stepwell.frontend.onnx.agreement import common_sizes, reshaped, with_sizes
from stepwell.frontend.onnx.files import dtype_of
from stepwell.frontend.onnx.limits import table_size
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.size_arithmetic import depends_on_data, is_less
from stepwell.support.index import Expr, Index, ceildiv, maximum, minimum, product

_ENDLESS = 2**31 - 1
"""Exporters write this or more for the end of an axis."""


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
    return node.constant(fill).broadcast_to(node.extents("shape", shape))


@converts("Range")
def _range(node: Node, *limits: Tensor) -> Tensor:
    node.ignore("stash_type")  # it concerns only 16-bit floats
    arrays = [node.scope.values.assumed(tensor.value) for tensor in limits]
    if any(array is None for array in arrays):
        return _open_range(node, *(tensor.reshape(()) for tensor in limits))
    start, limit, delta = (node.static(t, "start, limit or delta").reshape(()) for t in limits)
    if delta == 0:
        node.refuse("delta is zero")
    count = max(int(-((start - limit) // delta)), 0)
    if delta.dtype.kind == "f":
        count = max(math.ceil((limit - start) / delta), 0)
    return node.constant(start + np.arange(table_size(count), dtype=start.dtype) * delta)


def _open_range(node: Node, start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    """A range whose length or values only a run can tell."""
    if start.dtype.kind == "i" and isinstance(step := node.sizes("delta", delta)[0], int):
        if step == 0:
            node.refuse("delta is zero")
        distance = node.sizes("limit", limit)[0] - node.sizes("start", start)[0]
        count = node.bound(maximum(ceildiv(distance if step > 0 else -distance, abs(step)), 0))
    else:
        steps = (limit - start).astype(np.float64) / delta.astype(np.float64)
        steps = steps.astype(start.dtype) if start.dtype.kind == "f" else steps
        count = node.scope.bind_size(steps.apply(relay.CeilOp).maximum(0))
    return start.iota(count).astype(start.dtype) * delta + start


@converts("Shape")
def _shape(node: Node, x: Tensor) -> Tensor:
    sizes = x.shape[node.get("start") : node.get("end")]
    return node.tensor_of(sizes, [len(sizes)])


@converts("Size")
def _size(node: Node, x: Tensor) -> Tensor:
    return x.scalar(x.type.size)


def _target_from_data(node: Node, x: Tensor, target: Tensor) -> Tensor:
    """Reshape's target, with any 0 and -1 resolved by the run."""
    (rank,) = target.dims
    if not node.get("allowzero"):
        copied = node.tensor_of([*x.shape, *[-2] * rank][:rank], [rank])
        target = target.apply(relay.EqualOp, target.constant(0)).where(copied, target)
    rest = x.scalar(x.type.size) / target.reduce("prod", [0]).apply(relay.AbsOp)
    return target.apply(relay.EqualOp, target.constant(-1)).where(rest, target)


def _stated_size(node: Node, x: Tensor, axis: int, size: Index) -> Index:
    """A 0 stands for the input's own size. A symbol is never taken to mean that, or -1."""
    if isinstance(size, int):
        return x.shape[axis] if size == 0 and not node.get("allowzero") else size
    own = x.shape[axis] if axis < x.rank else 1
    if node.get("allowzero"):
        node.require([size], f"the size {size} must not be negative")
    elif own != size:
        node.require([size - minimum(own, 1)], f"the size {size} must be positive")
    return size


def _remaining_size(x: Tensor, others: Sequence[Index]) -> Index:
    """What a -1 stands for, if the other sizes divide that of `x`."""
    left, divisor = list(x.shape), list[Index]()
    for size in others:
        if size in left:
            left.remove(size)
        else:
            divisor.append(size)
    total, known = product(left), product(divisor)
    return total // known if total % known == 0 else total // maximum(known, 1)


@converts("Reshape")
def _reshape(node: Node, x: Tensor, target: Tensor) -> Tensor:
    node.ignore("allowzero")  # it concerns only some targets
    asked = node.sizes("shape", target)
    resolved = (
        node.sizes("shape", _target_from_data(node, x, target))
        if depends_on_data(*asked)
        else asked
    )
    shape = [
        node.bound(resolved[axis]) if depends_on_data(size) else _stated_size(node, x, axis, size)
        for axis, size in enumerate(asked)
    ]
    if -1 in shape:
        others = [size for size in shape if size != -1]
        positive = all(size > 0 for size in others if isinstance(size, int))
        rest = _remaining_size(x, others) if positive and shape.count(-1) == 1 else None
        if rest is None or (
            isinstance(excess := x.type.size - rest * product(others), int) and excess
        ):
            listed = ["?" if depends_on_data(size) else str(size) for size in asked]
            node.refuse(f"cannot reshape {format_shape(x.shape)} to [{', '.join(listed)}]")
        shape[shape.index(-1)] = rest
    return reshaped(node, x, shape)


@converts("Flatten")
def _flatten(node: Node, x: Tensor) -> Tensor:
    if (axis := node.get("axis")) != x.rank:
        axis = node.axis(axis, x.rank)
    return x.reshape((product(x.shape[:axis]), product(x.shape[axis:])))


@converts("Squeeze")
def _squeeze(node: Node, x: Tensor, listed: Tensor | None = None) -> Tensor:
    if (stated := node.integers("axes", listed)) is None:
        axes = [axis for axis, size in enumerate(x.shape) if size == 1]
        for size in (size for size in x.shape if isinstance(size, Expr)):
            message = f"it lists no axes, so the result's rank is fixed only if {size} is not 1"
            node.require([maximum(size - 2, -size)], message)
    else:
        axes = node.axes(stated, x.rank)
        x = with_sizes(node, x, dict.fromkeys(axes, 1))
    if any(x.shape[axis] != 1 for axis in axes):
        node.refuse(f"cannot remove axes {axes} of {format_shape(x.shape)}: they are not all 1")
    return x.reshape(size for axis, size in enumerate(x.shape) if axis not in axes)


@converts("Unsqueeze")
def _unsqueeze(node: Node, x: Tensor, listed: Tensor | None = None) -> Tensor:
    stated, shape = node.integers("axes", listed) or [], list(x.shape)
    for axis in sorted(node.axes(stated, x.rank + len(stated))):
        shape.insert(axis, 1)
    return x.reshape(shape)


@converts("Transpose")
def _transpose(node: Node, x: Tensor) -> Tensor:
    return x.transpose(node.axes(node.get("perm", range(x.rank)[::-1]), x.rank))


@converts("Expand")
def _expand(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    asked = tuple(node.extents("shape", shape))
    own, wanted = common_sizes([x.shape, asked], [range(-x.rank, 0), range(-len(asked), 0)])
    differences = [d for a, b in zip(asked, wanted, strict=True) for d in (a - b, b - a)]
    node.require(differences, f"cannot expand {format_shape(x.shape)} to {format_shape(asked)}")
    x = with_sizes(node, x, dict(enumerate(own)))
    return x.broadcast_to(relay.broadcast_shapes([x.shape, wanted]))


@converts("Tile")
def _tile(node: Node, x: Tensor, repeats: Tensor) -> Tensor:
    pairs = list(zip(node.extents("repeats", repeats), x.shape, strict=True))
    spread = x.reshape(extent for _, size in pairs for extent in (1, size))
    return spread.broadcast_to(itertools.chain(*pairs)).reshape(map(product, pairs))


@converts("Concat")
def _concat(node: Node, *inputs: Tensor) -> Tensor:
    axis = node.axis(node.get("axis"), inputs[0].rank)
    return inputs[0] if len(inputs) == 1 else concat(inputs, axis)


@converts("Split")
def _split(node: Node, x: Tensor, listed: Tensor | None = None) -> list[Tensor]:
    axis = node.axis(node.get("axis"), x.rank)
    total, count = x.shape[axis], node.get("num_outputs", len(node.outputs))
    if not (sizes := list(map(node.bound, node.sizes("split", listed)))):
        part = ceildiv(total, max(count, 1))
        sizes = [part] * (count - 1) + [total - part * (count - 1) if node.version >= 18 else part]
    message = f"cannot split {total} elements into {len(node.outputs)} parts of {sizes}"
    if len(sizes) != len(node.outputs):
        node.refuse(message)
    node.require([total - sum(sizes), sum(sizes) - total, *sizes], message)
    starts = itertools.accumulate(sizes, initial=0)
    return [x.slice({axis: Positions(*part)}) for part in zip(starts, sizes, strict=False)]


def _clamped(node: Node, position: Index, size: Index, least: int, most: Index) -> Index:
    """One of Slice's limits, counted from the start of the axis."""
    if isinstance(position, int) and abs(position) >= _ENDLESS:
        return most if position > 0 else minimum(least, most)
    if node.proves(-1 - position):
        position += size
    elif not node.proves(position):
        position = maximum(minimum(position, size), -1 - size)  # or it could overflow
        position += size * is_less(position, 0)
    return node.simplify(minimum(maximum(position, least), most))


def _sliced(node: Node, size: Index, start: Index, end: Index, step: int) -> range | Positions:
    if step == 0:
        node.refuse("a step is zero")
    if isinstance(size, int) and isinstance(start, int) and isinstance(end, int):
        # Going backwards, ONNX clamps a start before the first element to it; Python does not.
        return range(size)[max(start, -size) : end : step]
    step, backwards = max(min(step, _ENDLESS), -_ENDLESS), int(step < 0)
    first = _clamped(node, start, size, 0, size - backwards)
    last = _clamped(node, end, size, -backwards, size - backwards)
    count = node.bound(maximum(ceildiv(first - last if backwards else last - first, abs(step)), 0))
    if depends_on_data(start) and end - start == step == 1:
        # This is how a loop takes a row, and what it then stacks must have a fixed shape.
        node.require([count - 1], f"the slice is outside its axis of {size} elements")
        count = 1
    return Positions(node.bound(maximum(first, 0)), count, step)


@converts("Slice")
def _slice(node: Node, x: Tensor, *inputs: Tensor | None) -> Tensor:
    first, last, listed, strides = (*inputs, None, None, None, None)[:4]
    starts, ends = node.sizes("starts", first), node.sizes("ends", last)
    axes = node.axes(node.integers("axes", listed) or range(len(starts)), x.rank)
    steps = node.integers("steps", strides) or [1] * len(axes)
    cuts = zip(axes, starts, ends, steps, strict=True)
    return x.slice({axis: _sliced(node, x.shape[axis], a, b, step) for axis, a, b, step in cuts})


@converts("Pad")
def _pad(
    node: Node,
    x: Tensor,
    amounts: Tensor | None = None,
    value: Tensor | None = None,
    listed: Tensor | None = None,
) -> Tensor:
    pads, stated = node.sizes("pads", amounts), node.integers("axes", listed)
    axes = node.axes(range(x.rank) if stated is None else stated, x.rank)
    added, removed = ([node.bound(maximum(pad * sign, 0)) for pad in pads] for sign in (1, -1))
    signed = [more - fewer for more, fewer in zip(added, removed, strict=True)]
    if len(pads) != 2 * len(axes):
        node.refuse(f"pads must list {2 * len(axes)} numbers, but is {signed}")
    mode = node.choice("mode", ("constant", "edge", "reflect", "wrap"))
    kept, widths = {}, {}
    for k, axis in enumerate(axes):
        widths[axis] = added[k], added[k + len(axes)]
        length = x.shape[axis] - removed[k] - removed[k + len(axes)]
        node.require([length], f"pads {signed} remove more than all of {format_shape(x.shape)}")
        if mode != "constant":
            filled = length - minimum(sum(widths[axis]), 1)
            node.require([filled], f'mode "{mode}" cannot extend an empty axis')
        kept[axis] = Positions(removed[k], length)
    fill = value.reshape(()) if value and value.type.size else node.get("value", 0)
    return x.slice(kept).pad(widths, fill, mode)


@converts("DepthToSpace", "SpaceToDepth")
def _shuffle_pixels(node: Node, x: Tensor) -> Tensor:
    (n, c, h, w), block = x.shape, node.get("blocksize")
    if block < 1:
        node.refuse(f"blocksize must be positive, not {block}")
    # Space holds axes (n, c, h, i, w, j), where i and j are the place within a block.
    depth_first = node.choice("mode", ("DCR", "CRD"), "DCR") == "DCR"
    to_depth = [0, 3, 5, 1, 2, 4] if depth_first else [0, 1, 3, 5, 2, 4]
    if node.op_type == "SpaceToDepth":
        blocks = reshaped(node, x, (n, c, h // block, block, w // block, block)).transpose(to_depth)
        return blocks.reshape((n, c * block**2, h // block, w // block))
    space = (n, c // block**2, h, block, w, block)
    blocks = reshaped(node, x, [space[axis] for axis in to_depth])
    blocks = blocks.transpose(np.argsort(to_depth).tolist())
    return blocks.reshape((n, c // block**2, h * block, w * block))
