"""`stepwell.onnx_backend`: when it compiles again, and what it refuses."""

import numpy as np
import onnx
import pytest
from onnx import helper

from stepwell import InputError, ModelError, TargetError, onnx_backend
from tests.harness import ints, make_model, normal, single_op


def test_it_compiles_again_only_for_a_new_shape_or_a_new_value_that_sets_one():
    nodes = [
        helper.make_node("Add", ["x", "offset"], ["sum"]),
        helper.make_node("Reshape", ["sum", "shape"], ["y"]),
    ]
    inputs = {"x": ["N", 6], "offset": np.zeros((), np.float32), "shape": ints(0, 0)}
    prepared, shape = onnx_backend.prepare(make_model(nodes, inputs)), ints(0, 0)
    runs = [(2, 3, 1), (2, 3, 1), (2, 4, 2), (4, 4, 3), (2, 3, 3)]
    for seed, (rows, columns, compilations) in enumerate(runs):
        x, shape[:] = normal(rows, 6, seed=seed), (-1, columns)  # the same array, changed in place
        outputs = prepared.run([x, float(seed), shape])
        np.testing.assert_array_equal(outputs["y"], (x + seed).reshape(shape), strict=True)
        assert prepared.compilations == compilations


def test_a_path_with_external_data_and_inputs_by_name(tmp_path):
    x, weight, path = normal(3, 40), normal(40), tmp_path / "model.onnx"
    onnx.save(single_op("Mul", x, weight)[0], path, save_as_external_data=True, size_threshold=0)
    np.testing.assert_array_equal(onnx_backend.run(path, {"x0": x})[0], x * weight)


def test_run_node_follows_the_opset():
    node, x = helper.make_node("Clip", ["x", "", "high"], ["y"]), normal(5)
    (y,) = onnx_backend.run_node(node, [x, np.float32(0.25)])
    np.testing.assert_array_equal(y, np.minimum(x, 0.25), strict=True)
    with pytest.raises(ModelError, match="Clip-6 does not take 3 inputs"):
        onnx_backend.run_node(node, [x, np.float32(0.25)], opset_version=9)


def test_compatibility():
    model = single_op("Relu", normal(2))[0]
    assert onnx_backend.is_compatible(model) and onnx_backend.supports_device("CPU")
    assert not onnx_backend.is_compatible(model, "TPU")
    assert not onnx_backend.is_compatible(single_op("RandomUniformLike", normal(2))[0])
    assert not onnx_backend.is_compatible(single_op("Identity", np.zeros(2, np.complex64))[0])
    with pytest.raises(TargetError, match="'CPU' and 'CUDA', not 'TPU'"):
        onnx_backend.prepare(model, "TPU")
    with pytest.raises(InputError, match="no option 'targte'"):
        onnx_backend.prepare(model, targte="llvm")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], r"has 1 input\(s\), but is given 0"),
        ({}, "input 'x0' has not been given"),
        ({"x": normal(2)}, "no input 'x'"),
        ([ints(1, 2)], "must be floating-point"),
        ([[[1.0], []]], "is not an array"),
        (normal(3), r"declares input 'x0' as \[2\]"),
    ],
)
def test_inputs_that_do_not_fit(inputs, message):
    with pytest.raises(InputError, match=message):
        onnx_backend.run_model(single_op("Relu", normal(2))[0], inputs)
