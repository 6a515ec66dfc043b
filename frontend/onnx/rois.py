"""Converters for the operators that pool regions of interest."""

from collections.abc import Sequence

from stepwell.dialects import relay
from stepwell.dialects.relay.bins import PoolBinsOp
from stepwell.dialects.relay.builder import Operand, Tensor, concat
from stepwell.dialects.types import format_shape
from stepwell.frontend.onnx.agreement import with_sizes
from stepwell.frontend.onnx.node import Node, converts
from stepwell.support.index import Index


def _columns(node: Node, x: Tensor, boxes: Tensor, count: int, bins: Sequence[int]) -> list[Tensor]:
    if x.rank != 4 or boxes.rank != 2 or boxes.shape[1] != count:
        shapes = f"{format_shape(x.shape)} and {format_shape(boxes.shape)}"
        node.refuse(f"needs images [N, C, H, W] and regions [R, {count}], not {shapes}")
    if len(bins) != 2 or min(bins) < 1:
        node.refuse(f"needs a positive height and width for each region's result, not {bins}")
    return [boxes.slice({1: range(k, k + 1)}) for k in range(count)]


def _samples(first: Tensor, step: Operand, count: Tensor) -> Tensor:
    """One axis, as `relay.pool_bins` takes it."""
    parts = [first.like(x).broadcast_to(first.shape) for x in (first, step, count)]
    return concat([x.reshape((*x.shape, 1)) for x in parts], 2)


def _pooled(x: Tensor, images: Tensor, axes: Sequence[Tensor], kind: str, bilinear: bool) -> Tensor:
    pixels = x.transpose([0, 2, 3, 1])
    return pixels.apply(PoolBinsOp, images, *axes, kind, bilinear).transpose([0, 3, 1, 2])


def _near_image(first: Tensor, step: Tensor, count: Tensor, size: Index) -> Tensor:
    """Drop samples that are far outside the image, so that a huge region takes no longer.

    One is kept on each side, for the zero that it offers to a maximum. Steps exceed half a pixel.
    """
    skipped = (((first.like(-1) - first) / step).apply(relay.FloorOp) - 1).maximum(0)
    skipped = (count > 1).where(skipped, 0)
    return _samples(first + skipped * step, step, (count - skipped).minimum(2 * size + 8))


@converts("RoiAlign")
def _roi_align(node: Node, x: Tensor, boxes: Tensor, images: Tensor) -> Tensor:
    bins = [node.get("output_height"), node.get("output_width")]
    left, top, right, bottom = _columns(node, x, boxes, 4, bins)
    averages, ratio = node.choice("mode", ("avg", "max")) == "avg", node.get("sampling_ratio")
    transforms = ("half_pixel", "output_half_pixel")
    shifted = (
        node.choice("coordinate_transformation_mode", transforms, transforms[1]) == transforms[0]
    )
    if ratio < 0:
        node.refuse(f"sampling_ratio cannot be negative, but is {ratio}")
    axes, area = [], x.constant(1)
    for ends, parts, size in zip(((top, bottom), (left, right)), bins, x.shape[2:], strict=True):
        begin, end = (edge * node.get("spatial_scale") - 0.5 * shifted for edge in ends)
        width = (end - begin if shifted else (end - begin).maximum(1)) / parts
        count = width.like(ratio) if ratio else width.apply(relay.CeilOp)
        step = width / count
        first = begin + width * x.constant(range(parts)) + step / 2
        axes.append(
            _samples(first, step, count) if ratio else _near_image(first, step, count, size)
        )
        area = area * count.maximum(1)
    images = with_sizes(node, images, {0: boxes.shape[0]})
    y = _pooled(x, images, axes, "sum" if averages else "max", bilinear=True)
    return y / area.reshape((*area.shape, 1, 1)) if averages else y


def _rounded_away(x: Tensor) -> Tensor:
    """To the nearest whole number, with ties away from zero."""
    return (x < 0).where((x - 0.5).apply(relay.CeilOp), (x + 0.5).apply(relay.FloorOp))


@converts("MaxRoiPool")
def _max_roi_pool(node: Node, x: Tensor, boxes: Tensor) -> Tensor:
    bins, axes = node.get("pooled_shape"), []
    images, left, top, right, bottom = _columns(node, x, boxes, 5, bins)
    for ends, parts, size in zip(((top, bottom), (left, right)), bins, x.shape[2:], strict=True):
        begin, last = (_rounded_away(edge * node.get("spatial_scale")) for edge in ends)
        width, positions = (last - begin + 1).maximum(1) / parts, x.constant(range(parts))
        first = (begin + (width * positions).apply(relay.FloorOp)).maximum(0)
        end = (begin + (width * (positions + 1)).apply(relay.CeilOp)).minimum(size)
        axes.append(_samples(first, 1, end - first))
    return _pooled(x, images.reshape(boxes.shape[:1]).astype("int64"), axes, "max", bilinear=False)
