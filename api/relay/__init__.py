"""Importing and compiling models."""

from stepwell.relay import frontend
from stepwell.relay._build import build

__all__ = ["build", "frontend"]
