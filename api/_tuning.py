"""From a module to its tasks, and the builds that tuning a whole model needs."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from stepwell import _building
from stepwell._ir_module import IRModule
from stepwell._relay_function import Function
from stepwell.dialects import relay
from stepwell.dialects.module import entry_of
from stepwell.lowering.pipelines import Descent, Level, Options, level_of
from stepwell.relay._qconfig import build_options
from stepwell.runtime.trials.kernels import Code
from stepwell.runtime.trials.models import BuiltModel
from stepwell.support.errors import StepwellError
from stepwell.target import Target
from stepwell.targets.history import History
from stepwell.tuning.whole_model import Model


def fuse(module: ModuleOp, options: Options) -> Options:
    """Lower it in place to the kernels that tuning works on. Returns the options to go on with."""
    if level_of(module) > Level.FUSED:
        raise StepwellError("only a Relay graph can be tuned, and this module is already lower")
    descent = Descent(module, replace(options, history=None))
    descent.go_to(Level.FUSED)
    return replace(descent.options, observers=())


def fused_model(
    mod: IRModule | Function, params: Mapping[str, ArrayLike] | None, target: Any
) -> tuple[ModuleOp, Options]:
    """As `relay.build` would have it, under the current pass context and `qconfig`."""
    mod = IRModule.from_expr(mod) if isinstance(mod, Function) else mod
    if not isinstance(mod, IRModule):
        raise StepwellError(f"expected an IRModule or a Relay function, not {type(mod).__name__}")
    module, weights = mod._with_params(params)
    options = build_options(str(Target(target or Target.current() or "llvm")))
    return module, fuse(module, replace(options, weights=weights))


def _build(module: ModuleOp, options: Options, history: History | None) -> BuiltModel:
    built = _building.build(module.clone(), options.weights, replace(options, history=history))
    return BuiltModel(Code(built.interface, built.objects), built.param_memory)


def tunable_model(module: ModuleOp, options: Options) -> Model:
    """Both are from `fuse`."""
    for argument in entry_of(module).args:
        if symbols := relay.tensor_type(argument).symbols:
            raise StepwellError(
                f"the model cannot be timed while the size {min(symbols)} of an input is symbolic; "
                "tune and compile it with fixed input shapes"
            )
    return Model(module, options, functools.partial(_build, module, options))
