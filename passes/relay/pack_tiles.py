"""Restating an int8 layer as convolutions of VTA's tiles, between a pack and an unpack.

Weights are padded with zeros up to whole tiles, so the spare lanes of the data never count.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.support.window import Window
from stepwell.targets.vta.config import Memory, VtaConfig
from stepwell.targets.vta.encoding import HAZARD_DISTANCE, MAX_IMMEDIATE, MAX_PAD

_AXES = [0, 1]


class Requantization(NamedTuple):
    bias: Tensor
    shift: Tensor
    low: int
    high: int


class TilePacker:
    """`kernel` collects the ops that the accelerator is to run."""

    def __init__(self, config: VtaConfig) -> None:
        self._batch, self._block = config.batch, config.block
        self._most_taps = min(map(config.depth, (Memory.INP, Memory.WGT)))
        self.kernel: list[relay.RelayOp] = []

    def _offload(self, tensor: Tensor) -> Tensor:
        assert isinstance(tensor.value.owner, relay.RelayOp)
        self.kernel.append(tensor.value.owner)
        return tensor

    def _pack(self, x: Tensor) -> Tensor:
        return x.pack(_AXES, [self._batch, self._block])

    def _finish(self, total: Tensor, bias: Tensor, shift: Tensor, rule: Requantization) -> Tensor:
        return self._offload(total.apply(relay.RequantizeOp, bias, shift, rule.low, rule.high))

    def _per_channel(self, value: Tensor, channels: int, groups: int, blocks: int) -> Tensor:
        """A bias or shift as accumulators, unless it can be an instruction's immediate."""
        if _is_immediate(value):
            return value
        flat = value.reshape([value.type.size]).broadcast_to([channels])
        padded = flat.pad({0: (0, groups * blocks * self._block - channels)})
        shape = [groups, blocks, 1, 1]
        return padded.reshape([*shape, 1, self._block]).broadcast_to(
            [*shape, self._batch, self._block]
        )

    def _whole_groups(self, weight: Tensor, groups: int) -> Tensor:
        """`[G, O, C, KH, KW]`, with neighbouring groups merged until they fill whole tiles."""
        outputs, inputs, *taps = weight.dims[0] // groups, *weight.dims[1:]
        merged = min(self._block // math.gcd(self._block, outputs, inputs), groups)
        count = -(-groups // merged)
        weight = weight.reshape([groups, outputs, inputs, *taps])
        if merged == 1:
            return weight
        # Each group's weights go on the diagonal: zeros after them push the next group along.
        rows = weight.pad({0: (0, count * merged - groups)}).transpose([0, 2, 1, 3, 4])
        rest = inputs * outputs * math.prod(taps)
        spread = rows.reshape([count, merged, 1, rest]).pad({2: (0, merged)})
        square = spread.reshape([count, merged * (merged + 1), rest]).slice({1: range(merged**2)})
        square = square.reshape([count, merged, merged, inputs, outputs, *taps])
        shape = [count, merged * outputs, merged * inputs, *taps]
        return square.transpose([0, 1, 4, 2, 3, 5, 6]).reshape(shape)

    def _gains_as_channels(self, weight: Tensor, groups: int) -> bool:
        """Whether taps would fill idle lanes, or too few windows fit to keep the pipeline full."""
        crowded = math.prod(weight.dims[2:]) * (HAZARD_DISTANCE + 1) > self._most_taps
        return crowded or (groups == 1 and weight.dims[1] < self._block)

    def conv(
        self,
        x: Tensor,
        weight: Tensor,
        windows: Sequence[Window],
        groups: int,
        rule: Requantization,
    ) -> Tensor:
        if len(windows) == 1:
            x, weight = (t.reshape([*t.dims[:2], 1, t.dims[2]]) for t in (x, weight))
            y = self.conv(x, weight, [Window(1), *windows], groups, rule)
            return y.reshape([*y.dims[:2], y.dims[3]])
        if any(max(w.before, w.after) > min(MAX_PAD, w.span - 1) for w in windows):
            x = x.pad({axis: (w.before, w.after) for axis, w in enumerate(windows, 2)})
            windows = [Window(w.kernel, w.stride, w.dilation) for w in windows]
        if are_patches(windows) and self._gains_as_channels(weight, groups):
            x, windows = _patches_as_channels(x, windows), [Window(1)] * 2
            weight = weight.reshape([weight.dims[0], math.prod(weight.dims[1:]), 1, 1])
        channels, block = weight.dims[0], self._block
        sizes = [w.output_size(size) for w, size in zip(windows, x.dims[2:], strict=True)]
        weight = self._whole_groups(weight, groups)
        groups, outputs, inputs = weight.dims[0], *(-(-n // block) for n in weight.dims[1:3])
        if groups == 1 and set(sizes) == {1}:
            outputs = max(outputs, HAZARD_DISTANCE + 1)  # enough to keep the pipeline full
        widths = {1: (0, outputs * block - weight.dims[1]), 2: (0, inputs * block - weight.dims[2])}
        filters = weight.pad(widths).transpose([0, 2, 1, 3, 4]).pack([2, 1], [block, block])

        missing = groups * inputs * block - x.dims[1]
        data = self._pack(x.pad({1: (0, missing)}) if missing >= block else x)
        data = data.reshape([data.dims[0], groups, inputs, *data.dims[2:]])
        bias, shift = (self._per_channel(v, channels, groups, outputs) for v in rule[:2])
        y = self._finish(
            self._offload(data.apply(relay.TileConvOp, filters, windows)), bias, shift, rule
        )
        y = y.reshape([y.dims[0], groups * outputs, *y.dims[3:]])
        return y.slice({1: range(-(-channels // block))}).unpack(
            _AXES, [x.dims[0], channels, *sizes]
        )

    def dense(self, x: Tensor, weight: Tensor, rule: Requantization) -> Tensor:
        """The rows of `x` become the pixels of a pointwise convolution."""
        (inputs, outputs), rows, batch = weight.dims, math.prod(x.dims[:-1]), self._batch
        width = -(-rows // batch)
        matrix = x.reshape([rows, inputs]).pad({0: (0, batch * width - rows)})
        image = _swap_last(matrix.reshape([batch, width, inputs]))
        filters = weight.transpose([1, 0]).reshape([outputs, inputs, 1])
        y = _swap_last(self.conv(image, filters, [Window(1)], 1, rule))
        return (
            y.reshape([batch * width, outputs])
            .slice({0: range(rows)})
            .reshape([*x.dims[:-1], outputs])
        )

    def weighted_sum(self, terms: Sequence[tuple[Tensor, int]], rule: Requantization) -> Tensor:
        """The hardware cannot load int8 into an accumulator, so a diagonal product brings it in."""
        shape, block = terms[0][0].dims, self._block
        plain = (1,) * (2 - len(shape)) + shape
        operands = []
        for term, factor in terms:
            packed = self._pack(term.reshape(plain))
            row = packed.reshape([1, 1, 1, 1, math.prod(packed.dims[:-2]), self._batch, block])
            # Zeros after each factor push the next one along the diagonal.
            spread = term.constant(factor, np.int8).broadcast_to([block, 1]).pad({1: (0, block)})
            diagonal = spread.reshape([block * (block + 1)]).slice({0: range(block**2)})
            operands.append((row, diagonal.reshape([1] * 5 + [block, block])))
        bias, shift = (self._per_channel(v, block, 1, 1) for v in rule[:2])
        total, *others = (
            self._offload(row.apply(relay.TileConvOp, diagonal, [Window(1)] * 2))
            for row, diagonal in operands
        )
        for other in others:
            total = self._offload(total + other)
        y = self._finish(total, bias, shift, rule)
        return y.reshape(packed.dims).unpack(_AXES, plain).reshape(shape)


def are_patches(windows: Sequence[Window]) -> bool:
    """Whether the windows cut the image into pieces, each of several pixels."""
    adjacent = all(
        (w.stride, w.span, w.before, w.after) == (w.kernel, w.kernel, 0, 0) for w in windows
    )
    return adjacent and any(w.kernel > 1 for w in windows)


def _patches_as_channels(x: Tensor, windows: Sequence[Window]) -> Tensor:
    (images, channels, height, width), (down, across) = x.dims, (w.kernel for w in windows)
    rows, columns = height // down, width // across
    whole = x.slice({2: range(rows * down), 3: range(columns * across)})
    split = whole.reshape([images, channels, rows, down, columns, across])
    shape = [images, channels * down * across, rows, columns]
    return split.transpose([0, 1, 3, 5, 2, 4]).reshape(shape)


def _is_immediate(value: Tensor) -> bool:
    op = value.value.owner
    return (
        isinstance(op, relay.ConstantOp)
        and not value.rank
        and abs(op.array.item()) <= MAX_IMMEDIATE
    )


def _swap_last(x: Tensor) -> Tensor:
    """Exchange the last two of three axes, by a reshape if that moves nothing."""
    first, rows, columns = x.dims
    return x.reshape([first, columns, rows]) if 1 in (rows, columns) else x.transpose([0, 2, 1])
