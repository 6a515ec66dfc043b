"""The arrays that candidates run on, and the check of what they give."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stepwell.runtime.executable import Array
from stepwell.support.winograd import TAPS, weight_transform

_ROUNDINGS = 2
"""In float16, even one is more than the usual tolerance."""


class WinogradWeights(NamedTuple):
    """Says that an argument is a filter, transformed for this tile."""

    position: int
    tile: tuple[int, int]


class Fill(NamedTuple):
    """The ranges of random inputs."""

    least: float
    most: float
    narrow_integers: int
    """The largest magnitude in 8 bits: data and weights."""
    wide_integers: int
    """The largest of the others, which may be indices, shifts or divisors."""


FILLS = (Fill(-1, 1, 32, 7), Fill(0.1, 1, 4, 1), Fill(0, 0.05, 63, 0), Fill(-8, 8, 1, 12))
"""No one range suits every computation, so the first with a telling output is used."""


class Formal(NamedTuple):
    shape: tuple[int, ...]
    dtype: str


def formals_of(entries: Sequence[Mapping[str, Any]]) -> tuple[Formal, ...]:
    return tuple(Formal(tuple(entry["shape"]), entry["dtype"]) for entry in entries)


def _random(formal: Formal, fill: Fill, seed: int) -> Array:
    random, dtype = np.random.default_rng(seed), np.dtype(formal.dtype)
    if dtype.kind == "f":
        uniform = random.random(formal.shape, np.float32)
        return np.asarray(uniform * (fill.most - fill.least) + fill.least, dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(formal.shape) < 0.5)
    most = fill.narrow_integers if dtype.itemsize == 1 else fill.wide_integers
    least = -most if dtype == np.int8 else 0
    return np.asarray(random.integers(least, most + 1, formal.shape), dtype)


@functools.lru_cache(4)
def inputs_for(
    formals: tuple[Formal, ...], fill: Fill, winograd: WinogradWeights | None = None
) -> list[Array]:
    """Always the same. Transformed weights are those of the filter that a direct kernel gets."""
    arrays = []
    for position, formal in enumerate(formals):
        if winograd is None or position != winograd.position:
            arrays.append(_random(formal, fill, position))
            continue
        blocks, inputs, lanes = formal.shape[2:]
        filter_ = _random(Formal((blocks, TAPS, TAPS, inputs, lanes), formal.dtype), fill, position)
        taps = filter_.transpose(1, 2, 0, 3, 4).reshape(TAPS * TAPS, -1)
        matrix = weight_transform(winograd.tile).astype(formal.dtype)
        arrays.append((matrix @ taps).reshape(formal.shape))
    return arrays


def information(outputs: Sequence[Array]) -> float:
    """The share of elements that would show a fault: finite, and not the commonest value."""
    shares = []
    for output in (output for output in outputs if output.size):
        sample = output.ravel()[:: max(output.size // 4096, 1) | 1]
        counts = np.unique(sample[np.isfinite(sample)], return_counts=True)[1]
        shares.append((counts.sum() - counts.max(initial=0) * (sample.size > 1)) / sample.size)
    return min(shares, default=1.0)


def poison(output: Array, expected: Array) -> None:
    """So that an element that the code fails to write is wrong."""
    if output.dtype.kind == "f":
        output[...] = np.where(np.isnan(expected), 0, np.nan)
    else:
        output[...] = ~expected


def mismatch(outputs: Sequence[Array], expected: Sequence[Array], tolerance: float) -> str | None:
    """Integers must be exact. For floats, `tolerance` is a share of the largest magnitude."""
    for position, (found, wanted) in enumerate(zip(outputs, expected, strict=True)):
        if found.shape != wanted.shape:
            return (
                f"wrong result: output {position} has the shape {list(found.shape)}, "
                f"and should have {list(wanted.shape)}"
            )
        if wanted.dtype.kind == "f":
            largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=0))
            share = tolerance and max(tolerance, _ROUNDINGS * float(np.finfo(wanted.dtype).eps))
            with np.errstate(invalid="ignore", over="ignore"):
                wrong = ~(np.abs(found - wanted) <= share * largest)
            if wrong.any():
                wrong &= (found != wanted) & ~(np.isnan(found) & np.isnan(wanted))
        else:
            wrong = found != wanted
        if count := int(np.count_nonzero(wrong)):
            first = np.unravel_index(np.argmax(wrong), wanted.shape)
            return (
                f"wrong result: {count} of the {math.prod(wanted.shape)} elements of output "
                f"{position} differ, as at {list(map(int, first))}, which is {found[first]:.6g} "
                f"and should be {wanted[first]:.6g}"
            )
    return None
