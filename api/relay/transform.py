"""Stepwell's passes on Relay, one at a time, under TVM's names and optimisation levels."""

from collections.abc import Callable, Iterator
from typing import Any

from xdsl.passes import ModulePass

from stepwell._ir_module import IRModule
from stepwell._relay_function import Function
from stepwell.dialects.module import ENTRY
from stepwell.passes.relay.cse import CsePass
from stepwell.passes.relay.dce import DcePass
from stepwell.passes.relay.expand_conv_transpose import ExpandConvTransposePass
from stepwell.passes.relay.fold_constants import FoldConstantsPass
from stepwell.passes.relay.fold_scales import FoldScalesPass
from stepwell.passes.relay.fuse_ops import FuseOpsPass
from stepwell.passes.relay.pack_layouts import PackLayoutsPass
from stepwell.passes.relay.propagate_layouts import PropagateLayoutsPass
from stepwell.passes.relay.simplify_inference import SimplifyInferencePass
from stepwell.passes.set_target import SetTargetPass
from stepwell.relay._gradient import gradient
from stepwell.target import Target
from stepwell.transform import Pass, PassContext, PassInfo, _pass_decorator

__all__ = [
    "AlterOpLayout",
    "DeadCodeElimination",
    "EliminateCommonSubexpr",
    "FoldConstant",
    "FoldScaleAxis",
    "FuseOps",
    "InferType",
    "SimplifyInference",
    "function_pass",
    "gradient",
]


def _fixed(name: str, opt_level: int, *steps: ModulePass) -> Pass:
    return Pass(PassInfo(name, opt_level), lambda *_: steps)


def InferType() -> Pass:
    """Changes nothing: every expression has its type from the moment that it is made."""
    return _fixed("InferType", 0)


def SimplifyInference() -> Pass:
    """Turns each batch norm into a scale and a shift."""
    return _fixed("SimplifyInference", 0, SimplifyInferencePass())


def FoldConstant() -> Pass:
    """Evaluates small constants. Work on larger ones is done once, when the module is built."""
    return _fixed("FoldConstant", 2, FoldConstantsPass())


def EliminateCommonSubexpr() -> Pass:
    """Merges equal ops."""
    return _fixed("EliminateCommonSubexpr", 3, CsePass())


def DeadCodeElimination() -> Pass:
    """Drops ops and kernels that no result needs."""
    return _fixed("DeadCodeElimination", 1, DcePass())


def FoldScaleAxis() -> Pass:
    """Moves constant per-channel scales into the weights before them."""
    return _fixed("FoldScaleAxis", 3, FoldScalesPass(), FoldConstantsPass())


def AlterOpLayout() -> Pass:
    """Blocks channels by the vector length of the current target."""

    def steps(context: PassContext, mod: IRModule | None) -> Iterator[ModulePass]:
        if mod is not None and (target := Target.current()) is not None:
            yield SetTargetPass(str(target))
        yield from (ExpandConvTransposePass(), PackLayoutsPass(), PropagateLayoutsPass())

    return Pass(PassInfo("AlterOpLayout", 3), steps)


def FuseOps(fuse_opt_level: int = -1) -> Pass:
    """Groups ops into kernels; at level 0, one each. Level -1 is that of the context."""

    def steps(context: PassContext, mod: IRModule | None) -> Iterator[ModulePass]:
        level = context.opt_level if fuse_opt_level == -1 else fuse_opt_level
        yield SimplifyInferencePass()  # a kernel cannot hold a batch norm
        yield FuseOpsPass() if level > 0 else FuseOpsPass(max_ops=1)

    return Pass(PassInfo("FuseOps", 0), steps)


def function_pass(pass_func: Any = None, opt_level: int = 0, name: str | None = None) -> Any:
    """Decorates `transform(func, mod, ctx) -> func`, or a class with `transform_function`."""

    def on_main(transform: Callable[..., Function]) -> Callable[[IRModule, PassContext], IRModule]:
        def run(mod: IRModule, context: PassContext) -> IRModule:
            if (changed := transform(main := mod[ENTRY], mod, context)) is not main:
                if isinstance(changed, Function) and changed._nesting == main._nesting:
                    changed._output_names = changed._output_names or main._output_names
                mod[ENTRY] = changed
            return mod

        return run

    return _pass_decorator(pass_func, opt_level, name, "transform_function", on_main)
