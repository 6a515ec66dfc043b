"""Reductions. With `exclude`, they are over every axis but those given."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from stepwell._relay_expr import Expr, tensor
from stepwell._relay_operators import builds
from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.relay._shapes import axes_of
from stepwell.support.errors import IRError
from stepwell.support.index import product

Axes: TypeAlias = int | Sequence[int] | None


def _reduction(name: str, reduce: Callable[[Tensor, list[int]], Tensor]) -> Callable[..., Expr]:
    def operator(
        data: Expr, axis: Axes = None, keepdims: bool = False, exclude: bool = False
    ) -> Tensor:
        x = tensor(data)
        axes = list(range(x.rank))
        if axis is not None:
            if not (given := axes_of(axis, x.rank)):
                raise IRError("the list of axes is empty; give None to reduce over all of them")
            axes = [a for a in axes if (a in given) != bool(exclude)]
        kept = [1 if a in axes else n for a, n in enumerate(x.shape) if keepdims or a not in axes]
        return reduce(x, axes).reshape(kept)

    operator.__name__ = operator.__qualname__ = name
    return builds(operator)


def _position(kind: str, x: Tensor, axes: list[int]) -> Tensor:
    """Over several axes, the position is among all of their elements, in row-major order."""
    if len(axes) != 1:
        kept = [axis for axis in range(x.rank) if axis not in axes]
        shape = [*(x.shape[axis] for axis in kept), product(x.shape[axis] for axis in axes)]
        x, axes = x.transpose(kept + axes).reshape(shape), [len(kept)]
    return x.apply(relay.ArgReduceOp, kind, axes[0]).astype("int32")


def mean_of(x: Tensor, axes: list[int]) -> Tensor:
    if x.dtype.kind != "f":
        raise IRError(f"needs floats, not {x.dtype}; cast first")
    return x.mean(axes)


def _variance(x: Tensor, axes: list[int]) -> Tensor:
    centred = x - mean_of(x, axes)
    return (centred * centred).mean(axes)


sum = _reduction("sum", lambda x, axes: x.reduce("sum", axes))
prod = _reduction("prod", lambda x, axes: x.reduce("prod", axes))
max = _reduction("max", lambda x, axes: x.reduce("max", axes))
min = _reduction("min", lambda x, axes: x.reduce("min", axes))
mean = _reduction("mean", mean_of)
variance = _reduction("variance", _variance)
argmax = _reduction("argmax", lambda x, axes: _position("max", x, axes))
argmin = _reduction("argmin", lambda x, axes: _position("min", x, axes))
