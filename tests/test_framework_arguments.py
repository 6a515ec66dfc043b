"""What `from_pytorch` and `from_tensorflow` say without their frameworks."""

import sys

import pytest

import stepwell
from stepwell.relay.frontend import from_pytorch, from_tensorflow


@pytest.mark.parametrize(
    ("importer", "arguments", "message"),
    [
        (from_pytorch, {}, r"needs torch and onnxscript .*pip install '\.\[pytorch\]'"),
        (from_tensorflow, {}, r"needs tensorflow and tf2onnx .*pip install '\.\[tensorflow\]'"),
        (from_pytorch, {"input_infos": [("x", 3)]}, r"must list \(name, shape\)"),
        (from_pytorch, {"input_infos": [("x", (1, -1))]}, r"must list \(name, shape\)"),
        (from_pytorch, {"input_infos": [("x", (1,)), ("x", (2,))]}, "two inputs one name"),
        (from_pytorch, {"custom_convert_map": {"aten::relu": abs}}, "custom_translation_table"),
        (from_pytorch, {"export_renamed_c_graph_path": "g.txt"}, "use mod.save"),
        (from_tensorflow, {"shape": (1, 4)}, "must map input names to shapes"),
        (from_tensorflow, {"layout": "HWCN"}, "must be 'NHWC' or 'NCHW'"),
    ],
)
def test_refusals(importer, arguments, message, monkeypatch):
    for package in ("torch", "tensorflow"):
        monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(stepwell.StepwellError, match=message):
        importer(object(), **arguments)
