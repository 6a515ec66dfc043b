"""Definitions of matrix products, reductions and normalisations."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects import math

from stepwell.dialects import relay
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.rows import LONGEST_FLOAT32_SUM, softmax_of_rows
from stepwell.lowering.operators.stages import (
    MAX,
    MIN,
    PRODUCT,
    SUM,
    Point,
    Reducer,
    Stages,
    Tag,
    Tensor,
    defines,
    replaced,
)
from stepwell.support.index import product, ravel, unravel, within

_REDUCERS = {"sum": SUM, "prod": PRODUCT, "max": MAX, "min": MIN}


@defines(relay.MatmulOp)
def _matmul(stages: Stages, op: relay.MatmulOp, a: Tensor, b: Tensor) -> Tensor:
    def term(at: Point, k: Point) -> Scalar:
        *batch, row, column = at
        left, right = a.broadcast_at([*batch, row, *k]), b.broadcast_at([*batch, *k, column])
        return left.astype(op.type.dtype) * right.astype(op.type.dtype)

    return stages.reduce("matmul", op.type.shape, a.shape[-1:], term)


@defines(relay.PackedMatmulOp)
def _packed_matmul(stages: Stages, op: relay.PackedMatmulOp, a: Tensor, b: Tensor) -> Tensor:
    """The leading axes become one, so that a tile of rows can span them."""
    leading = a.shape[:-1]

    def term(at: Point, k: Point) -> Scalar:
        return a[*unravel(at[0], leading), *k] * b[at[1], *k, at[2]]

    shape = [product(leading), *op.type.shape[-2:]]
    rows = stages.reduce("matmul", shape, a.shape[-1:], term, tag=Tag.MATMUL)
    return stages.define(op, lambda at: rows[ravel(at[:-2], leading), *at[-2:]])


def _reduce_axes(
    stages: Stages, name: str, x: Tensor, axes: Sequence[int], reducer: Reducer
) -> Tensor:
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    over = [x.shape[axis] for axis in axes]
    short = isinstance(count := product(over), int) and count <= LONGEST_FLOAT32_SUM
    dtype = np.dtype("float64") if reducer is SUM and x.dtype.kind == "f" and not short else x.dtype

    def term(at: Point, k: Point) -> Scalar:
        return x[(k[axes.index(a)] if a in axes else i for a, i in enumerate(at))].astype(dtype)

    total = stages.reduce(name, shape, over or [1], term, reducer)
    if dtype == x.dtype:
        return total
    return stages.compute("narrowed", shape, lambda at: total[at].astype(x.dtype))


@defines(relay.ReduceOp)
def _reduce(stages: Stages, op: relay.ReduceOp, x: Tensor) -> Tensor:
    return _reduce_axes(stages, op.kind.data, x, op.axes.data, _REDUCERS[op.kind.data])


@defines(relay.ArgReduceOp)
def _arg_reduce(stages: Stages, op: relay.ArgReduceOp, x: Tensor) -> Tensor:
    axis, kind = op.axis.data, op.kind.data

    def candidate(at: Point, k: Point) -> list[Scalar]:
        return [x[replaced(at, axis, *k)], stages.index_value(k[0], op.type.dtype)]

    def better(old: Sequence[Scalar], new: Sequence[Scalar]) -> list[Scalar]:
        (a, a_position), (b, b_position) = old, new
        a_nan, b_nan = a.differs(a), b.differs(b)
        beats = (a < b if kind == "max" else b < a) | (b_nan & ~a_nan)
        wins = beats | ((a.equals(b) | (a_nan & b_nan)) & (b_position < a_position))
        return [wins.select(b, a), wins.select(b_position, a_position)]

    identities = [_REDUCERS[kind].identity, MIN.identity]
    shape, over = op.type.shape, [x.shape[axis]]
    return stages.reduce_together(f"arg{kind}", shape, over, candidate, identities, better)[1]


@defines(relay.SoftmaxOp)
def _softmax(stages: Stages, op: relay.SoftmaxOp, x: Tensor) -> Tensor:
    if op.axis.data == len(x.shape) - 1:
        return softmax_of_rows(stages, op, x)
    axes = [op.axis.data]
    peak = _reduce_axes(stages, "peak", x, axes, MAX)
    shifted = stages.compute("shifted", x.shape, lambda at: x[at] - peak.broadcast_at(at))
    powers = stages.compute("exp", x.shape, lambda at: shifted[at].apply(math.ExpOp), Tag.SHARED)
    total = _reduce_axes(stages, "total", powers, axes, SUM)
    if op.log:
        return stages.define(op, lambda at: shifted[at] - total.broadcast_at(at).apply(math.LogOp))
    return stages.define(op, lambda at: powers[at] / total.broadcast_at(at))


@defines(relay.LrnOp)
def _lrn(stages: Stages, op: relay.LrnOp, x: Tensor) -> Tensor:
    (alpha, beta, bias), size = op.coefficients, op.size.data

    def square(at: Point, k: Point) -> Scalar:
        channel = at[1] + k[0] - (size - 1) // 2
        inside = within([channel], [x.shape[1]])
        value = stages.when(
            inside, lambda: x[replaced(at, 1, channel)], lambda: stages.constant(0, x.dtype)
        )
        return value * value

    def power(base: Scalar) -> Scalar:
        if bias > 0 and alpha >= 0 and beta > 0:  # the base is positive, and exp and log vectorise
            return (base.apply(math.LogOp) * -beta).apply(math.ExpOp)
        return base.apply(math.PowFOp, -beta)

    total = stages.reduce("squares", x.shape, [size], square, tag=Tag.WINDOW)
    return stages.define(op, lambda at: x[at] * power(total[at] * (alpha / size) + bias))
