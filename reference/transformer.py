"""The meaning of the ops of transformers."""

import math
from typing import Any

import numpy as np

from stepwell.dialects.relay import transformer
from stepwell.dialects.types import Array
from stepwell.reference.evaluate import meaning
from stepwell.reference.reductions import widened


@meaning(transformer.GeluOp)
def _gelu(op: transformer.GeluOp, x: Array) -> Any:
    x = np.maximum(widened(x), np.finfo(x.dtype).min)  # so that -inf gives the limit, 0
    if op.tanh:
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * np.vectorize(math.erfc, otypes=[np.float64])(-x / math.sqrt(2))


def _row_means(x: Array) -> Any:
    return x.sum(-1, keepdims=True) / x.shape[-1]


@meaning(transformer.NormalizeOp)
def _normalize(op: transformer.NormalizeOp, x: Array) -> Any:
    x = widened(x) - (_row_means(widened(x)) if op.centre else 0)
    return x / np.sqrt(_row_means(x * x) + op.epsilon.value.data)


@meaning(transformer.BatchMatmulOp)
def _batch_matmul(op: transformer.BatchMatmulOp, a: Array, b: Array) -> Any:
    return widened(a) @ widened(b)


@meaning(transformer.AttendOp)
def _attend(op: transformer.AttendOp, scores: Array, values: Array) -> Any:
    rows = widened(scores).swapaxes(-1, -2)
    powers = np.exp(rows - rows.max(-1, keepdims=True, initial=-np.inf))
    total = powers.sum(-1, keepdims=True)
    result = powers @ widened(values) / (total if rows.shape[-1] else 1)
    if op.nan_to_zero:
        result = np.where(np.isnan(total), 0, result)
    return result.transpose(op.axes.data)
