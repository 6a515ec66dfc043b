"""Definitions of the ops that only move elements."""

import itertools
from collections.abc import Iterable

import numpy as np

from stepwell.dialects import relay, tir
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import Point, Stages, Tensor, defines, replaced
from stepwell.support.index import Expr, Index, maximum, minimum, product, ravel, unravel, within

_INT64 = np.dtype("int64")


@defines(relay.ReshapeOp)
def _reshape(stages: Stages, op: relay.ReshapeOp, x: Tensor) -> Tensor:
    def element(at: Point) -> Scalar:
        # Runs of axes with equal sizes are independent, and give simpler indices one by one.
        source: Point = []
        begin = 0
        for end in range(1, len(at) + 1):
            size, rest = product(op.type.shape[begin:end]), x.shape[len(source) :]
            counts = [n for n in range(len(rest) + 1) if product(rest[:n]) == size]
            if end == len(at) or counts:
                run = rest if end == len(at) else rest[: counts[0]]
                source += unravel(ravel(at[begin:end], op.type.shape[begin:end]), run)
                begin = end
        return x[source if at else [0] * len(x.shape)]

    return stages.define(op, element)


@defines(relay.BroadcastToOp)
def _broadcast_to(stages: Stages, op: relay.BroadcastToOp, x: Tensor) -> Tensor:
    return stages.define(op, x.broadcast_at)


@defines(relay.TransposeOp)
def _transpose(stages: Stages, op: relay.TransposeOp, x: Tensor) -> Tensor:
    return stages.define(op, lambda at: x[(at[op.axes.data.index(a)] for a in range(len(at)))])


@defines(relay.SliceOp)
def _slice(stages: Stages, op: relay.SliceOp, x: Tensor) -> Tensor:
    def element(at: Point) -> Scalar:
        axes = zip(at, op.starts.data, op.steps.data, strict=True)
        return x[(index * step + start for index, start, step in axes)]

    return stages.define(op, element)


@defines(relay.ConcatOp)
def _concat(stages: Stages, op: relay.ConcatOp, *inputs: Tensor) -> Tensor:
    axis = op.axis.data
    starts = list(itertools.accumulate((x.shape[axis] for x in inputs), initial=0))

    def search(at: Point, low: int, high: int) -> Scalar:
        if high - low == 1:
            return inputs[low][replaced(at, axis, at[axis] - starts[low])]
        middle = (low + high) // 2
        later = [at[axis] - starts[middle]]
        return stages.when(later, lambda: search(at, middle, high), lambda: search(at, low, middle))

    return stages.define(op, lambda at: search(at, 0, len(inputs)))


def _read_clamped(x: Tensor, source: Point, axes: Iterable[int]) -> Scalar:
    """No index can be brought inside an axis that turns out to be empty, so that gives 0."""
    filled = [size - 1 for axis in axes if isinstance(size := x.shape[axis], Expr)]
    return x.stages.when(filled, lambda: x[source], lambda: x.stages.constant(0, x.dtype))


def _folded_back(index: Index, size: Index, mode: str) -> Index:
    if size == 1:
        return 0
    if mode == "edge":
        return minimum(maximum(index, 0), size - 1)
    if mode == "wrap":
        return index % maximum(size, 1)
    period = maximum(2 * size - 2, 1)
    return minimum(index % period, period - index % period)


@defines(relay.PadOp)
def _pad(stages: Stages, op: relay.PadOp, x: Tensor, value: Tensor) -> Tensor:
    padded = [axis for axis, size in enumerate(x.shape) if size != op.type.shape[axis]]

    def element(at: Point) -> Scalar:
        source = [index - before for index, before in zip(at, op.before.data, strict=True)]
        if op.mode.data == "constant":
            inside = within([source[axis] for axis in padded], [x.shape[axis] for axis in padded])
            return stages.when(inside, lambda: x[source], lambda: value[()])
        for axis in padded:
            source[axis] = _folded_back(source[axis], x.shape[axis], op.mode.data)
        return _read_clamped(x, source, padded)

    return stages.define(op, element)


@defines(relay.TakeOp)
def _take(stages: Stages, op: relay.TakeOp, x: Tensor, indices: Tensor) -> Tensor:
    axis, end = op.axis.data, op.axis.data + len(indices.shape)

    def element(at: Point) -> Scalar:
        index = indices[at[axis:end]]
        if op.checked:
            index, size = index.astype(_INT64), stages.index_value(x.shape[axis], _INT64)
            index = (index < 0).select(index + size, index)
            stages.builder.insert(tir.CheckOp(((index >= 0) & (index < size)).value, op.failure))
        # A run carries on after a failed check, so it too needs the clamp.
        position = minimum(maximum(index.as_index(), 0), x.shape[axis] - 1)
        return _read_clamped(x, [*at[:axis], position, *at[end:]], [axis])

    return stages.define(op, element)


@defines(relay.PackOp)
def _pack(stages: Stages, op: relay.PackOp, x: Tensor) -> Tensor:
    def element(at: Point) -> Scalar:
        source, real = at[: len(x.shape)], []
        for axis, block, lane in zip(op.axes.data, op.blocks.data, at[len(x.shape) :], strict=True):
            source[axis] = source[axis] * block + lane
            if x.shape[axis] % block != 0:
                real.append(x.shape[axis] - 1 - source[axis])
        return stages.when(real, lambda: x[source], lambda: stages.constant(0, x.dtype))

    return stages.define(op, element)


@defines(relay.UnpackOp)
def _unpack(stages: Stages, op: relay.UnpackOp, x: Tensor) -> Tensor:
    blocks = dict(zip(op.axes.data, op.blocks, strict=True))

    def element(at: Point) -> Scalar:
        outer = (index // blocks.get(axis, 1) for axis, index in enumerate(at))
        return x[*outer, *(at[axis] % block for axis, block in blocks.items())]

    return stages.define(op, element)
