"""Between float32 and symmetric int8, in which the integer `q` stands for `q * scale`."""

from abc import ABC
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import FloatAttr, IntAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from stepwell.dialects.relay.base import TensorType, require
from stepwell.dialects.relay.elementwise import ElementwiseOp

SMALLEST_SCALE, LARGEST_SCALE = 2.0**-100, 2.0**100
"""Within these, no int8 times a scale underflows or overflows float32."""


def require_dtype(type_: TensorType, *dtypes: str) -> None:
    require(type_.dtype.name in dtypes, f"takes {' or '.join(dtypes)} elements, not {type_.dtype}")


class ScaledOp(ElementwiseOp, ABC):
    input = operand_def(TensorType)
    scale = prop_def(FloatAttr)

    TAKES: ClassVar[tuple[str, ...]] = ("float32",)
    GIVES: ClassVar[str] = "float32"

    def __init__(self, input: SSAValue, scale: float) -> None:
        self._build([input], scale=float(scale))

    @property
    def step(self) -> float:
        """The scale as the op applies it, in float32."""
        return float(np.float32(self.scale.value.data))

    def infer_type(self) -> TensorType:
        (source,), scale = self.input_types, self.scale.value.data
        require_dtype(source, *self.TAKES)
        require(
            SMALLEST_SCALE <= scale <= LARGEST_SCALE,
            f"scale must be from 2^-100 to 2^100, not {scale}",
        )
        return TensorType(source.shape, self.GIVES)


@irdl_op_definition
class QuantizeOp(ScaledOp):
    """`x / scale` in float32, rounded to int8. Ties go to even, it saturates, and NaN gives 0."""

    name = "relay.quantize"
    GIVES: ClassVar[str] = "int8"


@irdl_op_definition
class DequantizeOp(ScaledOp):
    """An int8 or int32 as a float32, times `scale`."""

    name = "relay.dequantize"
    TAKES: ClassVar[tuple[str, ...]] = ("int8", "int32")


@irdl_op_definition
class CalibratedOp(ScaledOp):
    """Its input, which `relay-quantize` is to hold as int8 at `scale`.

    With `layer`, the layer that ends here is to be computed in integers too.
    """

    name = "relay.calibrated"
    layer = opt_prop_def(UnitAttr)

    def __init__(self, input: SSAValue, scale: float, layer: bool = False) -> None:
        self._build([input], scale=float(scale), layer=layer)


@irdl_op_definition
class RequantizeOp(ElementwiseOp):
    """`clip((acc + bias) >> shift, low, high)` as int8, from int32 operands.

    The shift rounds down, so the bias holds any rounding half. Each shift must be from 0 to 15.
    """

    name = "relay.requantize"
    acc = operand_def(TensorType)
    bias = operand_def(TensorType)
    shift = operand_def(TensorType)
    low = prop_def(IntAttr)
    high = prop_def(IntAttr)

    MAX_SHIFT: ClassVar[int] = 15

    def __init__(self, acc: SSAValue, bias: SSAValue, shift: SSAValue, low: int, high: int) -> None:
        self._build([acc, bias, shift], low=low, high=high)

    def infer_type(self) -> TensorType:
        for type_ in self.input_types:
            require_dtype(type_, "int32")
        low, high = self.low.data, self.high.data
        require(
            -128 <= low <= high <= 127,
            f"needs -128 <= low <= high <= 127, but low is {low} and high is {high}",
        )
        return TensorType(super().infer_type().shape, "int8")
