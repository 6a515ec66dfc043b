"""Convolutions, pools and upsampling. Other layouts than NCHW are transposed to it and back."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from stepwell._relay_expr import Expr, tensor
from stepwell._relay_operators import builds, weight_tensor
from stepwell._relay_types import element_type, integers
from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.relay._reductions import mean_of
from stepwell.relay._shapes import fixed_size
from stepwell.support.errors import IRError
from stepwell.support.index import ceildiv
from stepwell.support.window import Window

Sizes: TypeAlias = int | Sequence[int]


def _spatial(rank: int) -> str:
    return "DHW"[-rank:]


def _relaid(x: Tensor, old: str, new: str) -> Tensor:
    if sorted(old) != sorted(new):
        raise IRError(f"layouts '{old}' and '{new}' must have the same letters")
    if x.rank != len(old):
        raise IRError(f"layout {old} has {len(old)} axes, but the tensor is {x.type}")
    return x.transpose([old.index(letter) for letter in new])


def _per_axis(sizes: Any, rank: int, name: str) -> list[int]:
    if len(listed := integers(sizes, name)) not in (1, rank):
        raise IRError(f"{name} must be one number or {rank}, not {sizes}")
    return listed * (rank // len(listed))


def _windows(kernel: Sequence[int], strides: Sizes, dilation: Sizes, padding: Any) -> list[Window]:
    rank, pads = len(kernel), integers(padding, "padding")
    if len(pads) not in (1, rank, 2 * rank):
        raise IRError(f"padding must be one number, {rank} or {2 * rank}, not {padding}")
    pads *= 2 * rank // len(pads)
    steps, gaps = _per_axis(strides, rank, "strides"), _per_axis(dilation, rank, "dilation")
    return [Window(*axis) for axis in zip(kernel, steps, gaps, pads, pads[rank:], strict=False)]


def widened(out_dtype: str, *operands: Tensor) -> Sequence[Tensor]:
    """The operands of a product, in the type that it is accumulated in."""
    return [x.astype(element_type(out_dtype)) for x in operands] if out_dtype else operands


def _filters(
    weight: Expr, x: Tensor, layout: str, own: str, groups: int, channels: Any, kernel_size: Any
) -> Tensor:
    """The weight in layout `own`, whose first axis spans all groups and whose second spans one."""
    rank, transposed, shape = x.rank - 2, own.startswith("I"), None
    if sorted(layout) != sorted(own):
        raise IRError(f"kernel_layout '{layout}' must have the letters of {own}")
    if not isinstance(groups, int) or groups < 1:
        raise IRError(f"groups must be a positive whole number, not {groups!r}")
    kernel = None if kernel_size is None else _per_axis(kernel_size, rank, "kernel_size")
    if channels is not None and kernel is not None:
        (count,) = _per_axis(channels, 1, "channels")
        whole, grouped = (x.shape[1], count) if transposed else (count, x.shape[1])
        sizes = dict(zip(own, [whole, grouped // groups, *kernel], strict=True))
        shape = [sizes[letter] for letter in layout]
    filters = _relaid(weight_tensor(weight, shape, x.dtype), layout, own)
    if not transposed and groups > 1 and groups == x.shape[1] == filters.dims[0]:
        # TVM also writes a depthwise weight as [channels, multiplier, ...].
        filters = filters.reshape((groups * filters.dims[1], 1, *filters.dims[2:]))
    outputs = filters.dims[1] * groups if transposed else filters.dims[0]
    if channels not in (None, outputs) or kernel not in (None, list(filters.dims[2:])):
        raise IRError(
            f"channels={channels} and kernel_size={kernel_size} do not describe the weight, "
            f"which has {outputs} channels and a kernel of {list(filters.dims[2:])}"
        )
    return filters


def convolution(rank: int) -> Callable[..., Expr]:
    plain, own = "NC" + _spatial(rank), "OI" + _spatial(rank)

    def operator(
        data: Expr,
        weight: Expr,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        channels: int | None = None,
        kernel_size: Sizes | None = None,
        data_layout: str = plain,
        kernel_layout: str = own,
        out_layout: str = "",
        out_dtype: str = "",
    ) -> Tensor:
        x = _relaid(tensor(data), data_layout, plain)
        filters = _filters(weight, x, kernel_layout, own, groups, channels, kernel_size)
        x, filters = widened(out_dtype, x, filters)
        windows = _windows(filters.dims[2:], strides, dilation, padding)
        y = x.apply(relay.ConvOp, filters, windows, groups)
        return _relaid(y, plain, out_layout or data_layout)

    operator.__name__ = operator.__qualname__ = f"conv{rank}d"
    return builds(operator)


@builds
def conv2d_transpose(
    data: Expr,
    weight: Expr,
    strides: Sizes = 1,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    channels: int | None = None,
    kernel_size: Sizes | None = None,
    data_layout: str = "NCHW",
    kernel_layout: str = "IOHW",
    out_layout: str = "",
    output_padding: Sizes = 0,
    out_dtype: str = "",
) -> Tensor:
    x = _relaid(tensor(data), data_layout, "NCHW")
    filters = _filters(weight, x, kernel_layout, "IOHW", groups, channels, kernel_size)
    x, filters = widened(out_dtype, x, filters)
    stated = _windows(filters.dims[2:], strides, dilation, padding)
    extras = _per_axis(output_padding, 2, "output_padding")
    windows = [replace(w, after=w.after - extra) for w, extra in zip(stated, extras, strict=True)]
    y = x.apply(relay.ConvTransposeOp, filters, windows, groups)
    return _relaid(y, "NCHW", out_layout or data_layout)


def pool(kind: str, rank: int) -> Callable[..., Expr]:
    plain = "NC" + _spatial(rank)

    def operator(
        data: Expr,
        pool_size: Sizes = 1,
        strides: Sizes = 1,
        dilation: Sizes = 1,
        padding: Sizes = 0,
        layout: str = plain,
        out_layout: str = "",
        ceil_mode: bool = False,
        count_include_pad: bool = False,
    ) -> Tensor:
        x = _relaid(tensor(data), layout, plain)
        stated = _windows(_per_axis(pool_size, rank, "pool_size"), strides, dilation, padding)
        windows = [replace(window, ceil_mode=bool(ceil_mode)) for window in stated]
        if kind == "max":
            y = x.apply(relay.MaxPoolOp, windows)
        else:
            y = x.apply(relay.AvgPoolOp, windows, bool(count_include_pad))
        for w, size, count in zip(windows, x.shape[2:], y.shape[2:], strict=True):
            # TVM would keep this window, and the dialect drops it.
            slack = size + w.before + w.after - w.span
            if ceil_mode and count != ceildiv(slack, w.stride) + 1:
                raise IRError("with ceil_mode the last window may hold only padding; turn it off")
        return _relaid(y, plain, out_layout or layout)

    operator.__name__ = operator.__qualname__ = f"{kind}_pool{rank}d"
    return builds(operator)


@builds
def global_max_pool2d(data: Expr, layout: str = "NCHW", out_layout: str = "") -> Tensor:
    y = _relaid(tensor(data), layout, "NCHW").reduce("max", [2, 3])
    return _relaid(y, "NCHW", out_layout or layout)


@builds
def global_avg_pool2d(data: Expr, layout: str = "NCHW", out_layout: str = "") -> Tensor:
    y = mean_of(_relaid(tensor(data), layout, "NCHW"), [2, 3])
    return _relaid(y, "NCHW", out_layout or layout)


@builds
def upsampling(
    data: Expr,
    scale_h: float = 1,
    scale_w: float = 1,
    layout: str = "NCHW",
    method: str = "nearest_neighbor",
    align_corners: bool = False,
) -> Tensor:
    x = _relaid(tensor(data), layout, "NCHW")
    if method != "bilinear" and (method != "nearest_neighbor" or align_corners):
        raise IRError("method must be 'bilinear', or 'nearest_neighbor' without align_corners")
    if method == "bilinear" and x.dtype.kind != "f":
        raise IRError(f"bilinear needs floats, not {x.dtype}")
    for axis, scale in ((2, scale_h), (3, scale_w)):
        size = fixed_size(x, axis)
        if (count := int(size * scale + 0.5)) < 1:
            raise IRError(f"a scale of {scale} leaves none of {size} elements")
        old, new = (size - 1, max(count - 1, 1)) if align_corners else (size, count)
        below, remainder = np.divmod(np.arange(count) * old, new)
        low = x.apply(relay.TakeOp, x.constant(below, "int32"), axis)
        if method == "bilinear":
            high = x.apply(relay.TakeOp, x.constant(np.minimum(below + 1, size - 1), "int32"), axis)
            share = (remainder / new).reshape(count, *[1] * (3 - axis))
            low = low * x.constant(1 - share) + high * x.constant(share)
        x = low
    return _relaid(x, "NCHW", layout)
