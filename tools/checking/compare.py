"""When two arrays count as the same answer."""

from collections.abc import Sequence

import numpy as np

from stepwell.dialects.types import Array, format_shape

_MASKS_FROM = 1e4
_NOISE_MARGIN = 16


def _scale(expected: Array) -> float:
    """The largest finite magnitude, leaving out a mask value such as -1e9 that stands apart."""
    magnitudes = np.abs(expected[np.isfinite(expected)])
    largest = float(magnitudes.max(initial=0))
    others = float(magnitudes[magnitudes < 0.99 * largest].max(initial=0))
    return others if largest >= _MASKS_FROM and 0 < others < largest / 1000 else largest


def noise_of(expected: Array, variants: Sequence[Array]) -> Array:
    """How far rounding alone may move each element, from results for barely different inputs."""
    alike = [expected, *(variant for variant in variants if variant.shape == expected.shape)]
    noise: Array = np.max([_errors(variant, expected) for variant in alike], axis=0)
    if expected.dtype.kind != "f" or not (finite := noise[np.isfinite(noise)]).size:
        return noise
    # A few variants miss some elements' worst case, so each gets at least what most others show.
    return np.asarray(np.maximum(noise, np.quantile(finite, 0.9)))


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


def difference(
    actual: Array, expected: Array, tolerance: float, noise: Array | float = 0
) -> str | None:
    """How the arrays differ, if they do. An integer must be exact, unless `noise` moves it."""
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return (
            f"is {actual.dtype} {format_shape(actual.shape)}, "
            f"not {expected.dtype} {format_shape(expected.shape)}"
        )
    if expected.dtype.kind == "f":
        errors = _errors(actual, expected)
        size = np.maximum(np.where(np.isfinite(expected), np.abs(expected), 0), _scale(expected))
        wrong = errors > tolerance * size + _NOISE_MARGIN * np.asarray(noise)
    else:
        errors = wrong = np.asarray((actual != expected) & (np.asarray(noise) == 0))
    if not wrong.any():
        return None
    worst = np.unravel_index(np.argmax(errors), expected.shape)
    return (
        f"differs in {wrong.sum()} of {wrong.size} elements; at {list(map(int, worst))} "
        f"it is {actual[worst]!s}, and the reference gives {expected[worst]!s}"
    )
