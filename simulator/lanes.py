"""Signed values of any power-of-two width, in NumPy arrays and in DRAM's bytes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stepwell.simulator.dram import Bytes

Values: TypeAlias = NDArray[np.signedinteger[Any]]


def dtype_for(bits: int) -> np.dtype[np.signedinteger[Any]]:
    return np.dtype(f"<i{max(1, bits // 8)}")


def wrapped(values: Values, bits: int) -> Values:
    """The low `bits` of each value, sign-extended."""
    spare = 8 * values.itemsize - bits
    return values << spare >> spare if spare else values


def unpack(data: Bytes, bits: int) -> Values:
    """The values in the last axis. Those narrower than a byte fill it from its low bits."""
    if bits >= 8:
        return data.view(dtype_for(bits))
    shifted = data.view(np.int8)[..., None] >> np.arange(0, 8, bits, dtype=np.int8)
    return wrapped(shifted, bits).reshape(*data.shape[:-1], -1)


def pack(values: Values, bits: int) -> Bytes:
    """The low `bits` of each value in the last axis."""
    data = values.astype(dtype_for(bits)).view(np.uint8)
    if bits >= 8:
        return data
    groups = (data & (1 << bits) - 1).reshape(*data.shape[:-1], -1, 8 // bits)
    packed: Bytes = (groups << np.arange(0, 8, bits, dtype=np.uint8)).sum(-1, dtype=np.uint8)
    return packed
