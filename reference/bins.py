"""The meaning of pooling over bins."""

import numpy as np

from stepwell.dialects.relay.bins import PoolBinsOp
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import meaning
from stepwell.support.errors import RunError


def _taps(samples: Array, size: int, bilinear: bool) -> tuple[Array, Array, Array]:
    """Along one axis of a bin: each term's position and weight, and whether it is near enough."""
    first, step, count = samples
    points = first + np.arange(int(count) if count > 0 else 0, dtype=samples.dtype) * step
    near = (points >= -1) & (points <= size)
    points = np.where(near, points, 0).clip(0, size - 1)
    low = points.astype(np.int64)
    if not bilinear:
        return low, np.ones(len(low)), near
    positions = np.concatenate([low, np.minimum(low + 1, size - 1)])
    return positions, np.concatenate([1 - (points - low), points - low]), np.tile(near, 2)


@meaning(PoolBinsOp)
def _pool_bins(op: PoolBinsOp, x: Array, images: Array, rows: Array, columns: Array) -> Array:
    if ((images < 0) | (images >= len(x))).any():
        raise RunError(op.failure)
    result = np.zeros((*rows.shape[:2], columns.shape[1], x.shape[3]))
    for region, i, j in np.ndindex(result.shape[:3]):
        ys, heights, near_y = _taps(rows[region, i], x.shape[1], bool(op.bilinear))
        xs, widths, near_x = _taps(columns[region, j], x.shape[2], bool(op.bilinear))
        terms = x[images[region]][np.ix_(ys, xs)] * np.outer(heights, widths)[..., None]
        terms = np.where(np.outer(near_y, near_x)[..., None], terms, 0)
        if terms.size:
            result[region, i, j] = terms.sum((0, 1)) if op.kind.data == "sum" else terms.max((0, 1))
    return result
