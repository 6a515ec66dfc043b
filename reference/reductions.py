"""The meaning of matrix products, reductions and normalisations. Floats accumulate in float64."""

from collections.abc import Callable
from typing import Any

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.types import Array, DType
from stepwell.reference.evaluate import meaning


def widened(x: Array) -> Array:
    return x.astype(np.float64) if x.dtype.kind == "f" else x


def widening(product: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """A sum of products of 8-bit integers. In float64 it is exact, and BLAS computes it."""
    return product(a.astype(np.float64), b.astype(np.float64)).astype(np.int64)


def value_range(dtype: DType) -> tuple[float, float]:
    """The identities of max and min."""
    if dtype.kind == "f":
        return -np.inf, np.inf
    return np.iinfo(dtype).min, np.iinfo(dtype).max


@meaning(relay.MatmulOp)
def _matmul(op: relay.MatmulOp, a: Array, b: Array) -> Any:
    return widening(np.matmul, a, b) if op.widen else widened(a) @ widened(b)


@meaning(relay.PackedMatmulOp)
def _packed_matmul(op: relay.PackedMatmulOp, a: Array, b: Array) -> Array:
    return np.tensordot(widened(a), widened(b), (-1, 1))


@meaning(relay.ReduceOp)
def _reduce(op: relay.ReduceOp, x: Array) -> Any:
    lowest, highest = value_range(x.dtype)
    function, identity = {
        "sum": (np.add, 0),
        "prod": (np.multiply, 1),
        "max": (np.maximum, lowest),
        "min": (np.minimum, highest),
    }[op.kind.data]
    return function.reduce(widened(x), op.axes.data, keepdims=True, initial=identity)


@meaning(relay.ArgReduceOp)
def _arg_reduce(op: relay.ArgReduceOp, x: Array) -> Any:
    return (x.argmax if op.kind.data == "max" else x.argmin)(op.axis.data, keepdims=True)


@meaning(relay.SoftmaxOp)
def _softmax(op: relay.SoftmaxOp, x: Array) -> Any:
    shifted = widened(x) - x.max(op.axis.data, keepdims=True, initial=-np.inf)
    total = np.exp(shifted).sum(op.axis.data, keepdims=True)
    return shifted - np.log(total) if op.log else np.exp(shifted) / total


@meaning(relay.LrnOp)
def _lrn(op: relay.LrnOp, x: Array) -> Any:
    (alpha, beta, bias), size = op.coefficients, op.size.data
    widths = [((size - 1) // 2, size // 2) if axis == 1 else (0, 0) for axis in range(x.ndim)]
    squares = np.pad(widened(x) ** 2, widths)
    total = sum(squares[:, tap : tap + x.shape[1]] for tap in range(size))
    return x / (bias + alpha / size * total) ** beta


@meaning(relay.BatchNormOp)
def _batch_norm(op: relay.BatchNormOp, x: Array, *statistics: Array) -> Any:
    scale, bias, mean, variance = (s.reshape(len(s), *[1] * (x.ndim - 2)) for s in statistics)
    return (widened(x) - mean) / np.sqrt(widened(variance) + op.epsilon.value.data) * scale + bias
