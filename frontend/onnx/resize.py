"""Converters for Resize and Upsample.

Resizing is separable: along each axis, an output is a weighted sum of a few inputs. Where the sizes
are fixed, the positions and weights become constants, and only `relay.take` and sums are left.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import Array, format_shape
from stepwell.frontend.onnx.interpolation import cubic, triangle
from stepwell.frontend.onnx.limits import table_size
from stepwell.frontend.onnx.node import Node, converts
from stepwell.support.index import Index

_TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ROUNDINGS: dict[str, Callable[[Tensor], Tensor]] = {
    "round_prefer_floor": lambda x: (x - 0.5).apply(relay.CeilOp),
    "round_prefer_ceil": lambda x: (x + 0.5).apply(relay.FloorOp),
    "floor": lambda x: x.apply(relay.FloorOp),
    "ceil": lambda x: x.apply(relay.CeilOp),
}
_WHOLE = (0.0, 1.0)
_LARGEST_EXACT_DENOMINATOR = 256
"""An image's size times a scale with such a denominator is not rounded in float32."""


@dataclass(frozen=True)
class _Axis:
    size: Index
    resized: Index
    scale: float | None
    """None if it is a ratio of sizes that are not both fixed."""
    crop: tuple[float, float] = _WHOLE

    @property
    def changes(self) -> bool:
        return self.resized != self.size or self.scale not in (1, None) or self.crop != _WHOLE

    def sources(self, data: Tensor, transform: str) -> Tensor:
        """Where each output falls in the input."""
        x = data.iota(self.resized).astype("float64")
        size, resized = x.like(self.size), x.like(self.resized)
        if transform in ("align_corners", "tf_crop_and_resize"):
            (begin, end), last = self.crop, size - 1
            alone = last * (0 if transform == "align_corners" else (begin + end) / 2)
            spread = _snapped(last * begin + x * (end - begin) * last / (resized - 1))
            return (resized > 1).where(spread, alone)
        scale = resized / size if self.scale is None else x.like(self.scale)
        if transform in ("asymmetric", "tf_half_pixel_for_nn"):
            return _snapped((x + (0 if transform == "asymmetric" else 0.5)) / scale)
        slack = (size - resized / scale) / 2 if transform == "half_pixel_symmetric" else 0
        sources = _snapped((x + 0.5) / scale + slack) - 0.5
        return (resized > 1).where(sources, 0) if transform == "pytorch_half_pixel" else sources


def _snapped(x: Tensor) -> Tensor:
    """Restore the exact ties that a scale such as 1/3 loses as a float32."""
    nearest = (x * 2).apply(relay.RoundOp) / 2
    return ((x - nearest).apply(relay.AbsOp) > x.apply(relay.AbsOp) * 2.0**-24).where(x, nearest)


@converts("Upsample", "Resize")
def _upsample(node: Node, x: Tensor, scales: Tensor | None = None) -> Tensor:
    factors = node.static(scales, "scales") if scales else np.array(node.get("scales"), np.float32)
    mode = node.choice("mode", ("nearest", "linear"))
    y = x if mode == "nearest" else _as_real(x)
    for position, axis in enumerate(_scaled_axes(node, x, list(x.shape), factors)):
        if axis.changes and mode == "linear":
            y = _interpolate(node, y, position, axis.sources(x, "asymmetric"), triangle, 1)
        elif axis.changes:
            rounding = _ROUNDINGS["ceil" if factors[position] < 1 else "floor"]
            y = _take(node, y, position, rounding(axis.sources(x, "asymmetric")))
    return _as_type_of(y, x)


@converts("Resize", since=11)
def _resize(
    node: Node,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
) -> Tensor:
    mode = node.choice("mode", ("nearest", "linear", "cubic"))
    transform = node.choice("coordinate_transformation_mode", _TRANSFORMS)
    rounding = _ROUNDINGS[node.choice("nearest_mode", list(_ROUNDINGS))]
    spline = functools.partial(cubic, a=node.get("cubic_coeff_a"))
    antialias, exclude_outside = node.get("antialias"), bool(node.get("exclude_outside"))
    fill = node.get("extrapolation_value")

    positions = node.axes(node.get("axes", range(x.rank)), x.rank)
    roi, scales, sizes = (t if t and t.type.size else None for t in (roi, scales, sizes))
    axes = _resized_axes(node, x, [x.shape[p] for p in positions], scales, sizes)
    if transform == "tf_crop_and_resize" and roi:
        crops = node.static(roi, "roi").reshape(2, len(axes)).T.tolist()
        axes = [replace(a, crop=(c[0], c[1])) for a, c in zip(axes, crops, strict=True)]
        if scales and any(end - begin != 1 for begin, end in crops):
            # The specification's formula counts the crop, and its own implementation does not.
            node.refuse("ONNX is ambiguous about scaling a crop; give 'sizes' in place of 'scales'")

    y, outside = x if mode == "nearest" else _as_real(x), []
    for position, axis in zip(positions, axes, strict=True):
        if not axis.changes:
            continue
        sources = axis.sources(x, transform)
        if mode == "nearest":
            y = _take(node, y, position, rounding(sources))
        else:
            kernel, radius = (triangle, 1) if mode == "linear" else (spline, 2)
            if antialias and axis.scale is None:
                node.refuse(f"antialias needs a fixed scale, not {axis.size} to {axis.resized}")
            stretch = max(1 / axis.scale, 1) if antialias and axis.scale else 1
            y = _interpolate(node, y, position, sources, kernel, radius, stretch, exclude_outside)
        if min(axis.crop) < 0 or max(axis.crop) > 1:
            beyond = (sources < 0).apply(relay.LogicalOrOp, sources > axis.size - 1)
            outside.append(_settled(node, _along(beyond, position, x.rank)))
    for mask in outside:
        y = mask.where(y.constant(fill), y)
    return _as_type_of(y, x)


def _as_real(x: Tensor) -> Tensor:
    return x if x.dtype.kind == "f" else x.astype("float32" if x.dtype.itemsize < 4 else "float64")


def _as_type_of(y: Tensor, x: Tensor) -> Tensor:
    return y if y.dtype == x.dtype else y.apply(relay.RoundOp).astype(x.dtype)


def _scaled_size(node: Node, x: Tensor, size: Index, scale: float) -> Index:
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))
    if (ratio := Fraction(scale)).denominator <= _LARGEST_EXACT_DENOMINATOR:
        return size * ratio.numerator // ratio.denominator
    return node.scope.bind_size(x.scalar(size).astype("float32") * scale, "resized")


def _scaled_axes(node: Node, x: Tensor, dims: list[Index], scales: Array) -> list[_Axis]:
    if scales.shape != (len(dims),) or not (np.isfinite(scales) & (scales > 0)).all():
        node.refuse(f"scales must list {len(dims)} positive numbers, but is {scales.tolist()}")
    pairs = zip(dims, scales.tolist(), strict=True)
    return [_Axis(size, _scaled_size(node, x, size, scale), scale) for size, scale in pairs]


def _resized_axes(
    node: Node, x: Tensor, dims: list[Index], scales: Tensor | None, sizes: Tensor | None
) -> list[_Axis]:
    policy = node.choice(
        "keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"), "stretch"
    )
    if scales and not sizes:
        return _scaled_axes(node, x, dims, node.static(scales, "scales"))
    wanted = node.extents("sizes", sizes) if sizes else []
    if scales or len(wanted) != len(dims):
        node.refuse(f"needs either scales or sizes: one number for each of {format_shape(dims)}")
    pairs = list(zip(dims, wanted, strict=True))
    changed = [size - 1 for old, new in pairs if old != new for size in (old, new)]
    node.require(changed, f"cannot resize {format_shape(dims)} to {format_shape(wanted)}")
    ratios = [
        new / old if isinstance(old, int) and isinstance(new, int) and old else None
        for old, new in pairs
    ]
    if policy == "stretch":
        return list(map(_Axis, dims, wanted, ratios))
    if None in ratios:
        node.refuse(
            f"{policy} needs fixed sizes, not {format_shape(dims)} to {format_shape(wanted)}"
        )
    ratio = (min if policy == "not_larger" else max)(filter(None, ratios))
    return [_Axis(d, int(ratio * d + 0.5), ratio) for d in x.type.with_shape(dims).static_shape]


def _settled(node: Node, x: Tensor) -> Tensor:
    """A constant, if the sizes that `x` comes from are fixed."""
    return x if (known := node.known(x)) is None else node.constant(known)


def _is_known_to_be(node: Node, x: Tensor, expected: Array | float) -> bool:
    return (known := node.known(x)) is not None and bool((known == expected).all())


def _along(values: Tensor, axis: int, rank: int) -> Tensor:
    return values.reshape((values.type.size, *[1] * (rank - 1 - axis)))


def _take(node: Node, x: Tensor, axis: int, positions: Tensor) -> Tensor:
    size = x.shape[axis]
    clamped = positions.reshape((positions.type.size,)).maximum(0).minimum(size - 1).astype("int32")
    if isinstance(size, int) and clamped.shape == (size,):
        if _is_known_to_be(node, clamped, np.arange(size)):
            return x
    return x.apply(relay.TakeOp, _settled(node, clamped), axis)


def _interpolate(
    node: Node,
    x: Tensor,
    axis: int,
    sources: Tensor,
    kernel: Callable[[Tensor], Tensor],
    radius: int,
    stretch: float = 1,
    exclude_outside: bool = False,
) -> Tensor:
    reach = table_size(math.ceil(radius * stretch))
    taps = sources.apply(relay.FloorOp) + sources.constant(np.arange(1 - reach, reach + 1)[:, None])
    weights = kernel((taps - sources).apply(relay.AbsOp) / stretch)
    if exclude_outside:
        weights = (taps > -1).where((taps < x.shape[axis]).where(weights, 0), 0)
    totals = weights.reduce("sum", [0])
    weights = weights / (totals.apply(relay.AbsOp) > 0).where(totals, 1)
    terms = []
    for row in range(2 * reach):
        tap, weight = (table.slice({0: range(row, row + 1)}) for table in (taps, weights))
        if _is_known_to_be(node, weight, 1):
            terms.append(_take(node, x, axis, tap))
        elif not _is_known_to_be(node, weight, 0):
            factor = _settled(node, _along(weight, axis, x.rank).astype(x.dtype))
            terms.append(_take(node, x, axis, tap) * factor)
    return functools.reduce(Tensor.__add__, terms) if terms else _take(node, x, axis, sources) * 0
