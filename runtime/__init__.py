from stepwell.runtime.params import load_param_dict, save_param_dict

__all__ = ["enabled", "load_module", "load_param_dict", "save_param_dict"]
