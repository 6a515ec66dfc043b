"""Post-training quantisation to int8."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from stepwell._building import ErrorReport, quantize_module
from stepwell._ir_module import IRModule
from stepwell._relay_function import Function
from stepwell.lowering.pipelines import Level, Observer, Options, level_of
from stepwell.passes.relay.quantize.errors import LayerError
from stepwell.passes.relay.quantize.selection import is_quantized
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.relay._qconfig import Dataset, QConfig
from stepwell.support.errors import IRError, StepwellError
from stepwell.transform import PassContext

__all__ = ["LayerError", "QConfig", "current_qconfig", "layer_errors", "qconfig", "quantize"]

qconfig = QConfig
current_qconfig = QConfig.current


def quantize(
    mod: IRModule | Function,
    params: Mapping[str, ArrayLike] | None = None,
    dataset: Dataset | None = None,
) -> IRModule:
    """A module with the same float inputs and outputs, whose layers compute in int8.

    `dataset` yields dicts of arrays by input name, each holding one sample or several.
    """
    return _quantized(_bound(mod, params), current_qconfig()._settings_with(dataset))


def layer_errors(
    mod: IRModule | Function,
    params: Mapping[str, ArrayLike] | None = None,
    dataset: Dataset | None = None,
) -> list[LayerError]:
    """The error that `quantize`, given these arguments, adds at each layer of a float module."""
    bound, settings = _bound(mod, params), current_qconfig()._settings_with(dataset)
    if is_quantized(bound._module):
        raise IRError("the module is quantised already, so its float values are unknown")
    _quantized(bound, settings, report := ErrorReport())
    return report.measure()


def _bound(mod: IRModule | Function, params: Mapping[str, ArrayLike] | None) -> IRModule:
    """A copy, in which `params` are weights."""
    if isinstance(mod, Function):
        mod = IRModule.from_expr(mod)
    if not isinstance(mod, IRModule):
        raise StepwellError(f"only an IRModule can be quantised, not a {type(mod).__name__}")
    if level_of(mod._module) > Level.RELAY:
        raise IRError("only a Relay graph can be quantised, before its ops are fused")
    bound = mod._copy()
    bound._module, bound._weights = mod._with_params(params)
    return bound


def _quantized(mod: IRModule, settings: Quantization, *observers: Observer) -> IRModule:
    watching = (*PassContext.current().instruments, *observers)
    quantize_module(mod._module, mod._weights, Options(observers=watching, quantization=settings))
    return mod
