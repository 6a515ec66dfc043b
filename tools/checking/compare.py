"""When two arrays count as the same answer."""

import numpy as np

from stepwell.dialects.types import Array, format_shape


def _scale(expected: Array) -> float:
    return float(np.abs(expected[np.isfinite(expected)]).max(initial=0))


def _errors(actual: Array, expected: Array) -> Array:
    """How far each float is off. A NaN or an infinity is either exactly right or infinitely off."""
    with np.errstate(all="ignore"):
        errors = np.abs(actual.astype(np.float64) - expected)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))


def relative_error(actual: Array, expected: Array) -> float:
    """The largest error of arrays that agree, over the largest finite magnitude expected."""
    if expected.dtype.kind != "f":
        return 0
    return float(_errors(actual, expected).max(initial=0)) / (_scale(expected) or 1)


def difference(actual: Array, expected: Array, tolerance: float) -> str | None:
    """How the arrays differ, if they do. Only floats get a tolerance."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return (
            f"is {actual.dtype} {format_shape(actual.shape)}, "
            f"not {expected.dtype} {format_shape(expected.shape)}"
        )
    if expected.dtype.kind == "f":
        errors = _errors(actual, expected)
        wrong = errors > tolerance * _scale(expected)
    else:
        errors = wrong = np.asarray(actual != expected)
    if not wrong.any():
        return None
    worst = np.unravel_index(np.argmax(errors), expected.shape)
    return (
        f"differs in {wrong.sum()} of {wrong.size} elements; at {list(map(int, worst))} "
        f"it is {actual[worst]!s}, and the reference gives {expected[worst]!s}"
    )
