"""Converters for the Reduce and Arg operators."""

from collections.abc import Callable, Sequence

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.frontend.onnx.node import Node, converts


def _extreme(x: Tensor, kind: str, axes: Sequence[int]) -> Tensor:
    return (x.astype("uint8") if x.dtype == bool else x).reduce(kind, axes).astype(x.dtype)


def _norm(x: Tensor, axes: Sequence[int]) -> Tensor:
    real = x if x.dtype.kind == "f" else x.astype("float64")
    return (real * real).reduce("sum", axes).apply(relay.SqrtOp).astype(x.dtype)


def _log_sum_exp(x: Tensor, axes: Sequence[int]) -> Tensor:
    peak = x.reduce("max", axes)
    shift = (peak.apply(relay.AbsOp) < np.inf).where(peak, 0)
    return (x - shift).apply(relay.ExpOp).reduce("sum", axes).apply(relay.LogOp) + shift


_REDUCTIONS: dict[str, Callable[[Tensor, Sequence[int]], Tensor]] = {
    "ReduceSum": lambda x, axes: x.reduce("sum", axes),
    "ReduceProd": lambda x, axes: x.reduce("prod", axes),
    "ReduceMax": lambda x, axes: _extreme(x, "max", axes),
    "ReduceMin": lambda x, axes: _extreme(x, "min", axes),
    "ReduceMean": lambda x, axes: (
        x.mean(axes) if x.dtype.kind == "f" else x.astype("int64").mean(axes).astype(x.dtype)
    ),
    "ReduceL1": lambda x, axes: x.apply(relay.AbsOp).reduce("sum", axes),
    "ReduceL2": _norm,
    "ReduceSumSquare": lambda x, axes: (x * x).reduce("sum", axes),
    "ReduceLogSum": lambda x, axes: x.reduce("sum", axes).apply(relay.LogOp),
    "ReduceLogSumExp": _log_sum_exp,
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
    if node.get("select_last_index"):
        last = x.dims[axis] - 1
        backwards = x.slice({axis: range(last, -1, -1)}).apply(relay.ArgReduceOp, kind, axis)
        return _drop_axes(node, backwards.constant(last) - backwards, [axis])
    return _drop_axes(node, x.apply(relay.ArgReduceOp, kind, axis), [axis])
