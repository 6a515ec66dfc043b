"""The older spelling of `contrib.graph_executor`."""

from stepwell.contrib.graph_executor import GraphModule, create

__all__ = ["GraphModule", "create"]
