"""The meaning of the ops that make tensors from sizes."""

import numpy as np

from stepwell.dialects.relay.sizes import IotaOp, SizesOp
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import meaning


@meaning(SizesOp)
def _sizes(op: SizesOp) -> Array:
    return np.array(op.values.data, np.int64).reshape(op.type.static_shape)


@meaning(IotaOp)
def _iota(op: IotaOp) -> Array:
    return np.arange(op.type.static_shape[0])
