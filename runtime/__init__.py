"""Loading and running compiled models. Needs only NumPy, unless an archive holds a bare object."""

from stepwell.runtime.module import load_module

__all__ = ["load_module"]
