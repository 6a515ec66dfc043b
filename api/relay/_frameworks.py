"""Importing from PyTorch and TensorFlow, through their exporters to ONNX.

The frameworks are optional and slow to load, so each is imported only when it is called for.
"""

import importlib
import io
import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import onnx

from stepwell._ir_module import IRModule, weight_names
from stepwell.dialects.relay import TensorType
from stepwell.dialects.types import ELEMENT_TYPES
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.frontend.onnx.files import dtype_of
from stepwell.frontend.onnx.limits import check_inputs
from stepwell.runtime.ndarray import NDArray
from stepwell.support.errors import InputError, ModelError, StepwellError, suggest

Imported = tuple[IRModule, dict[str, NDArray]]
Shapes = Mapping[str, Sequence[int]]

_OPSET = 18
"""The newest that all three exporters write."""


def _require(extra: str, *packages: str) -> list[Any]:
    try:
        return list(map(importlib.import_module, packages))
    except ImportError as error:
        raise StepwellError(
            f"from_{extra} needs {' and '.join(packages)} ({error}); "
            f"in Stepwell's folder, run: pip install '.[{extra}]'"
        ) from None


@contextmanager
def _exporting(exporter: str) -> Iterator[None]:
    """An exporter runs the user's code, so it may raise anything. Its innermost cause says most."""
    try:
        yield
    except StepwellError:
        raise
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__ is not None:
            cause = cause.__cause__
        reason = f"{type(cause).__name__}: {' '.join(str(cause).split())[:600]}"
        raise ModelError(f"{exporter} cannot convert the model to ONNX: {reason}") from error


def _imported(model: onnx.ModelProto, shapes: Shapes, dynamic: bool) -> Imported:
    module = import_model(model, weights := OnnxWeights(model, None), shapes, dynamic=dynamic)
    arrays = {name: weights[name] for name in weight_names(module)}
    return IRModule(module, arrays), {name: NDArray(array.copy()) for name, array in arrays.items()}


def _read_input_info(info: Any) -> tuple[str, list[int], str | None]:
    try:
        name, shape = info
        shape, dtype = shape if len(shape) == 2 and isinstance(shape[1], str) else (shape, None)
        if isinstance(name, str) and min(sizes := list(map(operator.index, shape)), default=0) >= 0:
            return name, sizes, dtype
    except (TypeError, ValueError):
        pass
    raise InputError(f"input_infos must list (name, shape) or (name, (shape, dtype)), not {info!r}")


def _example(torch: Any, name: str, shape: Sequence[int], dtype: str) -> Any:
    if dtype not in (known := [supported.name for supported in ELEMENT_TYPES]):
        raise InputError(
            f"input '{name}': element type '{dtype}' is not supported" + suggest(dtype, known)
        )
    check_inputs({name: TensorType(shape, dtype)})
    return torch.zeros(tuple(shape), dtype=getattr(torch, dtype))


def _check_program_inputs(model: onnx.ModelProto, dtypes: Sequence[str | None]) -> None:
    if dtypes and len(dtypes) != len(model.graph.input):
        raise InputError(
            f"input_infos lists {len(dtypes)} inputs, but the program takes "
            f"{len(model.graph.input)}"
        )
    for info, dtype in zip(model.graph.input, dtypes, strict=False):
        if dtype and dtype != (own := dtype_of(info.type.tensor_type.elem_type).name):
            raise InputError(f"the program's input '{info.name}' is {own}, not {dtype}")


@contextmanager
def _evaluating(torch: Any, module: Any) -> Iterator[None]:
    """In evaluation mode, and without the fused attention that the exporters cannot see into."""
    modes = {part: part.training for part in module.modules() if hasattr(part, "training")}
    fast = torch.backends.mha.get_fastpath_enabled()
    try:
        module.eval()
        torch.backends.mha.set_fastpath_enabled(False)
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(fast)
        for part, training in modes.items():
            part.training = training


def from_pytorch(
    script_module: Any,
    input_infos: Sequence[tuple[str, Any]] | None = None,
    custom_convert_map: Mapping[str, Any] | None = None,
    default_dtype: str = "float32",
    use_parser_friendly_name: bool = False,
    keep_quantized_weight: bool = False,
    export_renamed_c_graph_path: str | None = None,
    preserve_pytorch_scopes: bool = False,
    *,
    dynamic: bool = False,
) -> Imported:
    """Import a `torch.nn.Module`, traced or not, or a `torch.export.ExportedProgram`.

    `input_infos` lists `(name, shape)` or `(name, (shape, dtype))` for each argument. An exported
    program needs it only to rename its inputs, or to fix sizes that it leaves open. With
    `dynamic`, those that it does not fix stay symbols.
    """
    if custom_convert_map:
        raise StepwellError(
            "custom_convert_map is not supported; call torch.onnx.export with a "
            "custom_translation_table, and then from_onnx"
        )
    if export_renamed_c_graph_path is not None:
        raise StepwellError("export_renamed_c_graph_path is not supported; use mod.save(path)")
    inputs = list(map(_read_input_info, input_infos or ()))
    if len(shapes := {name: shape for name, shape, _ in inputs}) != len(inputs):
        raise InputError("input_infos gives two inputs one name")
    torch, _ = _require("pytorch", "torch", "onnxscript")
    options = {"input_names": list(shapes) or None, "opset_version": _OPSET, "verbose": False}
    with _exporting("torch.onnx.export"):
        if isinstance(script_module, torch.export.ExportedProgram):
            model = torch.onnx.export(script_module, **options).model_proto
            _check_program_inputs(model, [dtype for _, _, dtype in inputs])
        elif not isinstance(script_module, torch.nn.Module):
            raise ModelError(
                "expected a torch.nn.Module or a torch.export.ExportedProgram, "
                f"not {type(script_module).__name__}"
            )
        elif input_infos is None:
            raise InputError('a module needs input_infos, such as [("image", (1, 3, 224, 224))]')
        else:
            examples = tuple(
                _example(torch, n, s, dtype or default_dtype) for n, s, dtype in inputs
            )
            with _evaluating(torch, script_module):
                if isinstance(script_module, torch.jit.ScriptModule):  # only the older one reads it
                    content = io.BytesIO()
                    torch.onnx.export(script_module, examples, content, dynamo=False, **options)
                    model = onnx.ModelProto.FromString(content.getvalue())
                else:
                    model = torch.onnx.export(script_module, examples, **options).model_proto
    # An exporter may drop an argument that no result depends on.
    dropped = shapes.keys() - {info.name for info in model.graph.input}
    return _imported(model, {n: s for n, s in shapes.items() if n not in dropped}, dynamic)


def _fixed(tf: Any, specs: Mapping[str, Any], shapes: Shapes) -> list[Any]:
    """The inputs, with the given shapes. The more sizes it knows, the less tf2onnx computes."""
    for name, shape in shapes.items():
        if name not in specs:
            raise InputError(f"the model has no input '{name}'" + suggest(name, specs))
        if not tf.TensorShape(specs[name].shape).is_compatible_with(shape):
            raise InputError(
                f"the model declares input '{name}' as {list(specs[name].shape)}, "
                f"which {list(shape)} does not fit"
            )
    return [tf.TensorSpec(shapes.get(name, s.shape), s.dtype, name) for name, s in specs.items()]


def _selected(results: Mapping[str, Any], outputs: Sequence[str] | None) -> list[Any]:
    for name in outputs or ():
        if name not in results:
            raise InputError(f"the model has no output '{name}'" + suggest(name, results))
    return [results[name] for name in outputs or sorted(results)]


def _keras_function(tf: Any, model: Any, outputs: Sequence[str] | None) -> tuple[Any, Any]:
    if not getattr(model, "inputs", None):
        raise ModelError(
            "the Keras model does not state its inputs; wrap it, as in "
            "x = keras.Input(shape); keras.Model(x, model(x))"
        )
    # A Sequential keeps the layout of its arguments in the functional model that it wraps.
    layout = getattr(model, "_functional", model).input

    def call(*inputs: Any) -> list[Any]:
        results = model(tf.nest.pack_sequence_as(layout, inputs), training=False)
        if outputs is not None and not isinstance(results, Mapping):
            names = getattr(model, "_functional", model).output_names
            results = dict(zip(names, tf.nest.flatten(results), strict=True))
        return list(tf.nest.flatten(results)) if outputs is None else _selected(results, outputs)

    return call, {tensor.name: tensor for tensor in model.inputs}


def _serving_function(saved: Any, outputs: Sequence[str] | None) -> tuple[Any, Any]:
    signatures = dict(saved.signatures)
    if "serving_default" not in signatures and len(signatures) != 1:
        raise ModelError(
            "the SavedModel needs one signature, or one named 'serving_default', "
            f"but has {sorted(signatures)}"
        )
    signature = signatures.get("serving_default", next(iter(signatures.values())))
    specs = dict(sorted(signature.structured_input_signature[1].items()))

    def call(*inputs: Any) -> list[Any]:
        return _selected(signature(**dict(zip(specs, inputs, strict=True))), outputs)

    return call, specs


def from_tensorflow(
    graph: Any,
    layout: str | None = "NHWC",
    shape: Shapes | None = None,
    outputs: Sequence[str] | None = None,
    convert_config: Mapping[str, Any] | None = None,
    *,
    dynamic: bool = False,
) -> Imported:
    """Import a Keras model, or a SavedModel or the folder of one.

    `shape` gives inputs' shapes by name, and `outputs` picks results by name. Inputs and results
    keep the model's own layout, and Stepwell chooses the one between them, whatever `layout` says.
    With `dynamic`, the sizes that `shape` leaves open stay symbols.
    """
    if not isinstance(shape, Mapping | None):
        raise InputError(f"shape must map input names to shapes, but is {shape!r}")
    if layout not in (None, "NHWC", "NCHW"):
        raise InputError(f"layout must be 'NHWC' or 'NCHW', not {layout!r}")
    tf, tf2onnx = _require("tensorflow", "tensorflow", "tf2onnx")
    with _exporting("tf2onnx"):
        if isinstance(graph, str | os.PathLike):
            if not tf.saved_model.contains_saved_model(os.fspath(graph)):
                raise ModelError(
                    f"'{graph}' is not a SavedModel's folder; "
                    "for a .keras or .h5 file, pass keras.models.load_model(path)"
                )
            graph = tf.saved_model.load(os.fspath(graph))
        if isinstance(graph, tf.keras.Model):
            call, specs = _keras_function(tf, graph, outputs)
        elif hasattr(graph, "signatures"):
            call, specs = _serving_function(graph, outputs)
        else:
            raise ModelError(
                f"expected a Keras model or a SavedModel, not {type(graph).__name__}; "
                "convert anything else with `python -m tf2onnx.convert`, and then use from_onnx"
            )
        function = tf.function(call, autograph=False)
        signature = _fixed(tf, specs, shape or {})
        model, _ = tf2onnx.convert.from_function(function, signature, opset=_OPSET)
    return _imported(model, {}, dynamic)
