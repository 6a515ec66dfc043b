"""Products of 8- and 16-bit integers, packed for dot-product instructions and summed as int32.

Weights end in `[..., K / g, o, g]`: for each of a block's `o` outputs, the `g` weights that one
instruction applies to `g` adjacent inputs. With `narrow`, one operand keeps to 7 bits, which admits
an instruction that would otherwise saturate: an int8 input is never negative, and beside any other
input the weights are from -64 to 64.
"""

from collections.abc import Sequence
from typing import ClassVar

from xdsl.dialects.builtin import IntAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from stepwell.dialects.relay.base import FusionKind, RelayOp, TensorType, require
from stepwell.dialects.relay.elementwise import ElementwiseOp
from stepwell.dialects.relay.quantized import require_dtype
from stepwell.dialects.relay.windows import GroupedWindowOp
from stepwell.dialects.types import Shape, format_shape
from stepwell.support.index import ceildiv
from stepwell.support.window import Window


def _require_operands(data: TensorType, weight: TensorType, fit: bool) -> None:
    require_dtype(data, "int8", "uint8", "int16")
    require_dtype(weight, "int8", "int16")
    require(
        fit,
        f"input {format_shape(data.shape)} does not fit weight {format_shape(weight.shape)}",
    )


@irdl_op_definition
class BoundedOp(ElementwiseOp):
    """Weights from `low` to `high`, as the code relies on. Packaging fails if they are not."""

    name = "relay.bounded"
    KINDS: ClassVar[str] = "iu"
    input = operand_def(TensorType)
    low = prop_def(IntAttr)
    high = prop_def(IntAttr)

    def __init__(self, input: SSAValue, low: int, high: int) -> None:
        self._build([input], low=low, high=high)


@irdl_op_definition
class DotConvOp(GroupedWindowOp):
    """A convolution with no padding, since an integer zero need not stand for zero.

    Input `[N, C / c, *spatial, c]`, weight `[O / o, *kernel, C / groups / g, o, g]`, result
    `[N, O / o, *spatial, o]`. `g` divides `c`, and no block of outputs spans two groups.
    """

    name = "relay.dot_conv"
    ABSORBS_INPUT: ClassVar[bool] = True
    narrow = opt_prop_def(UnitAttr)

    def __init__(
        self,
        input: SSAValue,
        weight: SSAValue,
        windows: Sequence[Window],
        groups: int = 1,
        narrow: bool = False,
    ) -> None:
        self._build(
            [input, weight],
            strides=[window.stride for window in windows],
            dilations=[window.dilation for window in windows],
            pads=[0] * 2 * len(windows),
            groups=groups,
            narrow=narrow,
        )

    def kernel_shape(self) -> Shape:
        return self.input_types[1].shape[1:-3]

    def infer_type(self) -> TensorType:
        (data, weight), rank = self.input_types, self.spatial_rank
        _require_operands(data, weight, (data.rank, weight.rank) == (rank + 3, rank + 4))
        require(not any(self.pads.data), "takes no padding; pad its input with the zero point")
        self._require_groups()
        (*_, steps, lanes, group), block = weight.static_shape, data.shape[-1]
        whole = group != 0 and block != 0 and block % group == 0
        channels = steps * group * self.groups.data
        _require_operands(data, weight, whole and data.shape[1] == ceildiv(channels, block))
        return TensorType([data.shape[0], weight.shape[0], *self._output_sizes(), lanes], "int32")


@irdl_op_definition
class DotMatmulOp(RelayOp):
    """`[..., M, K]` times `[N / n, K / g, n, g]`, giving `[..., M, N / n, n]`."""

    name = "relay.dot_matmul"
    FUSION: ClassVar[FusionKind] = FusionKind.ANCHOR
    input = operand_def(TensorType)
    weight = operand_def(TensorType)
    narrow = opt_prop_def(UnitAttr)

    def __init__(self, input: SSAValue, weight: SSAValue, narrow: bool = False) -> None:
        self._build([input, weight], narrow=narrow)

    def infer_type(self) -> TensorType:
        data, weight = self.input_types
        _require_operands(data, weight, data.rank >= 2 and weight.rank == 4)
        blocks, steps, lanes, group = weight.static_shape
        _require_operands(data, weight, data.shape[-1] == steps * group)
        return TensorType([*data.shape[:-1], blocks, lanes], "int32")
