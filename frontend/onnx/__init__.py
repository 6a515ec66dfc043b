"""ONNX to Relay."""

from stepwell.frontend.onnx import (  # noqa: F401
    einsum,
    elementwise,
    gathers,
    integer,
    microsoft,
    nn,
    reductions,
    resize,
    shapes,
    transformer,
)
from stepwell.frontend.onnx.files import OnnxWeights, load_model, parse_model
from stepwell.frontend.onnx.importer import import_model

__all__ = ["OnnxWeights", "import_model", "load_model", "parse_model"]
