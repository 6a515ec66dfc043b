"""Scheduling for the VTA accelerator by hand, under the names of TVM's `vta` package."""

from stepwell.vta import testing, top
from stepwell.vta._build import build, build_config, lower
from stepwell.vta._environment import Environment, get_env

__all__ = ["Environment", "build", "build_config", "get_env", "lower", "testing", "top"]
