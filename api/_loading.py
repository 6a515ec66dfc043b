"""Reading a model file of any kind: ONNX, or IR text at any level."""

import codecs
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import safetensors.numpy
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr

from stepwell._ir_module import weight_names
from stepwell.dialects.module import WEIGHTS, string_attribute
from stepwell.dialects.text import parse_module
from stepwell.dialects.verify import verify_module
from stepwell.reference import Weights
from stepwell.support.errors import InputError, IRError, ModelError
from stepwell.support.files import PathLike, read_bytes

Shapes = Mapping[str, Sequence[int]]


def load_onnx(path: PathLike, shapes: Shapes, dynamic: bool = False) -> tuple[ModuleOp, Weights]:
    with ThreadPoolExecutor(1) as reader:  # reading takes as long as importing onnx
        content = reader.submit(read_bytes, path, ModelError)
        from stepwell.frontend import onnx
        from stepwell.frontend.onnx.files import parse_model

    model = parse_model(content.result(), str(path))
    del content
    weights = onnx.OnnxWeights(model, Path(path))
    module = onnx.import_model(model, weights, shapes, dynamic=dynamic)
    module.attributes[WEIGHTS] = StringAttr(os.path.abspath(path))
    return module, weights


def decode_text(content: bytes, name: str) -> str:
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        raise IRError(f"{name} is not IR text; an ONNX model's name must end in .onnx") from None


def load_text(
    text: str, name: str, folder: Path, context: Context | None = None, first_line: int = 1
) -> ModuleOp:
    """Parse and verify. A weights path relative to `folder` becomes absolute."""
    module = parse_module(text, name, context, first_line)
    verify_module(module)
    if (weights := string_attribute(module, WEIGHTS)) is not None:
        module.attributes[WEIGHTS] = StringAttr(os.path.abspath(folder / weights))
    return module


def load_model(path: PathLike, shapes: Shapes, dynamic: bool = False) -> tuple[ModuleOp, Weights]:
    if Path(path).suffix.lower() != ".mlir":
        return load_onnx(path, shapes, dynamic)
    if dynamic:
        raise InputError(f"'{path}' is IR, whose symbols always stay; leave out --dynamic")
    if shapes:
        raise InputError(
            f"'{path}' is IR, whose shapes are already fixed; leave out --input-shapes"
        )
    text = decode_text(read_bytes(path, IRError), str(path))
    module = load_text(text, str(path), Path(path).parent)
    return module, _named_weights(module)


def _named_weights(module: ModuleOp) -> Weights:
    if not weight_names(module):
        return {}
    if (name := string_attribute(module, WEIGHTS)) is None:
        raise IRError(f"the module uses weights, but has no {WEIGHTS} attribute to name their file")
    if not (path := Path(name)).is_file():
        raise ModelError(
            f"the module's weights are in '{path}', which is missing; restore it, or edit {WEIGHTS}"
        )
    if path.suffix == ".safetensors":
        try:
            return safetensors.numpy.load_file(path)
        except (safetensors.SafetensorError, OSError, TypeError) as error:
            raise ModelError(f"cannot read the weights in '{path}': {error}") from None
    from stepwell.frontend import onnx

    return onnx.OnnxWeights(onnx.load_model(path), path)
