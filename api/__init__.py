"""Stepwell, a deep-learning compiler. The names are classic TVM's; each loads when first used."""

import importlib
from typing import TYPE_CHECKING, Any

from stepwell.support import drivers as _drivers
from stepwell.support.errors import (
    ArchiveError,
    InputError,
    InternalError,
    IRError,
    ModelError,
    RecordError,
    RunError,
    ScheduleError,
    StepwellError,
    StepwellWarning,
    TargetError,
)

if TYPE_CHECKING:
    from stepwell import (
        auto_scheduler,
        autotvm,
        codegen,
        contrib,
        driver,
        extend,
        instrument,
        nd,
        onnx_backend,
        relay,
        rpc,
        runtime,
        target,
        te,
        testing,
        tir,
        topi,
        transform,
        vta,
    )
    from stepwell._functions import build, lower
    from stepwell._ir_module import IRModule
    from stepwell.runtime.ndarray import cpu, cuda, device, ext_dev
    from stepwell.te import compute, create_schedule, placeholder

__version__ = "0.1.0"
__all__ = [
    "ArchiveError",
    "IRError",
    "IRModule",
    "InputError",
    "InternalError",
    "ModelError",
    "RecordError",
    "RunError",
    "ScheduleError",
    "StepwellError",
    "StepwellWarning",
    "TargetError",
    "auto_scheduler",
    "autotvm",
    "build",
    "codegen",
    "compute",
    "contrib",
    "cpu",
    "create_schedule",
    "cuda",
    "device",
    "driver",
    "ext_dev",
    "extend",
    "instrument",
    "lower",
    "nd",
    "onnx_backend",
    "placeholder",
    "relay",
    "rpc",
    "runtime",
    "target",
    "te",
    "testing",
    "tir",
    "topi",
    "transform",
    "vta",
]
_DEFINED_IN = {
    "build": "_functions",
    "lower": "_functions",
    "compute": "te",
    "create_schedule": "te",
    "placeholder": "te",
    "IRModule": "_ir_module",
    "cpu": "runtime.ndarray",
    "cuda": "runtime.ndarray",
    "ext_dev": "runtime.ndarray",
    "device": "runtime.ndarray",
}


def __getattr__(name: str) -> Any:
    if name in _DEFINED_IN:
        return getattr(importlib.import_module(f"{__name__}.{_DEFINED_IN[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


_drivers.LOADERS["ext_dev"] = lambda: importlib.import_module(f"{__name__}.vta._simulation").DRIVER
_drivers.LOADERS["emulate"] = lambda: importlib.import_module(f"{__name__}.simulator.gpu").Emulator
