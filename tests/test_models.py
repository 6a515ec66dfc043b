"""Whole networks against ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from benchmarks.models import MODELS
from stepwell.frontend.onnx import OnnxWeights, import_model
from tests.harness import assert_match, imported, normal, run_compiled, run_onnxruntime

TOLERANCE = 1e-4
LIGHT_FOLDER = Path(onnx.__file__).parent / "backend/test/data/light"
LIGHT = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19"
LIGHT += " zfnet512"


def slow_unless(name, quick):
    return pytest.param(name, marks=() if name in quick else pytest.mark.sweep)


def random_input(module):
    main = module.body.block.first_op
    return main.attributes["stepwell.inputs"].data[0].data, normal(*main.args[0].type.shape)


@pytest.mark.parametrize("level", [slow_unless(level, (3,)) for level in (0, 3)])
@pytest.mark.parametrize("name", [slow_unless(n, ("resnet50-v2", "mobilenet-v2")) for n in MODELS])
def test_benchmark_model(name, level):
    model = MODELS[name]()
    weights = OnnxWeights(model, None)
    module = import_model(
        model, weights, {"data": [1, 3, 224, 224]} if name == "resnet50-v2" else {}
    )
    key, data = random_input(module)
    expected = run_onnxruntime(model, {key: data})
    assert_match(run_compiled(module, [data], weights, level), expected, TOLERANCE)


def with_seeded_weights(model):
    """The model before its Softmax, with scaled random numbers for each `ConstantOfShape`."""
    graph, generator = model.graph, np.random.default_rng(0)
    shapes = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    users = {name: (node, k) for node in graph.node for k, name in enumerate(node.input)}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shape, (user, position) = shapes[node.input[0]], users[node.output[0]]
        array = generator.standard_normal(shape, np.float32)
        if len(shape) > 1:
            fan_in = np.prod(shape[1:]) if shape[0] > 1 else shape[-1]
            array *= np.float32((2 / fan_in) ** 0.5)
        else:
            unsqueezed_gain = (
                user.op_type == "Unsqueeze" and users[user.output[0]][0].op_type == "Mul"
            )
            near_one = unsqueezed_gain or (
                user.op_type == "BatchNormalization" and position in (1, 4)
            )
            array = array * np.float32(0.05) + np.float32(near_one)
        graph.initializer.append(numpy_helper.from_array(array, node.output[0]))
        graph.node.remove(node)
    if graph.node[-1].op_type == "Softmax":
        graph.output[0].CopyFrom(
            onnx.helper.make_empty_tensor_value_info(graph.node.pop().input[0])
        )
    model.ir_version = 4  # from which an initializer need not be an input too
    return model


@pytest.mark.parametrize("name", [slow_unless(n, ("shufflenet",)) for n in LIGHT.split()])
def test_light_model_with_seeded_weights(name):
    model = with_seeded_weights(onnx.load(LIGHT_FOLDER / f"light_{name}.onnx"))
    module, weights = imported(model)
    key, data = random_input(module)
    expected, other = (run_onnxruntime(model, {key: x}) for x in (data, data[..., ::-1] * 0.5))
    assert np.abs(expected[0] - other[0]).max() > 20 * TOLERANCE * np.abs(expected[0]).max()
    assert_match(run_compiled(module, [data], weights), expected, TOLERANCE)


@pytest.mark.parametrize("name", [slow_unless(n, ("bvlc_alexnet",)) for n in LIGHT.split()])
def test_light_model_as_shipped(name):
    module, weights = imported(onnx.load(LIGHT_FOLDER / f"light_{name}.onnx"))
    expected = numpy_helper.to_array(onnx.load_tensor(LIGHT_FOLDER / f"light_{name}_output_0.pb"))
    assert_match(run_compiled(module, [random_input(module)[1]], weights), [expected], 1e-3)
