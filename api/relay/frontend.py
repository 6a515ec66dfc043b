"""Importers."""

import os
from collections.abc import Mapping, Sequence

import onnx

from stepwell._ir_module import IRModule, weight_names
from stepwell._loading import load_onnx
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.reference import Weights
from stepwell.runtime.ndarray import NDArray
from stepwell.support.errors import InputError, ModelError
from stepwell.support.files import PathLike

__all__ = ["from_onnx"]


def from_onnx(
    model: onnx.ModelProto | PathLike,
    shape: Mapping[str, Sequence[int]] | None = None,
    *,
    freeze_params: bool = True,
) -> tuple[IRModule, dict[str, NDArray]]:
    """Import an ONNX model, or the file of one. `shape` gives inputs' shapes by name.

    Returns the module and its weights. The module keeps the weights too, so `freeze_params` makes
    no difference, and `relay.build` needs `params` only to replace some of them.
    """
    if shape is not None and not isinstance(shape, Mapping):
        raise InputError(f"shape must map input names to shapes, but is {shape!r}")
    weights: Weights
    if isinstance(model, str | os.PathLike):
        module, weights = load_onnx(model, shape or {})
    elif isinstance(model, onnx.ModelProto):
        weights = OnnxWeights(model, None)
        module = import_model(model, weights, shape or {})
    else:
        raise ModelError(f"expected an onnx.ModelProto or a path, not {type(model).__name__}")
    arrays = {name: weights[name] for name in weight_names(module)}
    return IRModule(module, arrays), {name: NDArray(array.copy()) for name, array in arrays.items()}
