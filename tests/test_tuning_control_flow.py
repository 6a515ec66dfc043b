"""Tuning a model with branches, loops or symbolic sizes."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from stepwell import StepwellWarning, autotvm, relay
from stepwell._building import build
from stepwell.lowering.pipelines import Options
from stepwell.targets.history import History
from stepwell.targets.record_files import read_records
from stepwell.tools import cli
from stepwell.tuning import whole_model
from tests.harness import (
    assert_match,
    imported,
    make_model,
    normal,
    run_executable,
    run_onnxruntime,
)
from tests.test_tuning_knobs import kept, randomly_tuned, tasks_of

QUICK = ["--number", "1", "--repeat", "1", "--min-repeat-ms", "1", "--tuner", "random"]
node = helper.make_node


def body(nodes, inputs, outputs):
    return helper.make_graph(
        nodes,
        "body",
        [helper.make_tensor_value_info(*each) for each in inputs],
        list(map(helper.make_empty_tensor_value_info, outputs)),
    )


def carrying(shape):
    return [
        ("i", TensorProto.INT64, []),
        ("going", TensorProto.BOOL, []),
        ("s", TensorProto.FLOAT, shape),
    ]


def looping(endless=False):
    """A product in a loop, one in a branch that is never taken, and a result of unknown size."""
    step = [node("MatMul", ["s", "w"], ["next"]), node("Identity", ["going"], ["again"])]
    never = body([node("MatMul", ["last", "v"], ["p"]), node("Neg", ["p"], ["a"])], [], ["a"])
    nodes = [
        node(
            "Loop",
            ["" if endless else "count", "true", "x"],
            ["last"],
            body=body(step, carrying([8, 32]), ["again", "next"]),
        ),
        node("Greater", ["level", "two"], ["high"]),
        node(
            "If",
            ["high"],
            ["y"],
            then_branch=never,
            else_branch=body([node("Identity", ["last"], ["b"])], [], ["b"]),
        ),
        node("NonZero", ["flags"], ["places"]),
    ]
    inputs = {"x": normal(8, 32), "level": np.array(0.5, np.float32), "flags": normal(5) > 0}
    constants = {"w": normal(32, 32) / 6, "v": normal(32, 32, seed=1), "two": np.float32(2)}
    constants |= {"count": np.int64(3), "true": True}
    return make_model(nodes, inputs, constants, ("y", "places")), inputs


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_kernel_in_a_loop_is_tuned_and_one_that_never_runs_is_skipped(capsys):
    onnx.save(looping()[0], "m.onnx")
    assert cli.main(["tune", "m.onnx", "--trials", "2", *QUICK]) == 0
    out, err = capsys.readouterr()
    assert re.search(r"random inputs do not reach are not tuned: \w*matmul\w*neg", err), err
    assert "matmul" in out and not any(r.outcome.error for r in read_records("records.jsonl"))


@pytest.mark.sweep
@pytest.mark.filterwarnings("ignore:kernels with symbolic sizes")
def test_knobs_inside_regions_keep_the_answer():
    model, inputs = looping()
    executable = randomly_tuned(*imported(model), "llvm", 0).load()
    for level in (0, 3):
        inputs["level"][...] = level
        found = run_executable(executable, list(inputs.values()))
        assert_match(found, run_onnxruntime(model, inputs))


@pytest.mark.sweep
def test_the_algorithm_of_a_convolution_in_a_loop_is_switched():
    shape, pads = [1, 16, 12, 12], [1] * 4
    step = [node("Conv", ["s", "w"], ["next"], pads=pads), node("Identity", ["going"], ["again"])]
    loop = body(step, carrying(shape), ["again", "next"])
    constants = {"w": normal(16, 16, 3, 3) / 12, "count": np.int64(3), "true": True}
    inputs = {"x": normal(*shape)}
    model = make_model([node("Loop", ["count", "true", "x"], ["y"], body=loop)], inputs, constants)
    module, weights = imported(model)
    (task,) = [task for task in tasks_of(module, weights) if "conv" in task.workload.name]
    history = History([kept(task, next(k for k in task.space.starts() if "algorithm" in k))])
    built = build(module, weights, Options(history=history))
    assert built.coverage.tuned == 1
    assert_match(run_executable(built.load(), [inputs["x"]]), run_onnxruntime(model, inputs), 5e-5)


@pytest.mark.sweep
def test_a_loop_that_never_ends_is_given_up(capsys, monkeypatch):
    monkeypatch.setattr(whole_model, "_OPEN_LOOP_TIMEOUT", 1)
    onnx.save(looping(endless=True)[0], "m.onnx")
    assert cli.main(["tune", "m.onnx", *QUICK]) == 1
    assert "does not run on random inputs: timed out" in capsys.readouterr().err


def batched():
    """The sum's result has a fixed size, though its operand has not."""
    nodes = [node("ReduceSum", ["x", "axes"], ["sum"]), node("MatMul", ["sum", "w"], ["y"])]
    return make_model(nodes, {"x": ["N", 32]}, {"axes": np.array([0]), "w": normal(32, 32)})


def test_symbolic_inputs_are_refused_and_records_say_what_they_miss(capsys, tmp_path):
    onnx.save(batched(), "m.onnx")
    assert cli.main(["tune", "m.onnx", "--dynamic"]) == 1
    assert "size N of an input is symbolic" in capsys.readouterr().err
    (tmp_path / "none").touch()
    assert cli.main(["compile", "m.onnx", "--dynamic", "--tuning-records", "none"]) == 0
    assert "1 more have symbolic sizes" in capsys.readouterr().out


def test_extraction_leaves_out_symbolic_kernels():
    mod, params = relay.frontend.from_onnx(batched(), dynamic=True)
    with pytest.warns(StepwellWarning, match="symbolic sizes are not tuned: .*reduce"):
        (task,) = autotvm.task.extract_from_program(mod, params, "llvm")
    assert "matmul" in task.name
