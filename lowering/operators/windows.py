"""Definitions of convolutions and pools."""

from collections.abc import Callable, Sequence

from stepwell.dialects import relay
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import MAX, SUM, Point, Stages, Tag, Tensor, defines
from stepwell.support.index import Facts, Index, maximum, product, ravel, unravel, within
from stepwell.support.window import Window


def _spatial_names(rank: int, prefix: str = "") -> list[str]:
    letters = "dhw"[-rank:] if rank <= 3 else [f"s{axis}" for axis in range(rank)]
    return [prefix + letter for letter in letters]


def _axis_names(rank: int, spatial_rank: int) -> list[str]:
    return ["n", "c", *_spatial_names(spatial_rank), *["v"] * (rank - 2 - spatial_rank)]


def _read_padded(op: relay.WindowOp, x: Tensor, source: Point, fill: float) -> Scalar:
    """`x[source]`, or `fill` where a window of `op` reaches outside it."""
    inside = []
    for axis, window in enumerate(op.windows, 2):
        low, high = within([source[axis]], [x.shape[axis]])
        reach = window.position(op.type.shape[axis] - 1, window.kernel - 1)
        inside += [low] * (window.before > 0) + [high] * (
            not Facts().proves(x.shape[axis] - 1 - reach)
        )
    return x.stages.when(inside, lambda: x[source], lambda: x.stages.constant(fill, x.dtype))


def _tap(op: relay.WindowOp, x: Tensor, at: Point, taps: Sequence[Index], fill: float) -> Scalar:
    """The element of `x` that one tap of the window at `at` meets."""
    positions = map(Window.position, op.windows, at[2:], taps)
    return _read_padded(op, x, [*at[:2], *positions, *at[2 + op.spatial_rank :]], fill)


def _staged(stages: Stages, op: relay.WindowOp, x: Tensor) -> Tensor:
    """A convolution's input with its padding, stored unless it can be read as it is."""
    windows, end = op.windows, 2 + op.spatial_rank
    if not any(op.pads.data) and not x.is_computed:
        return x
    sizes = [
        (n - 1) * w.stride + w.span for w, n in zip(windows, op.type.shape[2:end], strict=True)
    ]

    def element(at: Point) -> Scalar:
        positions = (index - w.before for index, w in zip(at[2:end], windows, strict=True))
        return _read_padded(op, x, [*at[:2], *positions, *at[end:]], 0)

    shape = [*x.shape[:2], *sizes, *x.shape[end:]]
    return stages.compute(
        "padded", shape, element, Tag.STAGING, _axis_names(len(shape), len(windows))
    )


def _in_staged(windows: Sequence[Window], outputs: Sequence[Index], taps: Sequence[Index]) -> Point:
    return [w.position(o, k) + w.before for w, o, k in zip(windows, outputs, taps, strict=True)]


def _first_channel(op: relay.ConvOp | relay.PackedConvOp, output: Index, per_group: Index) -> Index:
    """Where the inputs of an output channel's, or block's, group begin."""
    outputs = op.type.shape[1]
    return (
        0
        if op.groups.data == 1 or outputs == 0
        else output // (outputs // op.groups.data) * per_group
    )


@defines(relay.ConvOp)
def _conv(stages: Stages, op: relay.ConvOp, x: Tensor, weight: Tensor) -> Tensor:
    data, rank = _staged(stages, op, x), op.spatial_rank

    def term(at: Point, reduced: Point) -> Scalar:
        (n, output, *pixel), (channel, *taps) = at, reduced
        channel_in = _first_channel(op, output, weight.shape[1]) + channel
        element = data[n, channel_in, *_in_staged(op.windows, pixel, taps)]
        return element.astype(op.type.dtype) * weight[output, *reduced].astype(op.type.dtype)

    names = [*_axis_names(rank + 2, rank), "kc", *_spatial_names(rank, "k")]
    return stages.reduce("conv", op.type.shape, weight.shape[1:], term, axes=names)


@defines(relay.PackedConvOp)
def _packed_conv(stages: Stages, op: relay.PackedConvOp, x: Tensor, weight: Tensor) -> Tensor:
    if set(op.kernel_shape()) == {1} and not any(op.pads.data):
        return _pointwise_conv(stages, op, x, weight)
    data, rank, block = _staged(stages, op, x), op.spatial_rank, x.shape[-1]

    def term(at: Point, reduced: Point) -> Scalar:
        (n, output, *pixel, lane), (*taps, channel) = at, reduced
        channel += _first_channel(op, output, weight.shape[-2])
        element = data[n, channel // block, *_in_staged(op.windows, pixel, taps), channel % block]
        return element * weight[output, *reduced, lane]

    names = [*_axis_names(rank + 3, rank), *_spatial_names(rank, "k"), "kc"]
    return stages.reduce("conv", op.type.shape, weight.shape[1:-1], term, tag=Tag.CONV, axes=names)


def _pointwise_conv(stages: Stages, op: relay.PackedConvOp, x: Tensor, weight: Tensor) -> Tensor:
    """With one tap, the pixels form one axis, so that tiles need not fit the rows."""
    (batch, blocks, *sizes, lanes), block = op.type.shape, x.shape[-1]
    taps, names = [0] * len(sizes), ["n", "c", "p", "v"]

    def gather(at: Point) -> Scalar:
        return x[*at[:2], *_in_staged(op.windows, unravel(at[2], sizes), taps), at[3]]

    read: Callable[[Point], Scalar] = gather
    if x.is_computed or set(op.strides.data) != {1}:
        shape = [*x.shape[:2], product(sizes), block]
        read = stages.compute("gathered", shape, gather, Tag.STAGING, names).__getitem__

    def term(at: Point, reduced: Point) -> Scalar:
        n, output, pixel, lane = at
        channel = reduced[0] + _first_channel(op, output, weight.shape[-2])
        element = read([n, channel // block, pixel, channel % block])
        return element * weight[output, *taps, *reduced, lane]

    shape = [batch, blocks, product(sizes), lanes]
    flat = stages.reduce(
        "conv", shape, weight.shape[-2:-1], term, tag=Tag.CONV, axes=[*names, "kc"]
    )

    def element(at: Point) -> Scalar:
        return flat[*at[:2], ravel(at[2:-1], sizes), at[-1]]

    return stages.compute(
        "image", op.type.shape, element, axes=_axis_names(op.type.rank, len(sizes))
    )


@defines(relay.ConvTransposeOp)
def _conv_transpose(stages: Stages, op: relay.ConvTransposeOp, x: Tensor, weight: Tensor) -> Tensor:
    inputs, outputs = weight.shape[0] // op.groups.data, maximum(weight.shape[1], 1)

    def term(at: Point, reduced: Point) -> Scalar:
        (n, output, *pixel), (channel, *taps) = at, reduced
        channel += output // outputs * inputs
        spread = [
            i + w.before - k * w.dilation for w, i, k in zip(op.windows, pixel, taps, strict=True)
        ]
        source = [index // w.stride for index, w in zip(spread, op.windows, strict=True)]
        on_input = [-(index % w.stride) for index, w in zip(spread, op.windows, strict=True)]
        return stages.when(
            on_input + within(source, x.shape[2:]),
            lambda: x[n, channel, *source] * weight[channel, output % outputs, *taps],
            lambda: stages.constant(0, x.dtype),
        )

    return stages.reduce("conv_transpose", op.type.shape, [inputs, *weight.shape[2:]], term)


def _window_names(op: relay.WindowOp) -> list[str]:
    return _axis_names(op.type.rank, op.spatial_rank) + _spatial_names(op.spatial_rank, "k")


@defines(relay.DepthwiseConvOp)
def _depthwise_conv(stages: Stages, op: relay.DepthwiseConvOp, x: Tensor, weight: Tensor) -> Tensor:
    def term(at: Point, taps: Point) -> Scalar:
        return _tap(op, x, at, taps, 0) * weight[at[1], *taps, at[-1]]

    shape, kernel = op.type.shape, op.kernel_shape()
    return stages.reduce("conv", shape, kernel, term, SUM, Tag.WINDOW, _window_names(op))


@defines(relay.MaxPoolOp, relay.AvgPoolOp)
def _pool(stages: Stages, op: relay.PoolOp, x: Tensor) -> Tensor:
    reducer = SUM if isinstance(op, relay.AvgPoolOp) else MAX

    def term(at: Point, taps: Point) -> Scalar:
        return _tap(op, x, at, taps, reducer.identity(x.dtype))

    shape, kernel = op.type.shape, op.kernel_shape()
    pooled = stages.reduce("pool", shape, kernel, term, reducer, Tag.WINDOW, _window_names(op))
    if not isinstance(op, relay.AvgPoolOp):
        return pooled

    def mean(at: Point) -> Scalar:
        count = product(
            w.taps_within(i, -w.before, size + w.after)
            if op.count_pads
            else w.taps_within(i, 0, size)
            for w, i, size in zip(op.windows, at[2:], x.shape[2:], strict=False)
        )
        return pooled[at] / stages.index_value(count, x.dtype)

    return stages.define(op, mean)
