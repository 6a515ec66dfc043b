"""The older home of these names."""

from stepwell.relay._build import build
from stepwell.relay._executor import create_executor

__all__ = ["build", "create_executor"]
