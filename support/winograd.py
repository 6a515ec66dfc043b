"""The matrices of Winograd's F(m, 3): `m` outputs of a 3-tap filter from `m + 2` products.

With data `d` and filter `g`, the outputs are `output @ ((weight @ g) * (data @ d))`. They come
from evaluating polynomials at 0, at pairs of opposite points, and at infinity (Toom and Cook).
"""

import functools
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray

TAPS = 3
_POSITIVE_POINTS = {2: [1.0], 4: [0.75, 1.5], 6: [0.5, 1.0, 2.0]}
"""Points spread evenly around 1 round least, and these keep the coefficients exact in binary."""
TILE_SIZES = tuple(_POSITIVE_POINTS)


class Transforms(NamedTuple):
    data: NDArray[np.float64]
    weight: NDArray[np.float64]
    output: NDArray[np.float64]


@functools.cache
def transforms(outputs: int) -> Transforms:
    """Rows 1 and 2, 3 and 4, and so on belong to opposite points; of `output`, those columns."""
    points = np.array([0.0, *(s * p for p in _POSITIVE_POINTS[outputs] for s in (1, -1))])

    def powers(count: int) -> NDArray[np.float64]:
        return np.vstack([np.vander(points, count, increasing=True), np.eye(count)[-1]])

    others = [polynomial.polyfromroots(np.delete(points, k)) for k in range(len(points))]
    data = np.vstack([np.pad(others, [(0, 0), (0, 1)]), polynomial.polyfromroots(points)])
    scales = np.array([*map(polynomial.polyval, points, others), 1])
    return Transforms(data, powers(TAPS) / scales[:, None], powers(outputs).T)


def weight_transform(tile: tuple[int, int]) -> NDArray[np.float64]:
    """The matrix from a filter's nine taps to the points of a tile."""
    return np.kron(transforms(tile[0]).weight, transforms(tile[1]).weight).astype(np.float64)
