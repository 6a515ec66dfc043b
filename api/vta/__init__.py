"""Scheduling for the VTA accelerator by hand, under the names of TVM's `vta` package.

Each loads when first used, so that running an archive on the simulator imports no compiler.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from stepwell.vta import testing, top
    from stepwell.vta._build import build, build_config, lower, module_loader
    from stepwell.vta._environment import Environment, get_env
    from stepwell.vta._remote import program_fpga, reconfig_runtime

__all__ = [
    "Environment",
    "build",
    "build_config",
    "get_env",
    "lower",
    "module_loader",
    "program_fpga",
    "reconfig_runtime",
    "testing",
    "top",
]
_DEFINED_IN = {
    "Environment": "_environment",
    "get_env": "_environment",
    "build": "_build",
    "build_config": "_build",
    "lower": "_build",
    "module_loader": "_build",
    "program_fpga": "_remote",
    "reconfig_runtime": "_remote",
}


def __getattr__(name: str) -> Any:
    if name in _DEFINED_IN:
        return getattr(importlib.import_module(f"{__name__}.{_DEFINED_IN[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
