"""Convolution by Winograd's minimal filtering."""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition

from stepwell.dialects.relay.base import TensorType, require, require_kind
from stepwell.dialects.relay.windows import WeightedWindowOp, geometry_of
from stepwell.dialects.types import Shape, format_shape
from stepwell.support.index import ceildiv
from stepwell.support.window import Window
from stepwell.support.winograd import TAPS, TILE_SIZES


@irdl_op_definition
class WinogradConvOp(WeightedWindowOp):
    """A 3 x 3 `relay.packed_conv` that computes a tile of `m` by `n` outputs at a time.

    Its weight, `[m + 2, n + 2, O / o, C, o]`, is the filter already transformed. `m` and `n` are
    2, 4 or 6. An infinity or NaN among a tile's inputs may make all of its outputs NaN.
    """

    name = "relay.winograd_conv"
    ABSORBS_INPUT: ClassVar[bool] = True

    def __init__(self, input: SSAValue, weight: SSAValue, windows: Sequence[Window]) -> None:
        self._build([input, weight], **geometry_of(windows))

    def kernel_shape(self) -> Shape:
        return TAPS, TAPS

    @property
    def tile(self) -> tuple[int, ...]:
        return tuple(size - (TAPS - 1) for size in self.input_types[1].static_shape[:2])

    def infer_type(self) -> TensorType:
        data, weight = self.input_types
        require(self.strides.data == self.dilations.data == (1, 1), "needs two plain spatial axes")
        self._require_ranks(3, 3)
        require_kind(data, "f")
        require(set(self.tile) <= set(TILE_SIZES), f"has no tile of {format_shape(self.tile)}")
        channels, block = weight.shape[-2], data.shape[-1]
        require(
            block != 0 and data.shape[1] == ceildiv(channels, block),
            f"input {format_shape(data.shape)} does not hold the weight's {channels} channels",
        )
        sizes = self._output_sizes()
        return data.with_shape([data.shape[0], weight.shape[2], *sizes, weight.shape[-1]])
