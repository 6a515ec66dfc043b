"""`stepwell check` passes right code, and names the pass and kernel of each planted fault."""

import numpy as np
import onnx
import pytest
from xdsl.dialects import arith
from xdsl.rewriter import Rewriter

from stepwell import IRModule
from stepwell import relay as api
from stepwell.dialects import relay, tir
from stepwell.dialects.locations import node_names
from stepwell.dialects.module import functions
from stepwell.lowering.operators import DEFINITIONS
from stepwell.lowering.pipelines import PASSES, Level, Options, lower
from stepwell.tools import cli
from stepwell.tools.checking.compare import difference
from stepwell.tools.checking.graphs import Sample, calls_of
from stepwell.tools.checking.stages import run_stages
from tests.harness import (
    assert_match,
    floats,
    imported,
    ints,
    normal,
    run_onnxruntime,
    single_op,
    small_network,
)


@pytest.fixture
def check(tmp_path, capsys):
    """The network has 40 channels and 10 classes, so its packed tensors have spare lanes."""
    onnx.save(small_network((1, 3, 6, 6)), path := tmp_path / "m.onnx")

    def run(*arguments, file=path):
        status = cli.main(["check", str(file), *map(str, arguments)])
        return status, "".join(capsys.readouterr())

    return run


def plant(monkeypatch, name, spoil):
    """Have a pass do its work, and then `spoil` each op."""
    apply = PASSES[name].apply

    def wrong(self, context, module):
        apply(self, context, module)
        for op in list(module.walk()):
            spoil(op)

    monkeypatch.setattr(PASSES[name], "apply", wrong)


def swap(old, new, node=None):
    def spoil(op):
        if isinstance(op, old) and node in (None, *node_names(op.location)):
            (replacement := new(*op.operands)).location = op.location
            Rewriter.replace_op(op, replacement)

    return spoil


def test_right_code_passes(check, tmp_path):
    np.save(tmp_path / "x.npy", normal(1, 3, 6, 6))
    for arguments in (["--seed", 3], ["-i", tmp_path / "x.npy", "--check-bounds"]):
        status, text = check(*arguments)
        assert (status, "matches the reference" in text) == (0, True), text


@pytest.mark.parametrize(
    ("name", "spoil", "kernel"),
    [
        ("relay-fold-scales", swap(relay.ReluOp, relay.AbsOp), "(nodes 'conv', 'bn', 'relu2')"),
        (
            "relay-propagate-layouts",
            swap(relay.DivideOp, relay.MultiplyOp, "globalaveragepool4"),
            "fused_reduce_multiply (nodes 'globalaveragepool4')",
        ),
        (
            "tir-partition-loops",
            swap(arith.DivfOp, arith.MulfOp),
            "fused_reduce_divide (nodes 'globalaveragepool4')",
        ),
        ("tir-vectorize", swap(arith.MaximumfOp, arith.MinimumfOp), "'relu2')"),
    ],
)
def test_a_wrong_rewrite_is_named(check, monkeypatch, name, spoil, kernel):
    plant(monkeypatch, name, spoil)
    status, text = check()
    assert status == 1
    assert "output_0 differs in" in text and f"first pass: {name}\n" in text
    assert kernel in text
    assert check("--disabled-pass", name)[0] == 0


def test_a_wrong_definition_is_named(check, monkeypatch):
    def leaky(stages, op, x):
        return stages.define(op, lambda at: x[at].maximum(x[at] * 0.5) + 1)

    monkeypatch.setitem(DEFINITIONS, relay.ReluOp, leaky)
    status, text = check()
    assert status == 1 and "first pass: relay-to-te\n" in text
    assert "the definition of relay.relu" in text and "'relu2')" in text


def test_a_wrong_required_pass_clears_the_definitions(check, monkeypatch):
    plant(monkeypatch, "tir-flatten", swap(arith.DivfOp, arith.MulfOp))
    status, text = check()
    assert status == 1 and "first kernel: fused_reduce_divide" in text
    assert "tir-flatten" in text and "relay-to-te" not in text


@pytest.mark.parametrize(
    ("distance", "flags", "failure"), [(1, ["--check-bounds"], "outside"), (2**50, [], "crashed")]
)
def test_a_stray_access_is_traced_to_its_pass(check, monkeypatch, distance, flags, failure):
    def shift(op):
        if isinstance(op, tir.LoadOp) and op.buffer.name_hint == "in0":
            op.set_indices([*op.indices[:-1], op.indices[-1] + distance])

    plant(monkeypatch, "tir-partition-loops", shift)
    status, text = check(*flags)
    assert failure in text
    assert status == 1 and "the run failed" in text and "first pass: tir-partition-loops" in text


def test_mistakes_get_messages(check, tmp_path):
    cli.main(["compile", f"{tmp_path}/m.onnx", "-o", f"{tmp_path}/m", "--dump-code", "fused,te"])
    assert check(file=tmp_path / "m.fused.mlir")[0] == 0
    assert "is below Relay" in check(file=tmp_path / "m.te.mlir")[1]
    assert "must be finite" in check("--tolerance", "nan")[1]
    np.save(tmp_path / "x.npy", normal(2))
    assert "must have shape [1, 3, 6, 6]" in check("-i", tmp_path / "x.npy")[1]


def test_only_floats_get_a_tolerance():
    special = floats(1, np.nan, np.inf)
    assert difference(special + 1e-5, special, 1e-4) is None
    for wrong in (floats(1.01, np.nan, np.inf), floats(1, 0, np.inf), floats(1, np.nan, -np.inf)):
        assert "1 of 3 elements" in difference(wrong, special, 1e-4)
    assert "at [1]" in difference(ints(1, 2**60), ints(1, 2**60 + 1), 1e-4)


@pytest.mark.parametrize(
    "case",
    [
        single_op("Conv", normal(1, 3, 5, 5), normal(4, 3, 3, 3), pads=[1] * 4, strides=[2, 1]),
        single_op("Softmax", normal(2, 5)),
        single_op("ArgMax", normal(3, 5), axis=1),
        single_op("Erf", normal(4)),
        single_op("Div", ints(7, -7, 7), ints(2, 2, -1), variable=2),
        single_op("Max", np.uint8([200, 3]), np.uint8([100, 250]), variable=2),
        single_op("Cast", floats(200.5, 3.9), to=onnx.TensorProto.UINT8),
        single_op("Gather", normal(4, 2), ints(3, -1, 0)),
        single_op("Concat", normal(2, 2), normal(2, 3), axis=1, variable=2),
    ],
    ids=lambda case: case[0].graph.node[0].op_type,
)
def test_tensor_expressions_evaluate_as_onnx_runtime_does(case):
    model, inputs = case
    module, weights = imported(model)
    lower(module, Level.FUSED, Options())
    PASSES["relay-to-te"]().apply(None, defined := module.clone())
    kernels = {function.sym_name.data: function for function in functions(defined)}
    sample, results = Sample(list(inputs.values()), weights), []
    for call in calls_of(module):
        arguments = sample.evaluate(module, call.operands, results)
        results.append(run_stages(kernels[call.callee.string_value()], arguments))
    assert_match(sample.evaluate(module, given=results), run_onnxruntime(model, inputs))


def test_a_mask_value_hides_no_error():
    expected = np.float32([-1e9, 0.1, 0.2])
    assert difference(np.float32([-1e9, 500, -70]), expected, 1e-4)
    assert difference(expected * np.float32(1 + 1e-6), expected, 1e-4) is None


def test_an_answer_that_is_all_rounding_raises_no_alarm(check, tmp_path):
    x = api.var("x", shape=(8, 1000))
    centred = x - api.mean(x, axis=1, keepdims=True)
    IRModule.from_expr(api.mean(centred, axis=1)).save(path := tmp_path / "zero.mlir")
    status, text = check(file=path)
    assert status == 0, text
