"""Stepwell, a deep-learning compiler. The names are classic TVM's; each loads when first used."""

import importlib
from typing import TYPE_CHECKING, Any

from stepwell.support.errors import (
    ArchiveError,
    InputError,
    InternalError,
    IRError,
    ModelError,
    ScheduleError,
    StepwellError,
    StepwellWarning,
    TargetError,
)

if TYPE_CHECKING:
    from stepwell import contrib, nd, relay, runtime, target, transform
    from stepwell._ir_module import IRModule
    from stepwell.runtime.ndarray import cpu, device

__version__ = "0.1.0"
__all__ = [
    "ArchiveError",
    "IRError",
    "IRModule",
    "InputError",
    "InternalError",
    "ModelError",
    "ScheduleError",
    "StepwellError",
    "StepwellWarning",
    "TargetError",
    "contrib",
    "cpu",
    "device",
    "nd",
    "relay",
    "runtime",
    "target",
    "transform",
]
_DEFINED_IN = {"IRModule": "_ir_module", "cpu": "runtime.ndarray", "device": "runtime.ndarray"}


def __getattr__(name: str) -> Any:
    if name in _DEFINED_IN:
        return getattr(importlib.import_module(f"{__name__}.{_DEFINED_IN[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
