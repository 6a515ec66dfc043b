"""Reading NumPy's files with short errors."""

import io
import zipfile
import zlib
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwell.support.errors import InputError
from stepwell.support.files import open_for_reading

_DAMAGE = (
    *(ValueError, EOFError, OSError, SyntaxError, TypeError),
    *(zipfile.BadZipFile, zlib.error, TokenError),
)


def read_arrays(path: str) -> dict[str, NDArray[Any]] | NDArray[Any]:
    """The named arrays of an .npz, or the one of an .npy."""
    with open_for_reading(path, InputError) as stream:
        try:
            loaded = np.load(io.BytesIO(stream.read()), allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            return {name: np.asarray(array) for name, array in loaded.items()}
        except _DAMAGE:
            raise InputError(
                f"'{path}' is not an .npz or .npy file of numeric arrays, or is damaged; "
                "write one with numpy.savez"
            ) from None
