"""Schedules."""

from stepwell.lowering.schedules import dense, panels, rows  # noqa: F401
