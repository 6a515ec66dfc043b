"""The operator library: each Relay op as tensor expressions."""

from stepwell.lowering.operators import (  # noqa: F401
    elementwise,
    integer,
    movement,
    quantized,
    reductions,
    tiles,
    transformer,
    windows,
    winograd,
)
from stepwell.lowering.operators.stages import DEFINITIONS, Stages, Tensor

__all__ = ["DEFINITIONS", "Stages", "Tensor"]
