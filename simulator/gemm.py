"""GEMM steps as a few matrix products.

Addition modulo a power of two commutes, so steps may be regrouped at will. Those of a convolution
are every row of inputs against every row of weights, which is one product that BLAS does exactly:
each partial sum is an integer that the floating-point type can hold.
"""

import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stepwell.simulator.lanes import Values, wrapped
from stepwell.simulator.steps import Indices, Steps, groups
from stepwell.targets.vta.config import Memory, VtaConfig

_LARGEST_GATHER = 1 << 25
"""How many weights a product may gather at worst. Longer kernels are cut into pieces."""
_LARGEST_BLAS_CALL = 1 << 18
"""Beyond this many multiplications OpenBLAS uses threads, which crawl on a busy machine."""


class _Product(NamedTuple):
    """For each n, p and q, element dst[n, p, q] grows by src[n, p, k] times wgt[n, q, k] over k."""

    dst: Indices
    src: Indices
    wgt: Indices


def _distinct_rows(table: Indices) -> tuple[Indices, Indices]:
    """The distinct rows, and which of them each row is."""
    table = np.ascontiguousarray(table)
    keys = table.view(f"V{table[0].nbytes}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return table[first], which


def _products(steps: Steps) -> Iterator[_Product]:
    by_element = steps[np.argsort(steps.dst, kind="stable")]
    for chosen in groups(terms := np.bincount(steps.dst)[by_element.dst]):
        alike, count = by_element[chosen], terms[chosen[0]]
        dst, src, wgt = (
            alike.dst[::count],
            alike.src.reshape(-1, count),
            alike.wgt.reshape(-1, count),
        )
        (inputs, p), (weights, q) = _distinct_rows(src), _distinct_rows(wgt)
        if len(inputs) * len(weights) == len(dst) == len(np.unique(p * len(weights) + q)):
            yield _Product(
                dst[np.lexsort((q, p))].reshape(1, len(inputs), -1), inputs[None], weights[None]
            )
            continue
        # As in a grouped convolution, each row of weights has inputs of its own.
        by_weights = np.argsort(q, kind="stable")
        for same in groups(users := np.bincount(q)[q[by_weights]]):
            rows = by_weights[same].reshape(-1, users[same[0]])
            yield _Product(dst[rows][..., None], src[rows], wgt[rows[:, :1]])


class GemmUnit:
    def __init__(self, config: VtaConfig) -> None:
        self._batch, self._block = config.batch, config.block
        self._depths = config.depth(Memory.INP), config.depth(Memory.WGT)
        self._acc_bits = config.lane_bits(Memory.ACC)
        self._largest_term = 1 << config.lane_bits(Memory.INP) + config.lane_bits(Memory.WGT) - 2
        self._plans: weakref.WeakKeyDictionary[Steps, list[_Product]] = weakref.WeakKeyDictionary()

    def accumulate(self, steps: Steps, acc: Values, inp: Values, wgt: Values) -> None:
        if (plan := self._plans.get(steps)) is None:
            plan = self._plans[steps] = self._plan(steps)
        acc, inp, wgt = (sram.reshape(-1, self._block) for sram in (acc, inp, wgt))
        for dst_rows, src_rows, wgt_rows in plan:
            count, terms = len(dst_rows), src_rows.shape[-1] * self._block
            exact = self._exact_type(terms)
            left = inp.take(src_rows, axis=0).astype(exact).reshape(count, -1, terms)
            right = wgt.take(wgt_rows, axis=0).astype(exact)
            sums = _multiply(left, right.reshape(count, -1, self._block, terms))
            if exact is not np.float32:
                sums = sums.astype(np.int64)  # Only a cast between integers wraps.
            total = acc.take(dst_rows, axis=0)
            total += sums.astype(acc.dtype).reshape(total.shape)
            acc[dst_rows] = wrapped(total, self._acc_bits)

    def _plan(self, steps: Steps) -> list[_Product]:
        """Products that index the rows of tiles, so that a gather lays out a whole matrix."""
        piece = _LARGEST_GATHER // (self._block * max(self._block, self._batch))
        # Only the hardware's reset gets here with operands out of range, and it drops high bits.
        steps = Steps(steps.dst, steps.src % self._depths[0], steps.wgt % self._depths[1])
        return [
            _Product(_rows(dst, self._batch), _rows(src, self._batch), _rows(wgt, self._block))
            for start in range(0, len(steps), piece)
            for dst, src, wgt in _products(steps[start : start + piece])
        ]

    def _exact_type(self, terms: int) -> type[Any]:
        largest = terms * self._largest_term
        return np.float32 if largest <= 1 << 24 else np.float64 if largest <= 1 << 53 else np.int64


def _multiply(left: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
    """[n, p, k] times [n, q, o, k] gives [n, p, q, o], in calls of BLAS that use one thread."""
    (count, height, terms), (_, tiles, block, _) = left.shape, right.shape
    sums = np.empty((count, height, tiles, block), left.dtype)
    slab = max(1, _LARGEST_BLAS_CALL // (block * terms))
    for top in range(0, height, slab):
        rows = slice(top, top + slab)
        np.matmul(left[:, None, rows], right.swapaxes(2, 3), out=sums[:, rows].swapaxes(1, 2))
    return sums


def _rows(elements: Indices, height: int) -> Indices:
    """[n, p, k] elements become [n, p, height, k] rows."""
    return elements[:, :, None, :] * height + np.arange(height)[:, None]
