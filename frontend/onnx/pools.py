"""Converters for pools."""

import dataclasses
import math
from collections.abc import Sequence

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.scatter import ScatterOp
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.norms import norm, order_of, power
from stepwell.frontend.onnx.windows import fixed_for_padding, windows_of
from stepwell.support.index import Index, maximum, product
from stepwell.support.window import Window


@converts("MaxPool")
def _max_pool(node: Node, x: Tensor) -> list[Tensor]:
    windows, column_major = windows_of(node, x), node.get("storage_order")
    y = x.apply(relay.MaxPoolOp, windows)
    if not any(node.outputs[1:]):
        return [y]
    return [y, _positions_of_maxima(x, windows, bool(column_major)).reshape(y.shape)]


def _taps_inside(x: Tensor, window: Window, size: Index) -> Tensor:
    """`[taps, outputs]`: where each tap falls. One in the padding repeats its neighbour."""
    origin = x.iota(window.output_size(size)) * window.stride - window.before
    first = (origin.constant(window.dilation - 1) - origin).maximum(0) / window.dilation
    last = (origin.like(size - 1) - origin) / window.dilation
    taps = x.iota(window.kernel).reshape((window.kernel, 1))
    return origin + taps.maximum(first).minimum(last) * window.dilation


def _positions_of_maxima(x: Tensor, windows: Sequence[Window], column_major: bool) -> Tensor:
    """`[planes, outputs]`: where in all of `x` the first maximum of each window is."""
    sizes, rank, planes = x.shape[2:], len(windows), product(x.shape[:2])
    rows = stored = x.scalar(0)
    for axis, (window, size) in enumerate(zip(windows, sizes, strict=True)):
        along = _taps_inside(x, window, size)
        shape: list[Index] = [1] * (2 * rank)
        shape[axis::rank] = along.shape
        rows = rows * size + along.reshape(shape)
        stored = stored + along.reshape(shape) * product(sizes[:axis]) if column_major else rows
    taps, outputs = product(rows.shape[:rank]), product(rows.shape[rank:])
    seen = x.reshape((planes, product(sizes))).apply(relay.TakeOp, rows.reshape((taps, outputs)), 1)
    best = seen.apply(relay.ArgReduceOp, "max", 1).reshape((planes, outputs))
    found = stored.reshape((taps * outputs,)).apply(
        relay.TakeOp, best * outputs + x.iota(outputs), 0
    )
    return x.iota(planes).reshape((planes, 1)) * product(sizes) + found


@converts("AveragePool")
def _average_pool(node: Node, x: Tensor) -> Tensor:
    windows, counts_padding = windows_of(node, x), bool(node.get("count_include_pad"))
    for window, size in zip(windows, x.shape[2:], strict=True):
        if counts_padding and window.ceil_mode and window.dilation > 1:
            if _without_overhang(node, window, size).after > window.after:
                node.refuse(
                    "ONNX's tests and ONNX Runtime disagree on whether count_include_pad counts "
                    "the overhang of a dilated window with ceil_mode; state it in pads instead"
                )
    return x.apply(relay.AvgPoolOp, windows, counts_padding)


def _without_overhang(node: Node, window: Window, size: Index) -> Window:
    """The same outputs, with whatever `ceil_mode` adds stated as padding."""
    if not window.ceil_mode:
        return window
    reach = window.position(window.output_size(size) - 1, window.kernel - 1) + 1
    after = fixed_for_padding(node, maximum(reach - size, 0))
    return dataclasses.replace(window, after=after, ceil_mode=False)


@converts("LpPool")
def _lp_pool(node: Node, x: Tensor) -> Tensor:
    axes, order = zip(windows_of(node, x), x.shape[2:], strict=True), order_of(node)
    windows = [_without_overhang(node, window, size) for window, size in axes]
    mean = power(x.apply(relay.AbsOp), order).apply(relay.AvgPoolOp, windows, True)
    return power(mean * math.prod(window.kernel for window in windows), 1 / order)


@converts("GlobalAveragePool", "GlobalMaxPool")
def _global_pool(node: Node, x: Tensor) -> Tensor:
    spatial = range(2, x.rank)
    return x.reduce("max", spatial) if node.op_type == "GlobalMaxPool" else x.mean(spatial)


@converts("GlobalLpPool")
def _global_lp_pool(node: Node, x: Tensor) -> Tensor:
    return norm(x, order_of(node), range(2, x.rank))


@converts("MaxUnpool")
def _max_unpool(node: Node, x: Tensor, positions: Tensor, stated: Tensor | None = None) -> Tensor:
    sizes = map(Window.transposed_size, windows_of(node, x), x.shape[2:])
    shape = node.extents("output_shape", stated) if stated else [*x.shape[:2], *sizes]
    if len(shape) != x.rank or positions.shape != x.shape:
        shapes = f"indices {format_shape(positions.shape)} and output {format_shape(shape)}"
        node.refuse(f"{shapes} do not fit {format_shape(x.shape)}")
    zeros = x.constant(0).broadcast_to((product(shape),))
    return zeros.apply(ScatterOp, positions, x, 0, checked=True).reshape(shape)
