"""Configurations, and the values of their knobs."""

from stepwell.autotvm._config import ConfigEntity, ConfigSpace, InstantiationError
from stepwell.autotvm._entities import OtherOptionEntity, ReorderEntity, SplitEntity

__all__ = [
    "ConfigEntity",
    "ConfigSpace",
    "InstantiationError",
    "OtherOptionEntity",
    "ReorderEntity",
    "SplitEntity",
]
