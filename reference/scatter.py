"""The meaning of `relay.scatter`."""

import numpy as np

from stepwell.dialects.relay.scatter import ScatterOp
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import meaning
from stepwell.support.errors import RunError

_COMBINERS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


@meaning(ScatterOp)
def _scatter(op: ScatterOp, x: Array, indices: Array, updates: Array) -> Array:
    axis, result, indices = op.axis.data, x.copy(), indices.astype(np.int64).ravel()
    size = x.shape[axis]
    if op.checked and ((indices < -size) | (indices >= size)).any():
        raise RunError(op.failure)
    if not size:
        return result
    indices = indices % size if op.checked else indices.clip(0, size - 1)
    updates = updates.reshape(*x.shape[:axis], len(indices), *x.shape[axis + 1 :])
    target, updates = np.moveaxis(result, axis, 0), np.moveaxis(updates, axis, 0)
    if op.kind.data == "replace":
        # NumPy does not promise that the last of several assignments to one place wins.
        places, last = np.unique(indices[::-1], return_index=True)
        target[places] = updates[::-1][last]
    else:
        _COMBINERS[op.kind.data].at(target, indices, updates)
    return result
