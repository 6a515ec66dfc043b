"""The converter for Col2Im, which adds overlapping blocks into an image, one axis at a time."""

import math
from typing import cast

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.types import Array, format_shape
from stepwell.frontend.onnx.limits import table_size
from stepwell.frontend.onnx.node import Node, converts
from stepwell.frontend.onnx.windows import per_axis
from stepwell.support.window import Window


def _contributions(window: Window, size: int, blocks: int) -> Array:
    """`[most, size]`: each `tap * blocks + block` that lands on a pixel, filled out with -1."""
    table_size(window.kernel * size)
    taps = np.arange(window.kernel)[:, None]
    block, rest = np.divmod(np.arange(size) + window.before - taps * window.dilation, window.stride)
    lands = (rest == 0) & (block >= 0) & (block < blocks)
    table: Array = np.sort(np.where(lands, taps * blocks + block, -1), axis=0)
    return table[-lands.sum(0).max(initial=1) :]


@converts("Col2Im")
def _col2im(node: Node, x: Tensor, image: Tensor, block: Tensor) -> Tensor:
    sizes, kernel = node.integers("image_shape", image), node.integers("block_shape", block)
    if not sizes or not kernel or len(sizes) != len(kernel) or min(sizes + kernel) < 1:
        node.refuse(f"image_shape {sizes} and block_shape {kernel} must be positive, and as long")
    rank = len(sizes)
    strides, dilations = (per_axis(node, name, rank, 1, 1) for name in ("strides", "dilations"))
    pads = per_axis(node, "pads", 2 * rank, 0, 0)
    windows = list(map(Window, kernel, strides, dilations, pads, pads[rank:]))
    blocks = cast("list[int]", list(map(Window.output_size, windows, sizes)))
    taps, count = math.prod(kernel), math.prod(blocks)
    if x.rank != 3 or x.shape[1] % taps != 0 or x.shape[2] != count or min(blocks) < 1:
        node.refuse(f"{format_shape(x.shape)} does not hold {blocks} blocks of {kernel}")

    planes = x.shape[0], x.shape[1] // taps
    paired = [2 + axis + half for axis in range(rank) for half in (0, rank)]
    y = x.reshape((*planes, *kernel, *blocks)).transpose([0, 1, *paired])
    y = y.reshape((*planes, *map(math.prod, zip(kernel, blocks, strict=True))))
    for axis, table in enumerate(map(_contributions, windows, sizes, blocks), 2):
        terms = y.apply(relay.TakeOp, y.constant(table, np.int64), axis)
        if (table < 0).any():
            lands = (table >= 0).reshape(*table.shape, *[1] * (y.rank - 1 - axis))
            terms = y.constant(lands, bool).where(terms, 0)
        y = terms.reduce("sum", [axis]).reshape(terms.shape[:axis] + terms.shape[axis + 1 :])
    return y
