"""Compiling a module."""

import functools
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from stepwell import _building
from stepwell._ir_module import IRModule
from stepwell.runtime.module import ModelLibrary
from stepwell.support.errors import InputError, StepwellError, suggest
from stepwell.support.files import PathLike
from stepwell.target import Target
from stepwell.transform import PassContext


class BuiltModel(ModelLibrary):
    """What `relay.build` returns: run it through `GraphModule`, or save it."""

    def __init__(self, built: _building.Build) -> None:
        super().__init__(functools.cache(built.load))
        self._built = built

    def export_library(self, file_name: PathLike) -> None:
        """Write an archive (.tar) or a shared library (.so), for `runtime.load_module`."""
        self._built.export(file_name)


def build(
    ir_mod: IRModule,
    target: str | Target | None = None,
    target_host: str | Target | None = None,
    *,
    params: Mapping[str, ArrayLike] | None = None,
) -> BuiltModel:
    """Compile for `target`, by default this CPU. `params` replace the module's weights by name."""
    if not isinstance(ir_mod, IRModule):
        raise StepwellError(
            f"expected the module from relay.frontend.from_onnx, not {type(ir_mod).__name__}"
        )
    chosen = Target(target or Target.current() or "llvm", target_host)
    weights = dict(ir_mod._weights)
    for name, array in (params or {}).items():
        if name not in weights:
            raise InputError(f"the model has no weight '{name}'" + suggest(name, weights))
        weights[name] = np.asarray(array)
    options = PassContext.current()._options(str(chosen))
    return BuiltModel(_building.build(ir_mod._module.clone(), weights, options))
