"""What passes ask about ONNX's quantisation."""

from typing import NamedTuple

import numpy as np
from xdsl.ir import SSAValue

from stepwell.dialects import relay
from stepwell.dialects.relay.linear import LinearOp
from stepwell.dialects.relay.quantized import LARGEST_SCALE, SMALLEST_SCALE
from stepwell.passes.relay.quantize.sink_dequantize import selected_operands
from stepwell.passes.relay.weight_values import value_of


class Encoding(NamedTuple):
    """One scale and zero point for a whole tensor. It keeps order, and loses no integer."""

    scale: float
    zero: int
    dtype: str

    @property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest number that it can hold."""
        integers = np.iinfo(self.dtype)
        return (integers.min - self.zero) * self.scale, (integers.max - self.zero) * self.scale


def encoding_of(op: LinearOp) -> Encoding | None:
    """None unless it is such an encoding, and is known when compiling."""
    _, scale_type, zero_type = op.input_types
    if scale_type.size != 1 or zero_type.size != 1 or zero_type.dtype == "int32":
        return None
    scale, zero = value_of(op.scale, {}), value_of(op.zero, {})
    if scale is None or zero is None or not SMALLEST_SCALE <= scale.item() <= LARGEST_SCALE:
        return None
    return Encoding(scale.item(), zero.item(), zero_type.dtype.name)


def chosen_operands(op: object) -> tuple[SSAValue, ...]:
    """If each element of `op`'s result is one of these operands', those; else none."""
    return () if isinstance(op, relay.PadOp | relay.ReluOp) else selected_operands(op)
