"""Definitions of the packed products of integers."""

from collections.abc import Callable

import numpy as np

from stepwell.dialects.locations import describe
from stepwell.dialects.relay.integer import BoundedOp, DotConvOp, DotMatmulOp
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import Point, Stages, Tag, Tensor, defines
from stepwell.support.errors import IRError
from stepwell.support.index import product, ravel, unravel
from stepwell.support.window import Window

INT32 = np.dtype("int32")
DOT, NARROW_DOT = "dot", "narrow_dot"
"""Tags of a sum of products whose last two reduced axes are steps, and the group within a step."""


def dot_term(data: Scalar, weight: Scalar) -> Scalar:
    return data.astype(INT32) * weight.astype(INT32)


def _tag(op: DotConvOp | DotMatmulOp) -> str:
    return NARROW_DOT if op.narrow else DOT


@defines(BoundedOp)
def _bounded(stages: Stages, op: BoundedOp, weight: Tensor) -> Tensor:
    raise IRError(f"{describe(op)}: its operand must depend only on weights")


@defines(DotMatmulOp)
def _dot_matmul(stages: Stages, op: DotMatmulOp, x: Tensor, weight: Tensor) -> Tensor:
    _, steps, _, group = weight.shape

    def term(at: Point, reduced: Point) -> Scalar:
        (*row, block, lane), (step, k) = at, reduced
        return dot_term(x[*row, step * group + k], weight[block, step, lane, k])

    names = [*(f"b{axis}" for axis in range(len(x.shape) - 2)), "m", "c", "v", "kc", "kv"]
    return stages.reduce("matmul", op.type.shape, [steps, group], term, tag=_tag(op), axes=names)


@defines(DotConvOp)
def _dot_conv(stages: Stages, op: DotConvOp, x: Tensor, weight: Tensor) -> Tensor:
    """With one tap, the pixels form one axis, so that tiles need not fit the rows."""
    (batch, blocks, *sizes, lanes), (_, *kernel, steps, _, group) = op.type.shape, weight.shape
    pointwise = set(kernel) == {1}
    read = _pointwise_input(stages, op, x) if pointwise else _windowed_input(stages, op, x)
    per_block = x.shape[-1] // group

    def term(at: Point, reduced: Point) -> Scalar:
        (n, block, *pixel, lane), (*taps, step, k) = at, reduced
        source = step + (block // (blocks // op.groups.data) * steps if op.groups.data > 1 else 0)
        if not pointwise:
            pixel = list(map(Window.position, op.windows, pixel, taps))
        data = read([n, source // per_block, *pixel, source % per_block * group + k])
        return dot_term(data, weight[block, *taps, step, lane, k])

    spatial = [f"s{axis}" for axis in range(len(sizes))]
    names = ["n", "c", *(["p"] if pointwise else spatial), "v", *(f"k{s}" for s in spatial)]
    shape = [batch, blocks, product(sizes), lanes] if pointwise else op.type.shape
    sums = stages.reduce(
        "conv", shape, [*kernel, steps, group], term, tag=_tag(op), axes=[*names, "kc", "kv"]
    )
    if not pointwise:
        return sums
    return stages.compute(
        "image",
        op.type.shape,
        lambda at: sums[*at[:2], ravel(at[2:-1], sizes), at[-1]],
        axes=["n", "c", *spatial, "v"],
    )


def _windowed_input(stages: Stages, op: DotConvOp, x: Tensor) -> Callable[[Point], Scalar]:
    if not x.is_computed:
        return x.__getitem__
    return stages.compute("staged", x.shape, x.__getitem__, Tag.STAGING).__getitem__


def _pointwise_input(stages: Stages, op: DotConvOp, x: Tensor) -> Callable[[Point], Scalar]:
    sizes = op.type.shape[2:-1]

    def gather(at: Point) -> Scalar:
        pixel = zip(unravel(at[2], sizes), op.strides.data, strict=True)
        return x[*at[:2], *(index * stride for index, stride in pixel), at[3]]

    if not x.is_computed and set(op.strides.data) == {1}:
        return gather
    shape = [*x.shape[:2], product(sizes), x.shape[-1]]
    return stages.compute("gathered", shape, gather, Tag.STAGING, ["n", "c", "p", "v"]).__getitem__
