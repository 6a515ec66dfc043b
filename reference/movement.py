"""The meaning of the ops that only move elements."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import meaning
from stepwell.support.errors import RunError


@meaning(relay.ReshapeOp)
def _reshape(op: relay.ReshapeOp, x: Array) -> Array:
    return x.reshape(op.type.static_shape)


@meaning(relay.BroadcastToOp)
def _broadcast_to(op: relay.BroadcastToOp, x: Array) -> Array:
    return np.broadcast_to(x, op.type.static_shape)


@meaning(relay.TransposeOp)
def _transpose(op: relay.TransposeOp, x: Array) -> Array:
    return x.transpose(op.axes.data)


@meaning(relay.SliceOp)
def _slice(op: relay.SliceOp, x: Array) -> Array:
    axes = zip(np.array(op.starts.data), op.steps.data, op.type.static_shape, strict=True)
    return x[np.ix_(*(start + step * np.arange(count) for start, step, count in axes))]


@meaning(relay.ConcatOp)
def _concat(op: relay.ConcatOp, *inputs: Array) -> Array:
    return np.concatenate(inputs, op.axis.data)


@meaning(relay.PadOp)
def _pad(op: relay.PadOp, x: Array, value: Array) -> Any:
    widths: Any = list(zip(op.before.data, op.after.data, strict=True))
    mode: Any = op.mode.data
    if not widths:
        return x
    return (
        np.pad(x, widths, constant_values=value) if mode == "constant" else np.pad(x, widths, mode)
    )


@meaning(relay.TakeOp)
def _take(op: relay.TakeOp, x: Array, indices: Array) -> Any:
    try:
        return np.take(x, indices, op.axis.data, mode="raise" if op.checked else "clip")
    except IndexError:
        raise RunError(op.failure) from None


def pack(x: Array, axes: Sequence[int], blocks: Sequence[int]) -> Array:
    for axis, block in zip(axes, blocks, strict=True):
        widths = [(0, -x.shape[axis] % block if a == axis else 0) for a in range(x.ndim)]
        x = np.pad(x, widths) if widths[axis][1] else x
        split = x.reshape(*x.shape[:axis], x.shape[axis] // block, block, *x.shape[axis + 1 :])
        x = np.moveaxis(split, axis + 1, -1)
    return x


def unpack(x: Array, axes: Sequence[int], shape: Sequence[int]) -> Array:
    for axis in reversed(axes):
        x = np.moveaxis(x, -1, axis + 1)
        x = x.reshape(*x.shape[:axis], x.shape[axis] * x.shape[axis + 1], *x.shape[axis + 2 :])
    return x[tuple(map(slice, shape))]


@meaning(relay.PackOp)
def _pack(op: relay.PackOp, x: Array) -> Array:
    return pack(x, op.axes.data, op.blocks.data)


@meaning(relay.UnpackOp)
def _unpack(op: relay.UnpackOp, x: Array) -> Array:
    return unpack(x, op.axes.data, op.type.static_shape)
