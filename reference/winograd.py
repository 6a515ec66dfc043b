"""The meaning of Winograd's convolution: the algorithm itself, in float64."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stepwell.dialects import relay
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import meaning
from stepwell.reference.movement import unpack
from stepwell.reference.reductions import widened
from stepwell.support.winograd import transforms


@meaning(relay.WinogradConvOp)
def _winograd_conv(op: relay.WinogradConvOp, x: Array, weight: Array) -> Array:
    (rows, columns), (_, _, height, width, _) = op.tile, op.type.static_shape
    down, across = map(transforms, op.tile)
    sizes = zip(op.windows, (height, width), op.tile, strict=True)
    widths = [(0, 0), (0, 0), *((w.before, w.after + -size % m) for w, size, m in sizes)]
    plain = np.pad(widened(unpack(x, [1], (len(x), weight.shape[-2], *x.shape[2:4]))), widths)
    patches = sliding_window_view(plain, weight.shape[:2], (2, 3))[:, :, ::rows, ::columns]
    data = down.data @ patches @ across.data.T
    products = np.einsum("nchwab,abocv->nohwvab", data, widened(weight), optimize=True)
    tiles = (down.output @ products @ across.output.T).transpose(0, 1, 2, 5, 3, 6, 4)
    batch, blocks, high, _, wide, _, lanes = tiles.shape
    whole: Array = tiles.reshape(batch, blocks, high * rows, wide * columns, lanes)
    return whole[:, :, :height, :width]
