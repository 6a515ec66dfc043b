"""Importers."""

import os
from collections.abc import Mapping, Sequence

import onnx

from stepwell._ir_module import IRModule, weight_names
from stepwell._loading import load_onnx
from stepwell.dialects.module import INPUTS, entry_of, names_attribute
from stepwell.dialects.relay import tensor_type
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.reference import Weights
from stepwell.relay._frameworks import from_pytorch, from_tensorflow
from stepwell.runtime.ndarray import NDArray
from stepwell.support.errors import InputError, ModelError
from stepwell.support.files import PathLike

__all__ = ["from_onnx", "from_pytorch", "from_tensorflow"]


def from_onnx(
    model: onnx.ModelProto | PathLike,
    shape: Mapping[str, Sequence[int]] | None = None,
    dtype: str | Mapping[str, str] = "float32",
    *,
    freeze_params: bool = True,
    dynamic: bool = False,
) -> tuple[IRModule, dict[str, NDArray]]:
    """Import an ONNX model, or the file of one. `shape` gives inputs' shapes by name.

    With `dynamic`, the sizes that it leaves open stay symbols, and one build serves them all.

    Inputs have the element types that the model declares. As in TVM, a single `dtype` is only a
    default for those that declare none, and a mapping must agree with the model.

    Returns the module and its weights. The module keeps the weights too, so `freeze_params` makes
    no difference, and `relay.build` needs `params` only to replace some of them.
    """
    if shape is not None and not isinstance(shape, Mapping):
        raise InputError(f"shape must map input names to shapes, but is {shape!r}")
    weights: Weights
    if isinstance(model, str | os.PathLike):
        module, weights = load_onnx(model, shape or {}, dynamic)
    elif isinstance(model, onnx.ModelProto):
        weights = OnnxWeights(model, None)
        module = import_model(model, weights, shape or {}, dynamic=dynamic)
    else:
        raise ModelError(f"expected an onnx.ModelProto or a path, not {type(model).__name__}")
    main = entry_of(module)
    declared = dict(
        zip(names_attribute(main, INPUTS) or (), map(tensor_type, main.args), strict=True)
    )
    for name, wanted in dtype.items() if isinstance(dtype, Mapping) else ():
        if name not in declared or declared[name].dtype.name != str(wanted):
            raise InputError(f"dtype gives '{name}' as {wanted}, but the model has no such input")
    arrays = {name: weights[name] for name in weight_names(module)}
    return IRModule(module, arrays), {name: NDArray(array.copy()) for name, array in arrays.items()}
