"""The meaning of running totals, sorting, suppression and determinants."""

from typing import Any

import numpy as np

from stepwell.dialects.relay.sequential import ArgsortOp, CumulativeOp, DeterminantOp, SuppressOp
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import meaning
from stepwell.reference.reductions import widened
from stepwell.support.errors import RunError


@meaning(CumulativeOp)
def _cumulative(op: CumulativeOp, x: Array) -> Array:
    function = np.add if op.kind.data == "sum" else np.multiply
    direction = -1 if op.reverse else 1
    terms = np.moveaxis(widened(x), op.axis.data, 0)[::direction]
    if op.exclusive:
        terms = np.concatenate([np.full_like(terms[:1], function.identity), terms[:-1]])
    return np.moveaxis(function.accumulate(terms)[::direction], 0, op.axis.data)


def _order(rows: Array, descending: bool) -> Array:
    # Negating would misplace NaN and overflow, so descend by reading an ascent backwards.
    ties = np.broadcast_to(np.arange(rows.shape[-2]), rows.shape[:-1])
    columns = np.moveaxis(rows, -1, 0)[::-1]
    order: Array = np.lexsort([-ties if descending else ties, *columns])
    return order[..., ::-1] if descending else order


@meaning(ArgsortOp)
def _argsort(op: ArgsortOp, x: Array) -> Array:
    if (count := op.type.static_shape[-1]) > x.shape[-2]:
        raise RunError(op.failure)
    return _order(x, op.descending is not None)[..., :count]


@meaning(SuppressOp)
def _suppress(
    op: SuppressOp, boxes: Array, scores: Array, eligible: Array, overlap: Array
) -> Array:
    if not 0 <= overlap <= 1:
        raise RunError(op.failure)
    kept = np.full(op.type.static_shape, -1)
    for batch, label in np.ndindex(*scores.shape[:2]):
        low, high = boxes[batch, :, :2], boxes[batch, :, 2:]
        areas = (high - low).prod(1)
        left = _order(scores[batch, label, :, None], True)
        left = left[eligible[batch, label, left]]
        for slot in range(kept.shape[2]):
            if not left.size:
                break
            best, left = left[0], left[1:]
            kept[batch, label, slot] = best
            sides = np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])
            shared = sides.prod(1)
            ratios = shared / (areas[left] + areas[best] - shared)
            left = left[~((sides > 0).all(1) & (ratios > overlap))]
    return kept


@meaning(DeterminantOp)
def _determinant(op: DeterminantOp, x: Array) -> Any:
    return np.linalg.det(widened(x))
