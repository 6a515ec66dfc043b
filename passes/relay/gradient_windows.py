"""The gradients of convolutions, which are convolutions, and of pools, an axis at a time."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Positions, Tensor
from stepwell.dialects.types import Shape
from stepwell.passes.relay.gradient_movement import interleaved, placed
from stepwell.passes.relay.gradient_rules import Step, equal, gradient_of
from stepwell.support.index import Index, maximum
from stepwell.support.window import Window


def _leading(x: Tensor, shape: Shape) -> Tensor:
    return x.slice({axis: Positions(0, size) for axis, size in enumerate(shape)})


def _of_filters(x: Tensor, seed: Tensor, windows: Sequence[Window], groups: int) -> Tensor:
    """Convolve `x` with the seed, summing over the batch: strides and dilations change places."""
    (batch, channels, *sizes), spatial = x.shape, range(2, x.rank)
    data = x.transpose([1, 0, *spatial])
    if groups > 1:
        grouped = x.reshape((batch, groups, channels // groups, *sizes))
        data = grouped.transpose([2, 1, 0, *(axis + 1 for axis in spatial)])
        data = data.reshape((channels // groups, groups * batch, *sizes))
    counts = seed.type.with_shape(seed.shape[2:]).static_shape
    swapped = [
        Window(count, w.dilation, w.stride, w.before, w.after)
        for w, count in zip(windows, counts, strict=True)
    ]
    taps = data.apply(relay.ConvOp, seed.transpose([1, 0, *spatial]), swapped, groups)
    return _leading(taps, (*taps.shape[:2], *(w.kernel for w in windows))).transpose(
        [1, 0, *spatial]
    )


@gradient_of(relay.ConvOp)
def _conv(step: Step[relay.ConvOp], position: int) -> Tensor:
    (x, weight), windows, groups = step.operands, step.op.windows, step.op.groups.data
    if position:
        return _of_filters(x, step.seed, windows, groups)
    extended = []
    for window, size, count in zip(windows, x.shape[2:], step.seed.shape[2:], strict=True):
        unreached = size - window.transposed_size(count)  # what lies beyond the last window
        extra = unreached if isinstance(unreached, int) else window.stride - 1
        extended.append(replace(window, after=window.after - extra))
    return _leading(step.seed.apply(relay.ConvTransposeOp, weight, extended, groups), x.shape)


@gradient_of(relay.ConvTransposeOp)
def _conv_transpose(step: Step[relay.ConvTransposeOp], position: int) -> Tensor:
    (x, weight), seed, groups, windows = step.operands, step.seed, step.op.groups.data, []
    for axis, stated in enumerate(step.op.windows, 2):
        # Negative pads added zeros to the result, which depend on nothing.
        windows.append(
            w := replace(stated, before=max(stated.before, 0), after=max(stated.after, 0))
        )
        seed = placed(seed, axis, stated.before - w.before, w.transposed_size(x.shape[axis]))
    if position:
        return _of_filters(seed, x, windows, groups)
    return seed.apply(relay.ConvOp, weight, windows, groups)


def _to_input(taps: Sequence[Tensor], axis: int, window: Window, size: Index) -> Tensor:
    """Add what each tap of each window holds to the element that it meets."""
    parts = {tap * window.dilation: part for tap, part in enumerate(taps)}
    return placed(interleaved(parts, axis, window.stride), axis, -window.before, size)


def _taps(x: Tensor, axis: int, window: Window) -> list[Tensor]:
    count = window.output_size(x.shape[axis])
    overhang = window.position(count - 1, window.kernel - 1) + 1 - x.shape[axis]
    padded = x.pad({axis: (window.before, maximum(overhang, 0))}, -np.inf)
    starts = range(0, window.span, window.dilation)
    return [padded.slice({axis: Positions(start, count, window.stride)}) for start in starts]


@gradient_of(relay.MaxPoolOp)
def _max_pool(step: Step[relay.MaxPoolOp], position: int) -> Tensor:
    """Pooling the last axis first makes the winner of a tie the first in row-major order."""
    (x,), stages = step.operands, []
    for axis, window in reversed(list(enumerate(step.op.windows, 2))):
        first, *rest = taps = _taps(x, axis, window)
        size, x = x.shape[axis], first
        for tap in rest:
            x = x.maximum(tap)
        stages.append((axis, window, size, [equal(tap, x) for tap in taps[:-1]]))
    gradient = step.seed
    for axis, window, size, winners in reversed(stages):
        shares, zero = [], gradient.constant(0)
        for wins in winners:
            shares.append(wins.where(gradient, zero))
            gradient = wins.where(zero, gradient)
        gradient = _to_input([*shares, gradient], axis, window, size)
    return gradient


def _divisors(op: relay.AvgPoolOp, x: Tensor, axis: int, window: Window) -> Tensor:
    if not window.ceil_mode and (op.count_pads or window.before == window.after == 0):
        return x.constant(window.kernel)
    size, count = x.type.with_shape([x.shape[axis], op.type.shape[axis]]).static_shape
    ends = (-window.before, size + window.after) if op.count_pads else (0, size)
    taps = [maximum(window.taps_within(output, *ends), 1) for output in range(count)]
    return x.constant(np.array(taps).reshape(count, *[1] * (x.rank - 1 - axis)))


@gradient_of(relay.AvgPoolOp)
def _avg_pool(step: Step[relay.AvgPoolOp], position: int) -> Tensor:
    (x,), gradient = step.operands, step.seed
    for axis, window in enumerate(step.op.windows, 2):
        share = gradient / _divisors(step.op, x, axis, window)
        head, count, tail = share.shape[:axis], share.shape[axis], share.shape[axis + 1 :]
        if window.dilation == 1 and (window.stride == window.kernel or count == 1):
            repeated = share.reshape((*head, count, 1, *tail))
            repeated = repeated.broadcast_to((*head, count, window.kernel, *tail))
            repeated = repeated.reshape((*head, count * window.kernel, *tail))
            gradient = placed(repeated, axis, -window.before, x.shape[axis])
        else:
            gradient = _to_input([share] * window.kernel, axis, window, x.shape[axis])
    return gradient
