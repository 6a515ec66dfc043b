"""The operator library: each Relay op as tensor expressions."""

from stepwell.lowering.operators import (  # noqa: F401
    elementwise,
    gelu,
    integer,
    movement,
    panels,
    quantized,
    reductions,
    rows,
    tiles,
    windows,
    winograd,
)
from stepwell.lowering.operators.stages import DEFINITIONS, Stages, Tensor

__all__ = ["DEFINITIONS", "Stages", "Tensor"]
