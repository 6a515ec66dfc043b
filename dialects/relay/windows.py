"""Convolutions and pools, over any number of spatial axes, which start at axis 2."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from stepwell.dialects.relay.base import (
    FusionKind,
    RelayOp,
    TensorType,
    product_type,
    require,
    require_kind,
    require_same_dtype,
)
from stepwell.dialects.settings import IntsAttr, Setting
from stepwell.dialects.types import Shape, format_shape
from stepwell.support.index import Facts, Index, ceildiv
from stepwell.support.window import Window


def geometry_of(windows: Sequence[Window]) -> dict[str, Setting]:
    return {
        "strides": [window.stride for window in windows],
        "dilations": [window.dilation for window in windows],
        "pads": [window.before for window in windows] + [window.after for window in windows],
    }


class WindowOp(RelayOp, ABC):
    """`pads` lists the padding before each spatial axis, then the padding after each."""

    FUSION: ClassVar[FusionKind] = FusionKind.ANCHOR
    FIRST_SPATIAL_AXIS: ClassVar[int] = 2
    strides = prop_def(IntsAttr)
    dilations = prop_def(IntsAttr)
    pads = prop_def(IntsAttr)

    @abstractmethod
    def kernel_shape(self) -> Shape: ...

    @property
    def spatial_rank(self) -> int:
        return len(self.strides.data)

    @property
    def windows(self) -> list[Window]:
        rank, pads = self.spatial_rank, self.pads.data
        kernel = self.input_types[0].with_shape(self.kernel_shape()).static_shape
        require(
            rank > 0 and len(kernel) == len(self.dilations.data) == rank and len(pads) == 2 * rank,
            "needs one kernel size, stride and dilation, and two pads, for each spatial axis",
        )
        require(
            min(kernel + self.strides.data + self.dilations.data) > 0,
            "kernel sizes, strides and dilations must be positive",
        )
        axes = zip(kernel, self.strides.data, self.dilations.data, pads, pads[rank:], strict=False)
        return [Window(*axis, ceil_mode="ceil_mode" in self.properties) for axis in axes]

    def _require_ranks(self, *beyond_spatial: int) -> None:
        require_same_dtype(self.input_types)
        for type_, extra in zip(self.input_types, beyond_spatial, strict=True):
            require(
                type_.rank == self.spatial_rank + extra,
                f"with {self.spatial_rank} spatial axes, an operand of shape "
                f"{format_shape(type_.shape)} should have {self.spatial_rank + extra} axes",
            )

    def _output_sizes(self) -> list[Index]:
        windows, sizes = self.windows, []
        require(min(self.pads.data) >= 0, "pads cannot be negative")
        spatial = self.input_types[0].shape[self.FIRST_SPATIAL_AXIS :]
        for window, size in zip(windows, spatial, strict=False):
            sizes.append(window.output_size(size))
            require(
                not Facts().proves(-sizes[-1]),
                f"a window of {window.span} does not fit in {size} elements "
                f"padded by {window.before} and {window.after}",
            )
        return sizes


class WeightedWindowOp(WindowOp, ABC):
    input = operand_def(TensorType)
    weight = operand_def(TensorType)


class GroupedWindowOp(WeightedWindowOp, ABC):
    groups = prop_def(IntAttr)

    def __init__(
        self, input: SSAValue, weight: SSAValue, windows: Sequence[Window], groups: int = 1
    ) -> None:
        self._build([input, weight], **geometry_of(windows), groups=groups)

    def kernel_shape(self) -> Shape:
        return self.input_types[1].shape[2:]

    def _require_groups(self) -> None:
        count, groups = self.input_types[1].shape[0], self.groups.data
        require(
            groups > 0 and count % groups == 0,
            f"{groups} groups do not divide the weight's first dimension, {count}",
        )


@irdl_op_definition
class ConvOp(GroupedWindowOp):
    """Input `[N, C, *spatial]`, weight `[O, C / groups, *kernel]`, result `[N, O, *spatial]`.

    With `widen`, 8-bit integers are multiplied and summed as int32.
    """

    name = "relay.conv"
    ABSORBS_INPUT: ClassVar[bool] = True
    widen = opt_prop_def(UnitAttr)

    def __init__(
        self,
        input: SSAValue,
        weight: SSAValue,
        windows: Sequence[Window],
        groups: int = 1,
        widen: bool = False,
    ) -> None:
        self._build([input, weight], **geometry_of(windows), groups=groups, widen=widen)

    def infer_type(self) -> TensorType:
        data, weight = self.input_types
        self._require_ranks(2, 2)
        require_kind(data, "iuf")
        self._require_groups()
        require(
            data.shape[1] == weight.shape[1] * self.groups.data,
            f"the input has {data.shape[1]} channels, but weight {format_shape(weight.shape)} "
            f"in {self.groups.data} group(s) takes {weight.shape[1] * self.groups.data}",
        )
        shape = [data.shape[0], weight.shape[0], *self._output_sizes()]
        return product_type(data, shape, self.widen is not None)


@irdl_op_definition
class ConvTransposeOp(GroupedWindowOp):
    """The transpose of `relay.conv`, with weight `[C, O / groups, *kernel]`.

    `pads` crop the result, and negative ones extend it with zeros.
    """

    name = "relay.conv_transpose"

    def infer_type(self) -> TensorType:
        data, weight = self.input_types
        self._require_ranks(2, 2)
        require_kind(data, "iuf")
        self._require_groups()
        require(
            data.shape[1] == weight.shape[0],
            f"the input has {data.shape[1]} channels, "
            f"but weight {format_shape(weight.shape)} takes {weight.shape[0]}",
        )
        sizes = map(Window.transposed_size, self.windows, data.shape[2:])
        return data.with_shape([data.shape[0], weight.shape[1] * self.groups.data, *sizes])


@irdl_op_definition
class PackedConvOp(GroupedWindowOp):
    """`relay.conv` on packed channels.

    Input `[N, C / c, *spatial, c]`, weight `[O / o, *kernel, C / groups, o]`, result
    `[N, O / o, *spatial, o]`. No block of outputs spans two groups.
    """

    name = "relay.packed_conv"
    ABSORBS_INPUT: ClassVar[bool] = True

    def kernel_shape(self) -> Shape:
        return self.input_types[1].shape[1:-2]

    def infer_type(self) -> TensorType:
        data, weight = self.input_types
        self._require_ranks(3, 3)
        require_kind(data, "iuf")
        self._require_groups()
        channels, block = weight.shape[-2] * self.groups.data, data.shape[-1]
        require(
            block != 0 and data.shape[1] == ceildiv(channels, block),
            f"input {format_shape(data.shape)} does not hold the weight's {channels} channels",
        )
        sizes = self._output_sizes()
        return data.with_shape([data.shape[0], weight.shape[0], *sizes, weight.shape[-1]])


@irdl_op_definition
class DepthwiseConvOp(WeightedWindowOp):
    """One filter a channel: input `[N, C / c, *spatial, c]`, weight `[C / c, *kernel, c]`."""

    name = "relay.depthwise_conv"

    def __init__(self, input: SSAValue, weight: SSAValue, windows: Sequence[Window]) -> None:
        self._build([input, weight], **geometry_of(windows))

    def kernel_shape(self) -> Shape:
        return self.input_types[1].shape[1:-1]

    def infer_type(self) -> TensorType:
        data, weight = self.input_types
        self._require_ranks(3, 2)
        require_kind(data, "iuf")
        require(
            (data.shape[1], data.shape[-1]) == (weight.shape[0], weight.shape[-1]),
            f"input {format_shape(data.shape)} and weight {format_shape(weight.shape)} "
            "must have the same blocks of channels",
        )
        return data.with_shape([*data.shape[:2], *self._output_sizes(), data.shape[-1]])


@irdl_op_definition
class TileConvOp(WeightedWindowOp):
    """A grouped convolution whose elements are small matrices of int8, summed as int32.

    Input `[N, G, C, H, W, n, c]`, weight `[G, C, O, KH, KW, o, c]`, result `[N, G, O, H, W, n, o]`.
    The weights for one block of inputs are adjacent, so that one burst fetches them.
    """

    name = "relay.tile_conv"
    FIRST_SPATIAL_AXIS: ClassVar[int] = 3

    def __init__(self, input: SSAValue, weight: SSAValue, windows: Sequence[Window]) -> None:
        self._build([input, weight], **geometry_of(windows))

    def kernel_shape(self) -> Shape:
        return self.input_types[1].shape[3:-2]

    def infer_type(self) -> TensorType:
        data, weight = self.input_types
        require(self.spatial_rank == 2, "needs two spatial axes")
        self._require_ranks(5, 5)
        require(data.dtype.name == "int8", f"takes int8 elements, not {data.dtype}")
        (batch, groups, inputs, *_, rows, lanes), outputs = data.shape, weight.shape[2]
        require(
            (groups, inputs, lanes) == (*weight.shape[:2], weight.shape[-1]),
            f"input {format_shape(data.shape)} and weight {format_shape(weight.shape)} "
            "must have the same groups and blocks of channels",
        )
        shape = [batch, groups, outputs, *self._output_sizes(), rows, weight.shape[-2]]
        return TensorType(shape, "int32")


class PoolOp(WindowOp, ABC):
    """Axes after the spatial ones, such as packed lanes, pass through."""

    input = operand_def(TensorType)
    kernel = prop_def(IntsAttr)
    ceil_mode = opt_prop_def(UnitAttr)

    def _build_pool(self, input: SSAValue, windows: Sequence[Window], **settings: Setting) -> None:
        kernel = [window.kernel for window in windows]
        ceil_mode = any(window.ceil_mode for window in windows)
        self._build([input], kernel=kernel, **geometry_of(windows), ceil_mode=ceil_mode, **settings)

    def kernel_shape(self) -> Shape:
        return self.kernel.data

    def infer_type(self) -> TensorType:
        (data,), end = self.input_types, 2 + self.spatial_rank
        require_kind(data, "iuf")
        require(data.rank >= end, f"needs {end} axes, but the input is {format_shape(data.shape)}")
        return data.with_shape([*data.shape[:2], *self._output_sizes(), *data.shape[end:]])


@irdl_op_definition
class MaxPoolOp(PoolOp):
    """The largest element of each window. Padding never wins."""

    name = "relay.max_pool"

    def __init__(self, input: SSAValue, windows: Sequence[Window]) -> None:
        self._build_pool(input, windows)


@irdl_op_definition
class AvgPoolOp(PoolOp):
    """The mean of each window. With `count_pads`, padding counts as zeros; an overhang never."""

    name = "relay.avg_pool"
    count_pads = opt_prop_def(UnitAttr)

    def __init__(self, input: SSAValue, windows: Sequence[Window], count_pads: bool) -> None:
        self._build_pool(input, windows, count_pads=count_pads)

    def infer_type(self) -> TensorType:
        require_kind(self.input_types[0], "f")
        return super().infer_type()
