"""Converters for the operators that select elements by value, and so may give any number."""

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor, concat
from stepwell.dialects.relay.scatter import ScatterOp
from stepwell.dialects.relay.sequential import ArgsortOp, CumulativeOp, SuppressOp
from stepwell.dialects.types import Shape, format_shape
from stepwell.frontend.onnx.agreement import with_sizes
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.positions import (
    checked,
    flattened,
    numbers_below,
    one_number,
    size_from,
    take_along,
    true_positions,
)
from stepwell.support.index import maximum, minimum, product


def _take(x: Tensor, positions: Tensor, axis: int = 0) -> Tensor:
    return x.apply(relay.TakeOp, positions, axis)


def _unravelled(offsets: Tensor, shape: Shape) -> list[Tensor]:
    point: list[Tensor] = []
    for extent in shape[:0:-1]:
        point.append(offsets - (outer := offsets / extent) * extent)
        offsets = outer
    return [offsets, *point[::-1]]


def _along_axis(node: Node, x: Tensor) -> tuple[Tensor, int]:
    """Without the attribute, the operator works on the flattened tensor."""
    axis = node.get("axis")
    return (flattened(x), 0) if axis is None else (x, node.axis(axis, x.rank))


@converts("TopK")
def _top_k(node: Node, x: Tensor, k: Tensor | None = None) -> list[Tensor]:
    node.ignore("sorted")  # without it any order will do
    axis = node.axis(node.get("axis"), x.rank)
    size, count = x.shape[axis], size_from(node, k or x.scalar(node.get("k")), "k")
    node.require([size - count], f"cannot take the top {count} of {size} elements")
    to_last = [*range(axis), *range(axis + 1, x.rank), axis]
    lists = x.transpose(to_last)
    order = lists.reshape((*lists.shape, 1)).apply(ArgsortOp, count, bool(node.get("largest", 1)))
    order = order.transpose(np.argsort(to_last).tolist())
    return [take_along(x, order, axis), order]


@converts("NonZero")
def _non_zero(node: Node, x: Tensor) -> Tensor:
    offsets = true_positions(node, x.astype(bool))
    if x.rank == 0:
        return x.scalar(0).broadcast_to((0, *offsets.shape))
    return concat(_unravelled(offsets.with_rank(2), x.shape), 0)


@converts("Compress")
def _compress(node: Node, x: Tensor, condition: Tensor) -> Tensor:
    if condition.rank != 1 or condition.dtype != bool:
        node.refuse(f"the condition must be a list of booleans, not {condition.type}")
    (x, axis), positions = _along_axis(node, x), true_positions(node, condition)
    if condition.shape[0] != x.shape[axis]:
        positions = checked(node, positions, x.shape[axis])
    return _take(x, positions, axis)


def _rows_differ(a: Tensor, b: Tensor) -> Tensor:
    """As in `numpy.unique`, one NaN is like another."""
    same = a.apply(relay.EqualOp, b)
    if a.dtype.kind == "f":
        some_number = a.apply(relay.EqualOp, a).apply(relay.LogicalOrOp, b.apply(relay.EqualOp, b))
        same = same.apply(relay.LogicalOrOp, some_number.apply(relay.LogicalNotOp))
    return flattened(same.astype("uint8").reduce("min", [1]) < 1)


def _undone(order: Tensor, items: Tensor) -> Tensor:
    """The list from which the permutation `order` takes these items."""
    return items.apply(ScatterOp, order, items, 0)


@converts("Unique")
def _unique(node: Node, x: Tensor) -> list[Tensor]:
    x, axis = _along_axis(node, x)
    size, others = x.shape[axis], [a for a in range(x.rank) if a != axis]
    rows = x.transpose([axis, *others]).reshape((size, product(x.shape[a] for a in others)))
    rows = rows.astype("uint8") if x.dtype == bool else rows
    order, ranks = rows.apply(ArgsortOp, size), numbers_below(x, size)
    changes = _rows_differ(_take(rows, order), _take(rows, _take(order, ranks - 1)))
    begins = changes.apply(relay.LogicalOrOp, ranks < 1)
    firsts = _take(order, true_positions(node, begins))  # the sort is stable
    groups = _undone(order, begins.astype("int64").apply(CumulativeOp, "sum", 0) - 1)
    if not node.get("sorted"):
        (count,) = firsts.shape
        as_met = firsts.reshape((count, 1)).apply(ArgsortOp, count)
        firsts = _take(firsts, as_met)
        groups = _take(_undone(as_met, numbers_below(x, count)), groups)
    zeros, ones = x.scalar(0).broadcast_to(firsts.shape), x.scalar(1).broadcast_to([size])
    return [_take(x, firsts, axis), firsts, groups, zeros.apply(ScatterOp, groups, ones, 0, "sum")]


def _corners(node: Node, boxes: Tensor) -> Tensor:
    """Each box as its low corner and then its high one."""
    a, b = (boxes.slice({2: range(start, start + 2)}) for start in (0, 2))
    if (centred := node.get("center_point_box")) not in (0, 1):
        node.refuse(f"center_point_box must be 0 or 1, not {centred}")
    return concat([a - b / 2, a + b / 2] if centred else [a.minimum(b), a.maximum(b)], 2)


@converts("NonMaxSuppression")
def _suppress(node: Node, boxes: Tensor, scores: Tensor, *settings: Tensor | None) -> Tensor:
    if boxes.rank != 3 or boxes.shape[2] != 4:
        node.refuse(f"boxes must be [batches, boxes, 4], not {format_shape(boxes.shape)}")
    scores = with_sizes(node, scores, {0: boxes.shape[0], 2: boxes.shape[1]})
    roles = "max_output_boxes_per_class", "iou_threshold", "score_threshold"
    limit, overlap, least = (
        one_number(node, x, role) if x and x.type.size != 0 else None
        for role, x in zip(roles, (*settings, None, None, None), strict=False)
    )
    overlap = overlap or boxes.constant(0)
    if (known := node.known(overlap)) is not None and not 0 <= known <= 1:
        node.refuse(f"iou_threshold must be from 0 to 1, not {known}")
    eligible = scores > least if least else scores.constant(True, bool).broadcast_to(scores.shape)
    (asked,) = node.sizes(roles[0], limit) if limit else [0]
    most = node.bound(minimum(maximum(asked, 0), boxes.shape[1]))
    kept = _corners(node, boxes).apply(SuppressOp, scores, eligible, overlap, most)
    slots = true_positions(node, kept > -1)
    slots = slots.reshape((*slots.shape, 1))
    return concat([*_unravelled(slots, kept.shape)[:2], _take(flattened(kept), slots)], 1)
