"""Weights given to a model that is already compiled, and their form as bytes."""

import hashlib
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from stepwell.runtime.executable import Array, Executable
from stepwell.runtime.ndarray import NDArray
from stepwell.support.errors import InputError


def fingerprint(array: Array) -> str:
    digest = hashlib.sha256(f"{array.dtype.str} {array.shape}".encode())
    digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def is_weight(executable: Executable, name: object) -> bool:
    manifest = executable.manifest
    if any(name == tensor.name for tensor in executable.inputs):
        return False
    return isinstance(name, str) and (
        name in manifest["params"] or name in manifest.get("weights", ())
    )


def require_unchanged(executable: Executable, name: str, value: ArrayLike) -> None:
    """Accept a weight as the model had it or as it was prepared. The code cannot take another."""
    manifest, array = executable.manifest, np.asarray(value)
    if "weights" not in manifest:
        raise InputError(
            f"the archive does not record its weights, so '{name}' cannot be compared with the "
            "one compiled in; leave it out, or compile the model again"
        )
    if array.dtype.kind in "biuf":
        if manifest["prepared"].get(name) == [array.dtype.str, list(array.shape)]:
            if (
                executable.params.array[manifest["params"][name] :][: array.nbytes].data
                == array.tobytes()
            ):
                return
        if manifest["weights"].get(name) == fingerprint(array):
            return
    raise InputError(
        f"weight '{name}' differs in value, shape or type from the one compiled in; "
        "to change it, build again with relay.build(mod, target, params=...)"
    )


def save_param_dict(params: Mapping[str, ArrayLike]) -> bytes:
    """Arrays by name, as safetensors, for `GraphModule.load_params`."""
    import safetensors.numpy

    arrays = {name: np.asarray(value, order="C") for name, value in params.items()}
    if refused := [
        n for n, a in arrays.items() if n == "__metadata__" or a.dtype.kind not in "biuf"
    ]:
        raise InputError(f"cannot save '{refused[0]}': its name is reserved, or it is not numeric")
    return safetensors.numpy.save(arrays)


def load_param_dict(param_bytes: bytes | bytearray) -> dict[str, NDArray]:
    import safetensors.numpy

    try:
        arrays = safetensors.numpy.load(bytes(memoryview(param_bytes)))
    except (safetensors.SafetensorError, TypeError, KeyError) as error:
        raise InputError(f"the parameters are not bytes from save_param_dict: {error}") from None
    return {name: NDArray(array.copy()) for name, array in arrays.items()}
