"""Running compiled models."""

from stepwell.contrib import graph_executor

__all__ = ["graph_executor"]
