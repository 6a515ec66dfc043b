"""Definitions of the ops that take several passes over each row: normalisation and softmax."""

import enum
from collections.abc import Callable

import numpy as np
from xdsl.dialects import math

from stepwell.dialects import relay
from stepwell.dialects.relay.transformer import NormalizeOp
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import MAX, SUM, Point, Reducer, Stages, Tensor, defines
from stepwell.support.index import ceildiv

LONGEST_FLOAT32_SUM = 1024
"""A longer sum accumulates in float64, since rounding errors grow with its length."""
_STRANDS, _FOLDED_STRANDS = 32, 4

PEAK = Reducer(MAX.identity, lambda old, new: (old < new).select(new, old))
"""A maximum in one instruction. It skips NaN, which reaches a softmax through the sum anyway."""


class RowTag(enum.StrEnum):
    STRANDS = enum.auto()
    """Partial results for each row, along the last axis."""
    ROW = enum.auto()
    """One value for each row, or the whole row."""


def _reduce_rows(
    stages: Stages, name: str, x: Tensor, term: Callable[[Point], Scalar], reducer: Reducer
) -> Tensor:
    """Interleaved strands fill the vectors of any target, and so all round alike."""
    *rows, length = x.shape
    steps = ceildiv(length, _STRANDS)
    short = isinstance(steps, int) and steps <= LONGEST_FLOAT32_SUM
    dtype = x.dtype if short or reducer is not SUM else np.dtype("float64")

    if stages.for_gpu:  # its threads are the strands
        return stages.reduce(
            name,
            [*rows, 1],
            [length],
            lambda at, k: term([*at[:-1], *k]).astype(dtype),
            reducer,
            RowTag.ROW,
        )

    def strand(at: Point, k: Point) -> Scalar:
        column = k[0] * _STRANDS + at[-1]
        return stages.when(
            [] if length % _STRANDS == 0 else [length - 1 - column],
            lambda: term([*at[:-1], column]).astype(dtype),
            lambda: stages.constant(reducer.identity(dtype), dtype),
        )

    def fold(source: Tensor, count: int, tag: RowTag) -> Tensor:
        return stages.reduce(
            name,
            [*rows, count],
            [source.shape[-1] // count],
            lambda at, k: source[*at[:-1], k[0] * count + at[-1]],
            reducer,
            tag,
        )

    strands = stages.reduce(name, [*rows, _STRANDS], [steps], strand, reducer, RowTag.STRANDS)
    return fold(fold(strands, _FOLDED_STRANDS, RowTag.ROW), 1, RowTag.ROW)


def _per_row(
    stages: Stages, name: str, total: Tensor, x: Tensor, finish: Callable[[Scalar], Scalar]
) -> Tensor:
    return stages.compute(
        name, total.shape, lambda at: finish(total[at].astype(x.dtype)), RowTag.ROW
    )


@defines(NormalizeOp)
def _normalize(stages: Stages, op: NormalizeOp, x: Tensor) -> Tensor:
    def average(total: Scalar) -> Scalar:
        return total / stages.index_value(x.shape[-1], x.dtype)

    mean = None
    if op.centre:
        total = _reduce_rows(stages, "sum", x, x.__getitem__, SUM)
        mean = _per_row(stages, "mean", total, x, average)

    def centred(at: Point) -> Scalar:
        return x[at] if mean is None else x[at] - mean.broadcast_at(at)

    def square(at: Point) -> Scalar:
        return (value := centred(at)) * value

    def inverse_deviation(total: Scalar) -> Scalar:
        return 1 / (average(total) + op.epsilon.value.data).apply(math.SqrtOp)

    squares = _reduce_rows(stages, "squares", x, square, SUM)
    scale = _per_row(stages, "scale", squares, x, inverse_deviation)
    return stages.define(op, lambda at: centred(at) * scale.broadcast_at(at))


def softmax_of_rows(stages: Stages, op: relay.SoftmaxOp, x: Tensor) -> Tensor:
    peak = _reduce_rows(stages, "peak", x, x.__getitem__, PEAK)

    def shifted(at: Point) -> Scalar:
        return x[at] - peak.broadcast_at(at)

    powers = stages.compute("exp", x.shape, lambda at: shifted(at).apply(math.ExpOp), RowTag.ROW)
    total = _reduce_rows(stages, "total", powers, powers.__getitem__, SUM)
    if op.log:
        offset = _per_row(stages, "offset", total, x, lambda sum_: sum_.apply(math.LogOp))
        return stages.define(op, lambda at: shifted(at) - offset.broadcast_at(at))
    scale = _per_row(stages, "scale", total, x, lambda sum_: 1 / sum_)
    return stages.define(op, lambda at: powers[at] * scale.broadcast_at(at))
