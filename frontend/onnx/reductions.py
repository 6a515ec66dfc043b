"""Converters for the Reduce and Arg operators."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.frontend.onnx.node import Node, converts

_Reduction: TypeAlias = Callable[[Tensor, Sequence[int]], Tensor]


def _extreme(x: Tensor, kind: str, axes: Sequence[int]) -> Tensor:
    return (x.astype("uint8") if x.dtype == bool else x).reduce(kind, axes).astype(x.dtype)


def _mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    wide = x if x.dtype.kind == "f" else x.astype(f"{x.dtype.kind}8")
    return wide.mean(axes).astype(x.dtype)


def _in_floats(reduction: _Reduction) -> _Reduction:
    def for_any_type(x: Tensor, axes: Sequence[int]) -> Tensor:
        return reduction(x if x.dtype.kind == "f" else x.astype("float64"), axes).astype(x.dtype)

    return for_any_type


def _log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    peak = x.reduce("max", axes)
    shift = (peak.apply(relay.AbsOp) < np.inf).where(peak, 0)
    return (x - shift).apply(relay.ExpOp).reduce("sum", axes).apply(relay.LogOp) + shift


_REDUCTIONS: dict[str, _Reduction] = {
    "ReduceSum": lambda x, axes: x.reduce("sum", axes),
    "ReduceProd": lambda x, axes: x.reduce("prod", axes),
    "ReduceMax": lambda x, axes: _extreme(x, "max", axes),
    "ReduceMin": lambda x, axes: _extreme(x, "min", axes),
    "ReduceMean": _mean,
    "ReduceL1": lambda x, axes: x.apply(relay.AbsOp).reduce("sum", axes),
    "ReduceL2": _in_floats(lambda x, axes: (x * x).reduce("sum", axes).apply(relay.SqrtOp)),
    "ReduceSumSquare": lambda x, axes: (x * x).reduce("sum", axes),
    "ReduceLogSum": _in_floats(lambda x, axes: x.reduce("sum", axes).apply(relay.LogOp)),
    "ReduceLogSumExp": _in_floats(_log_sum_exp),
}


def _drop_axes(node: Node, y: Tensor, axes: Sequence[int]) -> Tensor:
    if node.get("keepdims"):
        return y
    return y.reshape(extent for axis, extent in enumerate(y.shape) if axis not in axes)


@converts(*_REDUCTIONS)
def _reduce(node: Node, x: Tensor, listed: Tensor | None = None) -> Tensor:
    default = [] if node.get("noop_with_empty_axes") else range(x.rank)
    axes = node.axes(node.integers("axes", listed) or default, x.rank)
    return _drop_axes(node, _REDUCTIONS[node.op_type](x, axes), axes)


@converts("ArgMax", "ArgMin")
def _arg_reduce(node: Node, x: Tensor) -> Tensor:
    axis, kind = node.axis(node.get("axis"), x.rank), node.op_type[3:].lower()
    last = x.shape[axis] - 1
    node.require([last], f"axis {axis} is empty")
    if node.get("select_last_index"):
        from_end = x.flip(axis).apply(relay.ArgReduceOp, kind, axis)
        return _drop_axes(node, from_end.scalar(last) - from_end, [axis])
    return _drop_axes(node, x.apply(relay.ArgReduceOp, kind, axis), [axis])
