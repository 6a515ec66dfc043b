"""Loading and running compiled code. Needs only NumPy, unless an archive holds a bare object."""

from stepwell.runtime.module import enabled, load_module
from stepwell.runtime.params import load_param_dict, save_param_dict

__all__ = ["enabled", "load_module", "load_param_dict", "save_param_dict"]
