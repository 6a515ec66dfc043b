"""The operator library: each Relay op as tensor expressions."""

from stepwell.lowering.operators import elementwise, movement, quantized, reductions, tiles, windows  # noqa: F401
from stepwell.lowering.operators.stages import DEFINITIONS, Stages, Tensor

__all__ = ["DEFINITIONS", "Stages", "Tensor"]
