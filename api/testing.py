"""Checking results."""

import numpy as np
from numpy.typing import ArrayLike

__all__ = ["assert_allclose"]


def assert_allclose(
    actual: ArrayLike, desired: ArrayLike, rtol: float = 1e-7, atol: float = 1e-7
) -> None:
    """As NumPy's, but the shapes must be equal too."""
    found, wanted = np.asarray(actual), np.asarray(desired)
    np.testing.assert_equal(found.shape, wanted.shape, "the shapes differ")
    np.testing.assert_allclose(found, wanted, rtol=rtol, atol=atol)
