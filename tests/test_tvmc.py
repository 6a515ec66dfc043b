"""The commands as Python functions."""

import gc
import os
import subprocess
import sys
import tarfile

import numpy as np
import onnx
import pytest

import stepwell
from stepwell.driver import tvmc
from tests.harness import assert_match, normal, run_onnxruntime, single_op, small_network

X = normal(2, 3, 6, 6)
MODEL = small_network(("N", 3, 6, 6))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    onnx.save(MODEL, path := tmp_path_factory.mktemp("tvmc") / "m.onnx")
    return tvmc.load(path, shape_dict={"data": list(X.shape)})


def test_load_compile_and_run(model, tmp_path, capsys):
    path = tmp_path / "m.tar"
    tvmc.compile(model, target="llvm", package_path=path, dump_code="te,ll", print_pass_times=True)
    assert "te.compute" in (tmp_path / "m.tar.te.mlir").read_text()
    package = tvmc.TVMCPackage(package_path=path)
    result = tvmc.run(package, "cpu", inputs={"data": X}, benchmark=True, repeat=2, profile=True)
    assert_match([result.get_output("output_0")], run_onnxruntime(MODEL, {"data": X}))
    assert len(result.times.results) == 2 and "mean (ms)" in str(result)
    out = capsys.readouterr().out
    assert "te-to-tir" in out and "fused_max_pool" in out
    result.save(tmp_path / "y.npz")
    assert_match([np.load(tmp_path / "y.npz")["output_0"]], [result.outputs["output_0"]])


def test_changed_params_are_saved_and_compiled(tmp_path):
    onnx.save(single_op("MatMul", normal(2, 30), normal(30, 40))[0], tmp_path / "m.onnx")
    model = tvmc.load(tmp_path / "m.onnx")
    model.params["x1"] = weight = normal(30, 40, seed=1)
    model.save(tmp_path / "m.mlir")
    for each in (model, tvmc.TVMCModel(model_path=tmp_path / "m.mlir")):
        package = tvmc.compile(each, "llvm")
        result = tvmc.run(package, device="cpu", fill_mode="ones")
        assert_match([result.get_output("output_0")], [np.ones((2, 30), np.float32) @ weight])
    path = package.package_path
    del package
    gc.collect()
    assert not os.path.exists(path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: tvmc.load("m.pb", model_format="pb"), "export the model to ONNX"),
        (lambda m: tvmc.compile(m, "llvm", desired_layout="NHWC"), "desired_layout is not"),
        (lambda m: tvmc.compile(m, "llvm", speed=11), "no option 'speed'"),
        (lambda m: tvmc.compile(m, "llvm", dump_code="c"), "format 'c'"),
        (lambda m: tvmc.compile("m.onnx", "llvm"), "the result of tvmc.load"),
        (lambda m: tvmc.run(m, "cpu"), "expected a TVMCPackage"),
        (lambda m: tvmc.TVMCPackage("missing.tar"), "cannot read"),
    ],
)
def test_mistakes_get_messages(model, call, message):
    with pytest.raises(stepwell.StepwellError, match=message):
        call(model)


def test_the_module_is_the_command():
    line = [sys.executable, "-m", "stepwell.driver.tvmc", "--version"]
    assert subprocess.check_output(line, text=True).split() == ["stepwell", stepwell.__version__]


def test_a_dump_compiles_without_the_model(model, tmp_path):
    changed = tvmc.TVMCModel(model.mod, model.params)
    tvmc.compile(changed, "llvm", package_path=tmp_path / "m.tar", dump_code="relay")
    package = tvmc.compile(tvmc.load(tmp_path / "m.tar.relay.mlir"), "llvm")
    result = tvmc.run(package, "cpu", inputs={"data": X})
    assert_match([result.get_output("output_0")], run_onnxruntime(MODEL, {"data": X}))


@pytest.mark.parametrize("output", ["m.relay.mlir", "m"])
def test_no_output_replaces_the_model(model, tmp_path, output):
    model.save(path := tmp_path / "m.relay.mlir")
    text = path.read_text()
    with pytest.raises(stepwell.StepwellError, match="would overwrite the input"):
        tvmc.compile(tvmc.load(path), "llvm", package_path=tmp_path / output, dump_code="relay")
    assert path.read_text() == text


def test_a_package_named_as_a_library_is_one(model, tmp_path):
    package = tvmc.compile(model, "llvm", package_path=tmp_path / "m.so")
    assert not tarfile.is_tarfile(tmp_path / "m.so")
    result = tvmc.run(package, "cpu", inputs={"data": X})
    assert_match([result.get_output("output_0")], run_onnxruntime(MODEL, {"data": X}))
