"""The operator library: each Relay op as tensor expressions."""

from stepwell.lowering.operators.stages import DEFINITIONS, Stages, Tensor
from stepwell.support.packages import import_files

import_files(__name__)

__all__ = ["DEFINITIONS", "Stages", "Tensor"]
