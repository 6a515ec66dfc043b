"""Compiling and running a model in a few calls."""

from stepwell.driver import tvmc

__all__ = ["tvmc"]
