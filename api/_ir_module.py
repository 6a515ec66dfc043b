"""A module of IR together with its weights."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from xdsl.dialects.builtin import ModuleOp, StringAttr

from stepwell.dialects import relay
from stepwell.dialects.module import WEIGHTS
from stepwell.dialects.text import print_module
from stepwell.reference import Weights
from stepwell.support.errors import ModelError
from stepwell.support.files import PathLike, atomic_write, write_text


class IRModule:
    """A model, as `relay.frontend.from_onnx` returns it."""

    def __init__(self, module: ModuleOp, weights: Weights) -> None:
        self._module, self._weights = module, weights

    def astext(self, show_meta_data: bool = False) -> str:
        """The IR. Weights are only named in it, whatever `show_meta_data` says."""
        return print_module(self._module)

    __str__ = astext

    def save(self, path: PathLike) -> None:
        """Write IR text that the tools can read, and beside it any weights that have no file."""
        module = self._module.clone()
        if WEIGHTS not in module.attributes and (names := weight_names(module)):
            if "__metadata__" in names:
                raise ModelError(
                    "safetensors cannot hold a weight named __metadata__; "
                    "import the model by its path"
                )
            beside = Path(path).with_name(Path(path).name + ".safetensors")
            arrays = {name: np.asarray(self._weights[name], order="C") for name in names}
            with atomic_write(beside) as stream:
                stream.write(safetensors.numpy.save(arrays))
            module.attributes[WEIGHTS] = StringAttr(beside.name)
        write_text(path, print_module(module, locations=True))


def weight_names(module: ModuleOp) -> list[str]:
    return list(
        dict.fromkeys(op.key.data for op in module.walk() if isinstance(op, relay.WeightOp))
    )
