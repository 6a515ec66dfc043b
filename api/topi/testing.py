"""Answers to test against, in plain NumPy. Nothing here uses the operators that it checks."""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stepwell.support.errors import InputError

__all__ = ["conv2d_nchw_python"]


def _pad_widths(padding: Any, kernel: tuple[int, ...]) -> list[tuple[int, int]]:
    if isinstance(padding, str):
        if padding in ("SAME", "VALID"):
            return [(k // 2, (k - 1) // 2) if padding == "SAME" else (0, 0) for k in kernel]
    elif np.size(padding) in (1, 2, 4):
        top, left, bottom, right = np.resize(padding, 4)
        return [(top, bottom), (left, right)]
    raise InputError(f"padding must be 1, 2 or 4 numbers, 'SAME' or 'VALID', not {padding!r}")


def conv2d_nchw_python(
    a_np: NDArray[Any], w_np: NDArray[Any], stride: Any, padding: Any, groups: int = 1
) -> NDArray[Any]:
    """Convolve NCHW data with an OIHW kernel. Floats add up in float64, and integers in int64."""
    if (
        (a_np.ndim, w_np.ndim) != (4, 4)
        or a_np.shape[1] != w_np.shape[1] * groups
        or len(w_np) % groups
    ):
        raise InputError(f"cannot convolve {a_np.shape} with {w_np.shape} in {groups} group(s)")
    floats = np.result_type(a_np, w_np).kind == "f"
    wide, kernel = np.float64 if floats else np.int64, w_np.shape[2:]
    padded = np.pad(a_np.astype(wide), [(0, 0), (0, 0), *_pad_widths(padding, kernel)])
    down, across = np.broadcast_to(stride, 2)
    patches = sliding_window_view(padded, kernel, (2, 3))[:, :, ::down, ::across]
    pairs = zip(np.split(patches, groups, 1), np.split(w_np.astype(wide), groups), strict=True)
    result = np.concatenate([np.einsum("nchwij,ocij->nohw", x, w) for x, w in pairs], 1)
    return result.astype(np.result_type(a_np, w_np)) if floats else result
