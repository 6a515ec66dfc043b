"""Building small models, and running them compiled, in the reference, and in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from benchmarks.network import Network
from stepwell import reference
from stepwell._building import build
from stepwell.dialects.text import parse_module
from stepwell.dialects.verify import verify_module
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.lowering.pipelines import Options
from stepwell.runtime.executable import Instance
from stepwell.runtime.machine import cpu_features

onnxruntime.disable_telemetry_events()

TARGETS = ["llvm"] + [
    f"llvm -mcpu={cpu}"
    for cpu, feature in (("x86-64-v2", "sse4.2"), ("haswell", "avx2"))
    if feature in cpu_features()
]
"""Targets that this machine can run, with as many vector widths as it has."""


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)


def make_model(nodes, inputs, constants=None, outputs=("y",), opset=19):
    """`inputs` maps names to example arrays, or to shapes of float32."""

    def declare(name, example):
        if not isinstance(example, np.ndarray):
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, example)
        element = helper.np_dtype_to_tensor_dtype(example.dtype)
        return helper.make_tensor_value_info(name, element, example.shape)

    graph = helper.make_graph(
        nodes,
        "test",
        [declare(*item) for item in inputs.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in (constants or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)


def single_op(op_type, *operands, variable=1, opset=19, **attributes):
    """A one-node model and its inputs: the first `variable` operands. The rest are constants."""
    names = ["" if operand is None else f"x{k}" for k, operand in enumerate(operands)]
    arrays = [(name, np.asarray(a)) for name, a in zip(names, operands, strict=True) if name]
    node = helper.make_node(op_type, names, ["y"], "layer", **attributes)
    inputs = dict(arrays[:variable])
    return make_model([node], inputs, dict(arrays[variable:]), opset=opset), inputs


def imported(model):
    weights = OnnxWeights(model, None)
    module = import_model(model, weights)
    verify_module(module)
    return module, weights


def parsed(text):
    module = parse_module(text)
    verify_module(module)
    return module


def run_executable(executable, inputs):
    instance = Instance(executable)
    for position, array in enumerate(inputs):
        instance.set_input(position, array)
    instance.run()
    instance.run()  # a second run must not see what the first left behind
    return [instance.output(position) for position in range(len(executable.outputs))]


def run_compiled(module, inputs, weights=None, opt_level=3, target="llvm"):
    built = build(module.clone(), weights or {}, Options(target, opt_level))
    return run_executable(built.load(), inputs)


def run_onnxruntime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def assert_match(actual, expected, tolerance=1e-5, note=""):
    """Equal types and shapes; floats within `tolerance` of the largest finite magnitude."""
    for got, wanted in zip(actual, expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), note
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted, err_msg=note)
        else:
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * scale, err_msg=note)


def check_import(model, inputs, tolerance=1e-5):
    """The importer and the reference, against ONNX Runtime. Quick, since nothing is compiled."""
    module, weights = imported(model)
    expected = run_onnxruntime(model, inputs)
    actual = reference.run_module(module, list(inputs.values()), weights)
    assert_match(actual, expected, tolerance, onnx.printer.to_text(model.graph.node[0]))
    return module, weights, expected


def check_model(model, inputs, levels=(0, 3), target="llvm", tolerance=1e-5):
    """The reference and the compiled code, against ONNX Runtime."""
    module, weights, expected = check_import(model, inputs, tolerance)
    for level in levels:
        actual = run_compiled(module, list(inputs.values()), weights, level, target)
        assert_match(actual, expected, tolerance, f"-O{level}, {target}")


def small_network(shape=(1, 3, 12, 12)):
    """Convolution, batch norm, ReLU, pool and a dense layer, on an input named `data`."""
    net = Network()
    x = net.relu(net.batch_norm(net.conv(net.input("data", list(shape)), "conv", 40, 3), "bn"))
    return net.finish(net.classifier(net.max_pool(x, 2, 2), "fc", 10))
