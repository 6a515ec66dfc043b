"""Convolutions and pools, for each number of spatial axes and each layout that TVM names."""

# Some arguments are capitalised because TVM's are, and scripts pass them by keyword.

import dataclasses
from collections.abc import Sequence
from typing import Any

from stepwell.dialects import relay
from stepwell.dialects.relay.base import require_kind
from stepwell.support.errors import IRError
from stepwell.support.index import Index, product
from stepwell.support.window import Window
from stepwell.te._expr import as_expr, public_size
from stepwell.te._tensor import Tensor
from stepwell.topi import _reductions
from stepwell.topi._arguments import (
    common_dtype,
    layout_of,
    located,
    one_of,
    type_of,
    whole,
    wholes,
)
from stepwell.topi._define import View, define, reindexed, view


def _letters(rank: int) -> str:
    return "DHW"[-rank:]


def _pads(padding: Any, spans: Sequence[int]) -> list[int]:
    """The padding before each axis, then after each. "SAME" takes no account of strides."""
    if isinstance(padding, str):
        same = one_of(padding, "padding", ("SAME", "VALID")) == "SAME"
        totals = [(span - 1) * same for span in spans]
        return [total - total // 2 for total in totals] + [total // 2 for total in totals]
    pads, rank = wholes(padding, "padding"), len(spans)
    if len(pads) not in (1, rank, 2 * rank):
        raise IRError(f"padding must be one number, {rank} or {2 * rank}, not {padding}")
    return pads * (2 * rank // len(pads))


def _windows(kernel: Sequence[Index], strides: Any, padding: Any, dilation: Any) -> list[Window]:
    rank, sizes = len(kernel), [whole(public_size(size), "a kernel size") for size in kernel]
    bare = list(
        map(Window, sizes, wholes(strides, "strides", rank), wholes(dilation, "dilation", rank))
    )
    pads = _pads(padding, [window.span for window in bare])
    return [
        dataclasses.replace(w, before=pads[k], after=pads[rank + k]) for k, w in enumerate(bare)
    ]


@located
def get_pad_tuple(padding: Any, kernel: Any) -> tuple[int, ...]:
    """`(top, left, bottom, right)`, from one, two or four numbers, "SAME" or "VALID"."""
    return tuple(
        _pads(padding, wholes(kernel, "kernel", 2) if isinstance(padding, str) else [1, 1])
    )


def _convolve(
    name: str,
    data: Tensor,
    layout: Sequence[int],
    weight: View,
    geometry: Sequence[Any],
    groups: Any,
) -> Tensor:
    windows, count = _windows(weight.type.shape[2:], *geometry), whole(groups, "groups")
    operands = view(data, layout, weight.type.dtype), weight
    return define(
        name, name, lambda x, w: relay.ConvOp(x, w, windows, count), *operands, layout=layout
    )


def _conv(
    rank: int,
    data: Tensor,
    kernel: Tensor,
    geometry: Sequence[Any],
    groups: Any,
    out_dtype: object,
    data_layout: str,
    kernel_layout: str = "",
) -> Tensor:
    """`geometry` is strides, padding and dilation."""
    spatial = _letters(rank)
    layout = layout_of(data_layout, f"NC{spatial}")
    for operand in (data, kernel):
        type_of(operand, rank + 2)
    usual = {f"NC{spatial}": f"OI{spatial}", f"N{spatial}C": f"{spatial}IO", "HWCN": "HWIO"}
    if not kernel_layout and data_layout not in usual:
        raise IRError(f"data layout '{data_layout}' has no usual kernel layout; pass kernel_layout")
    order = layout_of(kernel_layout or usual[data_layout], f"OI{spatial}")
    weight = view(kernel, order, common_dtype(data, kernel, out_dtype))
    name = f"{'group_' * (groups != 1)}conv{rank}d_{data_layout.lower()}"
    return _convolve(name, data, layout, weight, geometry, groups)


@located
def conv1d(
    data: Tensor,
    kernel: Tensor,
    strides: Any = 1,
    padding: Any = "VALID",
    dilation: Any = 1,
    *,
    groups: int = 1,
    data_layout: str = "NCW",
    kernel_layout: str = "",
    out_dtype: object = None,
) -> Tensor:
    geometry = strides, padding, dilation
    return _conv(1, data, kernel, geometry, groups, out_dtype, data_layout, kernel_layout)


@located
def conv1d_ncw(
    data: Tensor,
    kernel: Tensor,
    strides: Any = 1,
    padding: Any = "VALID",
    dilation: Any = 1,
    out_dtype: object = None,
) -> Tensor:
    return _conv(1, data, kernel, (strides, padding, dilation), 1, out_dtype, "NCW")


@located
def conv2d(
    input: Tensor,
    filter: Tensor,
    strides: Any,
    padding: Any,
    dilation: Any,
    data_layout: str = "NCHW",
    kernel_layout: str = "",
    out_dtype: object = None,
) -> Tensor:
    """The kernel is by default OIHW for NCHW data, and HWIO for NHWC and HWCN."""
    geometry = strides, padding, dilation
    return _conv(2, input, filter, geometry, 1, out_dtype, data_layout, kernel_layout)


@located
def conv2d_nchw(
    Input: Tensor,
    Filter: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    out_dtype: object = None,
) -> Tensor:
    return _conv(2, Input, Filter, (stride, padding, dilation), 1, out_dtype, "NCHW")


@located
def conv2d_nhwc(
    Input: Tensor,
    Filter: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    out_dtype: object = "float32",
) -> Tensor:
    return _conv(2, Input, Filter, (stride, padding, dilation), 1, out_dtype, "NHWC")


@located
def group_conv2d_nchw(
    Input: Tensor,
    Filter: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int,
    out_dtype: object = None,
) -> Tensor:
    return _conv(2, Input, Filter, (stride, padding, dilation), groups, out_dtype, "NCHW")


@located
def conv3d_ncdhw(
    Input: Tensor,
    Filter: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    groups: int = 1,
    out_dtype: object = None,
) -> Tensor:
    return _conv(3, Input, Filter, (stride, padding, dilation), groups, out_dtype, "NCDHW")


@located
def depthwise_conv2d_nchw(
    Input: Tensor,
    Filter: Tensor,
    stride: Any,
    padding: Any,
    dilation: Any,
    out_dtype: object = None,
) -> Tensor:
    """`Filter` is `[channels, multiplier, height, width]`."""
    for operand in (Input, Filter):
        type_of(operand, 4)
    channels, multiplier = wholes(Filter.shape[:2], "a filter's size")
    weight = reindexed(
        Filter,
        [channels * multiplier, 1, *Filter._type.shape[2:]],
        lambda at: [at[0] // multiplier, at[0] % multiplier, *at[2:]],
        common_dtype(Input, Filter, out_dtype),
    )
    geometry = stride, padding, dilation
    return _convolve("depthwise_conv2d_nchw", Input, range(4), weight, geometry, channels)


def _conv_transpose(
    rank: int,
    data: Tensor,
    kernel: Tensor,
    strides: Any,
    padding: Any,
    out_dtype: object,
    extra: Any,
) -> Tensor:
    dtype, windows = common_dtype(data, kernel, out_dtype), []
    cropped = _windows(type_of(kernel, rank + 2).shape[2:], strides, padding, 1)
    for window, amount in zip(cropped, wholes(extra, "output_padding", rank), strict=True):
        if not 0 <= amount < window.stride:
            raise IRError(
                f"output_padding {extra} must be from 0 to less than the stride, {strides}"
            )
        windows.append(dataclasses.replace(window, after=window.after - amount))
    name = f"conv{rank}d_transpose_nc{_letters(rank).lower()}"
    operands = view(data, dtype=dtype), view(kernel, dtype=dtype)
    return define(name, name, lambda x, w: relay.ConvTransposeOp(x, w, windows), *operands)


@located
def conv1d_transpose_ncw(
    data: Tensor, kernel: Tensor, stride: Any, padding: Any, out_dtype: object, output_padding: Any
) -> Tensor:
    """`kernel` is `[in, out, width]`."""
    return _conv_transpose(1, data, kernel, stride, padding, out_dtype, output_padding)


@located
def conv2d_transpose_nchw(
    Input: Tensor,
    Filter: Tensor,
    strides: Any,
    padding: Any,
    out_dtype: object,
    output_padding: Any,
) -> Tensor:
    """`Filter` is `[in, out, height, width]`."""
    return _conv_transpose(2, Input, Filter, strides, padding, out_dtype, output_padding)


def _pool(
    rank: int,
    data: Tensor,
    kernel: Any,
    geometry: Sequence[Any],
    pool_type: str,
    ceil_mode: bool,
    layout: str,
    count_pads: bool,
) -> Tensor:
    type_of(data, rank + 2)
    order = layout_of(layout, f"NC{_letters(rank)}")
    windows = [
        dataclasses.replace(window, ceil_mode=ceil_mode)
        for window in _windows(wholes(kernel, "kernel", rank), *geometry)
    ]
    name = f"pool_{one_of(pool_type, 'pool_type', ('max', 'avg'))}"

    def build(x: Any) -> relay.RelayOp:
        if pool_type == "max":
            return relay.MaxPoolOp(x, windows)
        return relay.AvgPoolOp(x, windows, bool(count_pads))

    return define(name, name, build, view(data, order), layout=order)


@located
def pool1d(
    data: Tensor,
    kernel: Any,
    stride: Any,
    dilation: Any,
    padding: Any,
    pool_type: str,
    ceil_mode: bool = False,
    layout: str = "NCW",
    count_include_pad: bool = True,
) -> Tensor:
    geometry = stride, padding, dilation
    return _pool(1, data, kernel, geometry, pool_type, ceil_mode, layout, count_include_pad)


@located
def pool2d(
    data: Tensor,
    kernel: Any,
    stride: Any,
    dilation: Any,
    padding: Any,
    pool_type: str,
    ceil_mode: bool = False,
    layout: str = "NCHW",
    count_include_pad: bool = True,
) -> Tensor:
    geometry = stride, padding, dilation
    return _pool(2, data, kernel, geometry, pool_type, ceil_mode, layout, count_include_pad)


@located
def pool3d(
    data: Tensor,
    kernel: Any,
    stride: Any,
    dilation: Any,
    padding: Any,
    pool_type: str,
    ceil_mode: bool = False,
    layout: str = "NCDHW",
    count_include_pad: bool = True,
) -> Tensor:
    geometry = stride, padding, dilation
    return _pool(3, data, kernel, geometry, pool_type, ceil_mode, layout, count_include_pad)


@located
def global_pool(data: Tensor, pool_type: str, layout: str = "NCHW") -> Any:
    """Height and width each keep a length of 1."""
    shape = type_of(data, 4).shape
    spatial = [k for k, axis in enumerate(layout_of(layout, "NCHW")) if axis >= 2]
    if one_of(pool_type, "pool_type", ("max", "avg")) == "max":
        return _reductions.max(data, spatial, keepdims=True)
    require_kind(data._type, "f")
    count = as_expr(public_size(product(shape[k] for k in spatial))).astype(data.dtype)
    return _reductions.sum(data, spatial, keepdims=True) / count
