"""Definitions."""

from stepwell.lowering.operators import gelu, panels, rows  # noqa: F401
