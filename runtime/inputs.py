"""Making up the inputs that a user does not give."""

from collections.abc import Iterable

import numpy as np

from stepwell.runtime.executable import Array, TensorInfo
from stepwell.support.errors import InputError, suggest

FILL_MODES = ("zeros", "ones", "random")


def made_up(tensors: Iterable[TensorInfo], mode: str, seed: int = 0) -> dict[str, Array]:
    if mode not in FILL_MODES:
        raise InputError(f"unknown fill mode '{mode}'" + suggest(str(mode), FILL_MODES))
    generator = np.random.default_rng(seed)
    return {tensor.name: _filled(tensor, mode, generator) for tensor in tensors}


def _filled(tensor: TensorInfo, mode: str, generator: np.random.Generator) -> Array:
    if mode != "random":
        return np.full(tensor.dims, mode == "ones", tensor.dtype)
    if tensor.dtype.kind == "f":
        return generator.uniform(-1, 1, tensor.dims).astype(tensor.dtype)
    return generator.integers(0, 2 if tensor.dtype == bool else 128, tensor.dims).astype(
        tensor.dtype
    )
