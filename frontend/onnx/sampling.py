"""Converters for the operators that read an image at coordinates which the model computes.

The taps of each point, and their weights, are worked out once for all channels. `relay.take` keeps
every read inside the image, whatever the coordinates are.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import Shape, format_shape
from stepwell.frontend.onnx.agreement import with_sizes
from stepwell.frontend.onnx.interpolation import cubic, triangle
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.windows import add_bias, windows_of
from stepwell.support.index import Index, maximum, product

_TAPS = {"nearest": [0], "linear": [0, 1], "cubic": [-1, 0, 1, 2]}
_BEYOND_ALL_TAPS = 3
_CHANNELS_OF_A_VECTOR = 8
"""With this many, a tap reads adjacent channels. With fewer, a vector gathers points."""


def _taps_along(
    coordinate: Tensor, size: Index, mode: str, padding: str, corners: bool
) -> tuple[Tensor, Tensor]:
    """`[taps, *coordinate.shape]`, twice: positions, negative where they read 0, and weights."""
    if padding != "reflection":
        coordinate = coordinate.maximum(-_BEYOND_ALL_TAPS).minimum(size + _BEYOND_ALL_TAPS)
    steps = coordinate.constant(np.reshape(_TAPS[mode], (-1, *[1] * coordinate.rank)))
    taps = coordinate.apply(relay.RoundOp if mode == "nearest" else relay.FloorOp) + steps
    distances = (taps - coordinate).apply(relay.AbsOp)
    weights = cubic(distances) if mode == "cubic" else triangle(distances)
    if padding == "zeros":
        return (taps < size).where(taps, -1).astype("int64"), weights
    if padding == "reflection":
        period = taps.like(maximum(2 * size - 2 * corners, 1))
        phase = taps - (taps / period).apply(relay.FloorOp) * period
        taps = phase.minimum(period - phase - (0 if corners else 1))
    return taps.astype("int64").maximum(0).minimum(size - 1), weights


def _sample(
    x: Tensor,
    coordinates: Sequence[Tensor],
    mode: str = "linear",
    padding: str = "zeros",
    corners: bool = False,
) -> Tensor:
    """`[N, C, P]`: `x` at the points whose coordinates, in pixels, are each `[N, P]`."""
    (batch, channels, *sizes), points = x.shape, coordinates[0].shape[1]
    positions, weights = x.iota(batch).reshape((batch, 1)), coordinates[0].constant(1)
    for axis, (coordinate, size) in enumerate(zip(coordinates, sizes, strict=True)):
        along, shares = _taps_along(coordinate, size, mode, padding, corners)
        shape = (along.shape[0], *[1] * (len(sizes) - 1 - axis), batch, points)
        along, weights = along.reshape(shape), weights * shares.reshape(shape)
        positions = (along.minimum(positions) < 0).where(along.like(-1), positions * size + along)

    taps = len(_TAPS[mode]) ** len(sizes)
    pixels = x.reshape((batch, channels, product(sizes)))
    if interleaved := not isinstance(channels, int) or channels >= _CHANNELS_OF_A_VECTOR:
        table = pixels.transpose([0, 2, 1]).reshape((batch * product(sizes), channels))
    else:
        table = pixels.transpose([1, 0, 2]).reshape((channels, batch * product(sizes)))
    axis, shape = 0 if interleaved else 1, (taps, batch, points)
    terms = table.apply(relay.CopyOp).apply(relay.TakeOp, positions.reshape(shape), axis)
    shape += (1,) * interleaved
    if padding == "zeros":
        terms = (positions.reshape(shape) < 0).where(terms.like(0), terms)
    if mode != "nearest":
        terms = (terms * weights.astype(x.dtype).reshape(shape)).reduce("sum", [axis])
    if interleaved:
        return terms.reshape((batch, points, channels)).transpose([0, 2, 1])
    return terms.reshape((channels, batch, points)).transpose([1, 0, 2])


def _with_shape(node: Node, name: str, x: Tensor, shape: Shape) -> Tensor:
    x = with_sizes(node, x, dict(enumerate(shape[: x.rank])))
    if x.shape != shape:
        node.refuse(f"{name} must be {format_shape(shape)}, not {format_shape(x.shape)}")
    return x


@converts("GridSample")
def _grid_sample(node: Node, x: Tensor, grid: Tensor) -> Tensor:
    prefix = "bi" if node.version < 20 else ""
    mode = node.choice("mode", ("nearest", f"{prefix}linear", f"{prefix}cubic")).removeprefix("bi")
    padding = node.choice("padding_mode", ("zeros", "border", "reflection"))
    corners, rank = bool(node.get("align_corners")), x.rank - 2
    grid = with_sizes(node, grid, {0: x.shape[0]})
    if rank < 1 or grid.rank != x.rank or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
        node.refuse(f"grid {format_shape(grid.shape)} does not fit {format_shape(x.shape)}")
    if mode != "nearest" and x.dtype.kind != "f":
        node.refuse(f"only nearest is supported for {x.dtype} elements")
    (batch, *outputs, _), coordinates = grid.shape, []
    for axis, size in enumerate(x.shape[2:]):
        unit = grid.slice({grid.rank - 1: range(rank - 1 - axis, rank - axis)})
        unit = unit.reshape((batch, product(outputs))) + 1
        coordinates.append(unit / 2 * (size - 1) if corners else (unit * size - 1) / 2)
    return _sample(x, coordinates, mode, padding, corners).reshape((*x.shape[:2], *outputs))


@converts("AffineGrid")
def _affine_grid(node: Node, theta: Tensor, size: Tensor) -> Tensor:
    (batch, _, *sizes), corners = node.extents("size", size), node.get("align_corners")
    rank = len(sizes)
    theta = _with_shape(node, "theta", theta, (batch, rank, rank + 1))

    def column(position: int) -> Tensor:
        return theta.slice({2: range(position, position + 1)}).reshape((batch, *[1] * rank, rank))

    grid = column(rank)
    for axis, count in enumerate(sizes):
        doubled = (theta.iota(count) * 2).astype(theta.dtype)
        unit = (doubled / maximum(count - 1, 1) if corners else (doubled + 1) / count) - 1
        grid = grid + column(rank - 1 - axis) * unit.reshape((count, *[1] * (rank - axis)))
    return grid


@converts("DeformConv")
def _deformable_conv(
    node: Node,
    x: Tensor,
    weight: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """The taps are sampled into columns, which the weights then multiply."""
    windows, groups, parts = (
        windows_of(node, x, weight),
        node.get("group"),
        node.get("offset_group"),
    )
    (batch, channels, *sizes), rank = x.shape, len(windows)
    # The op is built for its checks and its shape, and is left unused.
    shape = x.apply(relay.ConvOp, weight, windows, groups).shape
    outputs, taps = shape[2:], math.prod(weight.dims[2:])
    if parts < 1 or channels % parts != 0:
        node.refuse(f"offset_group {parts} does not divide {channels} channels")
    offsets = _with_shape(node, "offset", offsets, (batch, parts * taps * rank, *outputs))
    mask = mask and _with_shape(node, "mask", mask, (batch, parts * taps, *outputs))

    images, pixels, coordinates = batch * parts, product(outputs), []
    shifts = offsets.reshape((images, taps, rank, *outputs))
    kernel = np.array(list(itertools.product(*map(range, weight.dims[2:]))))
    for axis, (window, count) in enumerate(zip(windows, outputs, strict=True)):
        first = x.constant(window.position(0, 0) + kernel[:, axis] * window.dilation, np.int64)
        steps = x.iota(count).reshape((count, *[1] * (rank - 1 - axis))) * window.stride
        plain = (first.reshape((taps, *[1] * (rank + 1))) + steps).astype(x.dtype)
        moved = plain + shifts.slice({2: range(axis, axis + 1)})
        coordinates.append(moved.reshape((images, taps * pixels)))
    columns = _sample(x.reshape((images, channels // parts, *sizes)), coordinates)
    columns = columns * mask.reshape((images, 1, taps * pixels)) if mask else columns
    depth = channels // groups * taps
    filters = weight.reshape((groups, shape[1] // groups, depth))
    y = filters.apply(relay.MatmulOp, columns.reshape((batch, groups, depth, pixels)))
    return add_bias(node, y.reshape(shape), bias)
