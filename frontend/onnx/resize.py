"""Converters for Resize and Upsample.

Resizing is separable: along each axis, an output is a weighted sum of a few inputs. The positions
and weights are worked out here, once, and the graph gets only `relay.take` and arithmetic.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import Array
from stepwell.frontend.onnx.node import Node, converts

_TRANSFORMS = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
)
_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


@dataclass(frozen=True)
class _Axis:
    size: int
    resized: int
    scale: float
    crop: tuple[float, float] = (0, 1)

    def sources(self, transform: str) -> Array:
        """Where each output falls in the input."""
        x, last = np.arange(self.resized, dtype=np.float64), self.size - 1
        if transform in ("align_corners", "tf_crop_and_resize"):
            begin, end = self.crop
            if self.resized == 1:
                return x + (0 if transform == "align_corners" else (begin + end) / 2 * last)
            return _snapped(begin * last + x * (end - begin) * last / (self.resized - 1))
        if transform == "pytorch_half_pixel" and self.resized == 1:
            return x
        if transform in ("asymmetric", "tf_half_pixel_for_nn"):
            return _snapped((x + (0 if transform == "asymmetric" else 0.5)) / self.scale)
        slack = self.size - self.resized / self.scale if transform == "half_pixel_symmetric" else 0
        return _snapped(slack / 2 + (x + 0.5) / self.scale) - 0.5


def _snapped(x: Array) -> Array:
    """Restore the exact ties that a scale such as 1/3 loses as a float32."""
    nearest = np.round(x * 2) / 2
    return np.where(np.abs(x - nearest) <= np.abs(x) * 2.0**-24, nearest, x)


@converts("Upsample", "Resize")
def _upsample(node: Node, x: Tensor, scales: Tensor | None = None) -> Tensor:
    factors = node.static(scales, "scales") if scales else np.array(node.get("scales"), np.float32)
    mode = node.choice("mode", ("nearest", "linear"))
    for position, axis in enumerate(_scaled_axes(node, x.dims, factors)):
        sources = axis.sources("asymmetric")
        if mode == "linear":
            x = _interpolate(node, x, position, sources, _triangle, 1)
        else:
            x = _take(x, position, np.ceil(sources) if axis.scale < 1 else np.floor(sources))
    return x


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
    cubic = functools.partial(_cubic, a=node.get("cubic_coeff_a"))
    antialias, exclude_outside = node.get("antialias"), bool(node.get("exclude_outside"))
    fill = node.get("extrapolation_value")

    positions = node.axes(node.get("axes", range(x.rank)), x.rank)
    axes = _resized_axes(node, tuple(x.dims[p] for p in positions), scales, sizes)
    cropping = transform == "tf_crop_and_resize"
    if cropping and roi and roi.type.size:
        crops = node.static(roi, "roi").reshape(2, len(axes)).T.tolist()
        axes = [
            _Axis(a.size, a.resized, a.scale, (c[0], c[1]))
            for a, c in zip(axes, crops, strict=True)
        ]

    outside = []
    for position, axis in zip(positions, axes, strict=True):
        if transform in ("align_corners", "tf_crop_and_resize") and scales and scales.type.size:
            _refuse_ambiguous_scale(node, transform, axis)
        if axis == _Axis(axis.size, axis.size, 1):
            continue
        sources = axis.sources(transform)
        if mode == "nearest":
            x = _take(x, position, rounding(sources))
        else:
            kernel, radius = (_triangle, 1) if mode == "linear" else (cubic, 2)
            stretch = max(1 / axis.scale, 1) if antialias else 1
            x = _interpolate(node, x, position, sources, kernel, radius, stretch, exclude_outside)
        if cropping and (beyond := (sources < 0) | (sources > axis.size - 1)).any():
            outside.append(_along(beyond, position, x.rank))
    for mask in outside:
        x = x.constant(mask, bool).where(x.constant(fill), x)
    return x


def _refuse_ambiguous_scale(node: Node, transform: str, axis: _Axis) -> None:
    """The specification's text and its own test cases give different answers for these."""
    if not math.isclose(
        axis.size * axis.scale * (axis.crop[1] - axis.crop[0]), axis.resized, rel_tol=1e-6
    ):
        node.refuse(
            f"with {transform}, ONNX is ambiguous about scaling {axis.size} elements by "
            f"{axis.scale:g}; give 'sizes' in place of 'scales'"
        )


def _scaled_axes(node: Node, dims: tuple[int, ...], scales: Array) -> list[_Axis]:
    if scales.shape != (len(dims),) or not (np.isfinite(scales) & (scales > 0)).all():
        node.refuse(f"scales must list {len(dims)} positive numbers, but is {scales.tolist()}")
    return [_Axis(d, int(np.float32(d) * s), float(s)) for d, s in zip(dims, scales, strict=True)]


def _resized_axes(
    node: Node, dims: tuple[int, ...], scales: Tensor | None, sizes: Tensor | None
) -> list[_Axis]:
    policy = node.choice(
        "keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"), "stretch"
    )
    scales, sizes = (tensor if tensor and tensor.type.size else None for tensor in (scales, sizes))
    if scales and not sizes:
        return _scaled_axes(node, dims, node.static(scales, "scales"))
    wanted = node.integers("sizes", sizes) or []
    if scales or len(wanted) != len(dims) or min(*wanted, *dims) < 1:
        node.refuse(f"needs either scales or sizes: one positive number for each of {list(dims)}")
    ratios = [size / dim for size, dim in zip(wanted, dims, strict=True)]
    if policy == "stretch":
        return list(map(_Axis, dims, wanted, ratios))
    ratio = min(ratios) if policy == "not_larger" else max(ratios)
    return [_Axis(dim, int(ratio * dim + 0.5), ratio) for dim in dims]


def _triangle(distance: Array) -> Array:
    return np.where(distance < 1, 1 - distance, 0)


def _cubic(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


def _along(values: Array, axis: int, rank: int) -> Array:
    return values.reshape(len(values), *[1] * (rank - 1 - axis))


def _take(x: Tensor, axis: int, positions: Array) -> Tensor:
    clamped = np.clip(positions, 0, x.dims[axis] - 1)
    if np.array_equal(clamped, np.arange(x.dims[axis])):
        return x
    return x.apply(relay.TakeOp, x.constant(clamped, np.int32), axis)


def _interpolate(
    node: Node,
    x: Tensor,
    axis: int,
    sources: Array,
    kernel: Callable[[Array], Array],
    radius: int,
    stretch: float = 1,
    exclude_outside: bool = False,
) -> Tensor:
    if x.dtype.kind != "f":
        node.refuse(f"only nearest is supported for {x.dtype} elements")
    reach = math.ceil(radius * stretch)
    taps = np.floor(sources) + np.arange(1 - reach, reach + 1)[:, None]
    weights = kernel(np.abs(taps - sources) / stretch)
    if exclude_outside:
        weights = weights * ((taps >= 0) & (taps < x.dims[axis]))
    totals = weights.sum(0)
    terms = [
        _take(x, axis, tap) if (weight == 1).all()
        else _take(x, axis, tap) * x.constant(_along(weight, axis, x.rank))
        for tap, weight in zip(taps, weights / np.where(totals == 0, 1, totals), strict=True)
        if weight.any()
    ]  # fmt: skip
    return functools.reduce(Tensor.__add__, terms) if terms else _take(x, axis, taps[0]) * 0
