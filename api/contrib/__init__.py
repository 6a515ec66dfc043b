"""Running compiled models."""

from stepwell.contrib import cc, graph_executor, util, utils

__all__ = ["cc", "graph_executor", "util", "utils"]
