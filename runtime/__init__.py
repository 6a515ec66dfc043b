"""Loading and running compiled models. Needs only NumPy, unless an archive holds a bare object."""

from stepwell.runtime.module import enabled, load_module

__all__ = ["enabled", "load_module"]
