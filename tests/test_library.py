"""The Python interface."""

import numpy as np
import onnx
import pytest

import stepwell
from stepwell import relay
from stepwell.contrib import graph_executor
from stepwell.tools import cli
from tests.harness import assert_match, normal, run_onnxruntime, single_op, small_network

DATA = normal(1, 3, 12, 12)


def instance(library):
    return graph_executor.GraphModule(library["default"](stepwell.cpu()))


def predict(library):
    module = instance(library)
    module.run(data=DATA)
    return module.get_output(0).numpy()


@pytest.fixture(scope="module")
def library():
    return relay.build(relay.frontend.from_onnx(small_network())[0])


def test_the_classic_script(tmp_path):
    model = small_network(["N", 3, 12, 12])
    mod, params = relay.frontend.from_onnx(model, {"data": DATA.shape})
    text, target = mod.astext(), stepwell.target.Target("llvm", host="llvm")
    with stepwell.transform.PassContext(opt_level=3):
        lib = relay.build(mod, target=target, params=params)
    assert mod.astext() == text and "relay.batch_norm" in text

    dev = stepwell.device(str(target), 0)
    module = graph_executor.GraphModule(lib["default"](dev))
    module.set_input("data", stepwell.nd.array(DATA.astype("float32")))
    module.run()
    out = module.get_output(0, stepwell.nd.empty((1, 10)))
    assert_match([out.numpy()], run_onnxruntime(model, {"data": DATA}))
    assert (module.get_num_inputs(), module.get_num_outputs()) == (1, 1)
    assert module.get_input_info() == ({"data": DATA.shape}, {"data": "float32"})
    assert len(module.benchmark(dev, repeat=3, number=1).results) == 3
    assert module.module.time_evaluator("run", dev, number=2)().mean > 0

    lib.export_library(tmp_path / "lib.tar")
    np.testing.assert_array_equal(
        predict(stepwell.runtime.load_module(tmp_path / "lib.tar")), out.numpy()
    )


def test_params_replace_weights(library):
    mod, params = relay.frontend.from_onnx(small_network())
    shifted = relay.build(mod, params={"fc.bias": params["fc.bias"].numpy() + 1})
    np.testing.assert_allclose(predict(shifted), predict(library) + 1, atol=1e-5)
    with pytest.raises(stepwell.InputError, match=r"did you mean 'fc\.bias'"):
        relay.build(mod, params={"fc.bais": params["fc.bias"]})
    with pytest.raises(stepwell.ModelError, match=r"fc.bias.* is float32 \[3\]"):
        relay.build(mod, params={"fc.bias": normal(3)})


def test_weights_in_memory_are_saved_beside_the_ir(tmp_path, library):
    relay.frontend.from_onnx(small_network())[0].save(tmp_path / "m.mlir")
    moved = tmp_path.rename(tmp_path.with_name(tmp_path.name + "-moved"))
    assert cli.main(["compile", str(moved / "m.mlir"), "-o", str(moved / "m.tar")]) == 0
    np.testing.assert_array_equal(
        predict(stepwell.runtime.load_module(moved / "m.tar")), predict(library)
    )


def test_a_model_loaded_without_its_external_data(tmp_path, library):
    onnx.save(small_network(), path := tmp_path / "e.onnx", save_as_external_data=True)
    with pytest.raises(stepwell.ModelError, match="give the model's path"):
        relay.frontend.from_onnx(onnx.load(path, load_external_data=False))
    np.testing.assert_array_equal(
        predict(relay.build(relay.frontend.from_onnx(path)[0])), predict(library)
    )


@pytest.mark.parametrize(
    "name",
    [
        "AlterOpLayout",
        "FoldScaleAxis",
        "FuseOps",
        "tir.CommonSubexprElimTIR",
        "tir.VectorizeLoop",
        "tir-simplify",
        "tir-expand-math",
        "te-default-schedule",
        "relay-plan-memory",
        "relay-propagate-layouts",
    ],
)
def test_disabling_a_pass_keeps_the_answer(name, library):
    with stepwell.transform.PassContext(opt_level=3, disabled_pass=[name]):
        other = relay.build(relay.frontend.from_onnx(small_network())[0])
    assert_match([predict(other)], [predict(library)])


def test_an_option_that_would_matter_is_never_ignored():
    with pytest.raises(stepwell.StepwellError, match="not supported"):
        stepwell.transform.PassContext(config={"tir.disable_vectorize": True})
    with pytest.raises(stepwell.TargetError, match="its own host"):
        stepwell.target.Target("llvm", host="llvm -mtriple=aarch64-linux-gnu")


def test_inputs_are_converted_and_outputs_are_copies(library):
    module = instance(library)
    module.set_input(0, np.repeat(DATA.astype(np.float64), 2, 3)[..., ::2])
    module.run()
    first = module.get_output(0)
    module.run(data=DATA * 2)
    np.testing.assert_array_equal(first.numpy(), predict(library))


def test_misuse_of_an_instance(library):
    module = instance(library)
    with pytest.raises(stepwell.InputError, match="'data' has not been set"):
        module.run()
    with pytest.raises(stepwell.StepwellError, match="until it has been run"):
        module.get_output(0)
    with pytest.raises(stepwell.InputError, match="none is numbered 1"):
        module.set_input(1, DATA)
    with pytest.raises(stepwell.StepwellError, match=r'lib\["default"\]'):
        graph_executor.GraphModule(library)


def test_integer_inputs_must_fit():
    model, _ = single_op("Neg", np.zeros(2, np.int32))
    module = instance(relay.build(relay.frontend.from_onnx(model)[0]))
    module.run(x0=[1, -2])
    assert module.get_output(0).numpy().tolist() == [-1, 2]
    with pytest.raises(stepwell.InputError, match="do not fit int32"):
        module.run(x0=[1, 2**40])
