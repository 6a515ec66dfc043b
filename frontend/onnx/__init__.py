"""ONNX to Relay."""

from stepwell.frontend.onnx.files import OnnxWeights, load_model, parse_model
from stepwell.frontend.onnx.importer import import_model
from stepwell.support.packages import import_files

import_files(__name__)

__all__ = ["OnnxWeights", "import_model", "load_model", "parse_model"]
