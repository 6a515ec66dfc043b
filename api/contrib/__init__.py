"""Running compiled models."""

from stepwell.contrib import cc, debug_executor, graph_executor, graph_runtime, util, utils

__all__ = ["cc", "debug_executor", "graph_executor", "graph_runtime", "util", "utils"]
