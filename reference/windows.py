"""The meaning of convolutions and pools."""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import meaning
from stepwell.reference.movement import pack, unpack
from stepwell.reference.reductions import value_range, widened, widening
from stepwell.support.window import Window

_BAND_ELEMENTS = 1 << 21
"""Bounds the memory that a convolution takes beyond its operands and result."""


def _tap_slices(
    windows: Sequence[Window], counts: Sequence[int]
) -> Iterator[tuple[tuple[int, ...], tuple[slice, ...]]]:
    """Each tap, with the positions in the padded tensor that it visits."""
    for tap in np.ndindex(*(window.kernel for window in windows)):
        spatial = [
            slice(k * w.dilation, k * w.dilation + max((count - 1) * w.stride + 1, 0), w.stride)
            for k, w, count in zip(tap, windows, counts, strict=True)
        ]
        yield tap, (slice(None), slice(None), *spatial)


def _at(weight: Array, axis: int, tap: Sequence[int]) -> Array:
    """One tap of a kernel whose axes start at `axis`."""
    index: list[Any] = [*[slice(None)] * axis, *tap]
    part: Array = weight[tuple(index)]
    return part


def _padded(x: Array, widths: Sequence[tuple[int, int]], fill: float) -> Array:
    trailing = [(0, 0)] * (x.ndim - 2 - len(widths))
    return np.pad(x, [(0, 0), (0, 0), *widths, *trailing], constant_values=x.dtype.type(fill))


def _taps(op: relay.WindowOp, x: Array, fill: float) -> Iterator[tuple[tuple[int, ...], Array]]:
    """Each tap, with the element that it meets in every window."""
    padded = _padded(x, [(w.before, w.after + w.stride) for w in op.windows], fill)
    for tap, slices in _tap_slices(op.windows, op.type.static_shape[2 : 2 + op.spatial_rank]):
        yield tap, padded[slices]


def _mix_channels(x: Array, matrices: Array) -> Array:
    """Multiply each group of the channels of `x` by its `[outputs, inputs]` matrix."""
    groups, outputs, inputs = matrices.shape
    mixed: Array = matrices @ x.reshape(len(x), groups, inputs, int(np.prod(x.shape[2:])))
    return mixed.reshape(len(x), groups * outputs, *x.shape[2:])


def _convolve(op: relay.WindowOp, x: Array, weight: Array, groups: int) -> Any:
    """One matrix product for each band of rows, with every tap's elements as extra channels."""
    matrices = widened(weight).reshape(groups, len(weight) // groups, math.prod(weight.shape[1:]))
    taps = [seen for _, seen in _taps(op, widened(x), 0)]
    rows = taps[0].shape[2]
    step = max(_BAND_ELEMENTS * rows // max(len(taps) * taps[0].size, 1), 1)
    bands = []
    for start in range(0, max(rows, 1), step):
        band = np.stack([seen[:, :, start : start + step] for seen in taps], axis=2)
        channels = band.reshape(len(x), x.shape[1] * len(taps), *band.shape[3:])
        bands.append(_mix_channels(channels, matrices))
    return np.concatenate(bands, axis=2)


@meaning(relay.ConvOp)
def _conv(op: relay.ConvOp, x: Array, weight: Array) -> Any:
    convolve = functools.partial(_convolve, op, groups=op.groups.data)
    return widening(convolve, x, weight) if op.widen else convolve(x, weight)


@meaning(relay.PackedConvOp)
def _packed_conv(op: relay.PackedConvOp, x: Array, weight: Array) -> Array:
    groups, block = op.groups.data, weight.shape[-1]
    plain_x = unpack(x, [1], (len(x), weight.shape[-2] * groups, *x.shape[2:-1]))
    plain_weight = np.moveaxis(unpack(weight, [0], (len(weight) * block,)), -1, 1)
    return pack(_convolve(op, plain_x, plain_weight, groups), [1], [block])


@meaning(relay.TileConvOp)
def _tile_conv(op: relay.TileConvOp, x: Array, weight: Array) -> Any:
    counts = op.type.static_shape[3:5]
    widths = [(0, 0)] * 3 + [(w.before, w.after) for w in op.windows] + [(0, 0)] * 2
    padded, filters = np.pad(x, widths).astype(np.float64), weight.astype(np.float64)
    total = sum(
        np.einsum("ngchwbi,gcoki->ngohwbk", padded[:, *at], _at(filters, 3, tap), optimize=True)
        for tap, at in _tap_slices(op.windows, counts)
    )
    return np.asarray(total).astype(np.int64)  # exact, and it wraps on the way to int32


@meaning(relay.DepthwiseConvOp)
def _depthwise_conv(op: relay.DepthwiseConvOp, x: Array, weight: Array) -> Any:
    shape = (len(weight), *[1] * op.spatial_rank, weight.shape[-1])
    return sum(seen * _at(weight, 1, tap).reshape(shape) for tap, seen in _taps(op, widened(x), 0))


@meaning(relay.ConvTransposeOp)
def _conv_transpose(op: relay.ConvTransposeOp, x: Array, weight: Array) -> Array:
    windows, shape, groups = op.windows, op.type.static_shape, op.groups.data
    grouped = widened(weight).reshape(groups, len(weight) // groups, *weight.shape[1:])
    uncropped = [size + w.before + w.after for size, w in zip(shape[2:], windows, strict=True)]
    full = np.zeros((*shape[:2], *uncropped), grouped.dtype)
    for tap, slices in _tap_slices(windows, x.shape[2:]):
        full[slices] += _mix_channels(widened(x), _at(grouped, 3, tap).swapaxes(1, 2))
    full = _padded(full, [(max(-w.before, 0), max(-w.after, 0)) for w in windows], 0)
    starts = [max(window.before, 0) for window in windows]
    return full[:, :, *(slice(s, s + size) for s, size in zip(starts, shape[2:], strict=True))]


@meaning(relay.MaxPoolOp)
def _max_pool(op: relay.MaxPoolOp, x: Array) -> Any:
    return functools.reduce(np.maximum, (seen for _, seen in _taps(op, x, value_range(x.dtype)[0])))


@meaning(relay.AvgPoolOp)
def _avg_pool(op: relay.AvgPoolOp, x: Array) -> Any:
    counted = _padded(
        np.ones(x.shape), [(w.before, w.after) for w in op.windows], bool(op.count_pads)
    )
    counted = _padded(counted, [(0, window.stride) for window in op.windows], 0)
    counts = op.type.static_shape[2 : 2 + op.spatial_rank]
    divisor = sum(counted[slices] for _, slices in _tap_slices(op.windows, counts))
    return sum(seen for _, seen in _taps(op, widened(x), 0)) / divisor
