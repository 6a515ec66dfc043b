"""Quantisation as a user meets it: flags, calibration files, and `relay.quantize`."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from xdsl.dialects import arith
from xdsl.rewriter import Rewriter

import stepwell
from stepwell import StepwellError, StepwellWarning, relay
from stepwell.dialects.module import entry_of
from stepwell.lowering.pipelines import PASSES
from stepwell.passes.relay.quantize.samples import samples_for
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.tools import cli, opt
from stepwell.tools.checking.rounding import with_nudged_scales
from tests.harness import imported, make_model, normal, small_network

DATA = normal(5, 3, 12, 12)
INT8 = "--quantize int8 --calibration data.npz"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(small_network(), "m.onnx")
    np.savez("data.npz", data=DATA)


@pytest.fixture
def command(capsys):
    def run(line, main=cli.main):
        return main(line.split()), *capsys.readouterr()

    return run


def test_compile_reports_the_error_of_each_layer_that_it_quantises(command):
    status, out, err = command(f"compile m.onnx {INT8} --keep-float f?")
    assert (status, err) == (0, "")
    header, row = out.splitlines()
    assert "own error" in header and re.fullmatch(
        r"conv, bn, relu2 +conv +\S+ +1\.\d% +1\.\d%", row
    )


def test_compile_for_vta_warns_without_data_and_says_where_layers_run(command):
    Path("vta.json").write_text('{"LOG_UOP_BUFF_SIZE": 14}')
    status, out, err = command(
        "compile m.onnx --vta-config vta.json --keep-on-cpu fc --dump-code te"
    )
    assert "vta -log-uop-buff-size=14" in Path("module.tar.te.mlir").read_text()
    assert status == 0 and err.count("no calibration data") == 1
    assert re.search(r"^fc .* cpu +kept on the CPU on request$", out, re.MULTILINE)
    assert re.search(r"^conv\b.* vta\b", out, re.MULTILINE)


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--calibration data.npz", "--calibration needs --target vta or --quantize int8"),
        ("--keep-float fc", "--keep-float needs --target vta or --quantize int8"),
        ("--quantize int8 --keep-on-cpu fc", "--keep-on-cpu needs --target vta"),
        ("--target llvm --vta-config vta.json", "--vta-config needs --target vta"),
        (f"{INT8} --keep-float konv", "cannot keep 'konv' in float.*did you mean 'conv'"),
        ("--target vta --keep-on-cpu x*", r"cannot keep 'x\*' on the CPU"),
        ("--quantize int8 --calibration m.onnx", "'m.onnx' is not an .npz"),
        ("--quantize int8 --calibration absent.npz", "absent.npz"),
        (f"{INT8} -o data.npz", "data.npz"),
    ],
)
def test_flags_that_cannot_work_are_refused(command, flags, message):
    status, _, err = command(f"compile m.onnx {flags}")
    assert status == 1 and re.search(f"error: .*{message}", err), err


@pytest.mark.parametrize(
    "passes, message",
    [('relay-calibrate{data="data.npz"}', "calibrated already"), ("to-fused", "is lower")],
)
def test_calibration_is_refused_once_it_is_too_late(command, passes, message):
    assert command(f"m.onnx -p {passes} -o m.mlir", opt.main) == (0, "", "")
    status, _, err = command(f"compile m.mlir {INT8}")
    assert status == 1 and message in err


def test_a_pipeline_finds_the_weights_that_text_names(command):
    command("m.onnx -o m.mlir", opt.main)
    status, out, _ = command('m.mlir -p to-fused{calibration="data.npz"}', opt.main)
    assert status == 0 and out.count("relay.requantize") == 2


def test_check_demands_the_quantised_reference(command, monkeypatch):
    status, out, _ = command(f"check m.onnx {INT8}")
    assert status == 0 and "matches the quantised reference; its largest relative error is 0" in out
    apply = PASSES["tir-contract"].apply

    def scale_backwards(self, context, module):
        apply(self, context, module)
        for op in [op for op in module.walk() if isinstance(op, arith.DivfOp)]:
            Rewriter.replace_op(op, arith.MulfOp(op.lhs, op.rhs))

    monkeypatch.setattr(PASSES["tir-contract"], "apply", scale_backwards)
    status, out, _ = command(f"check m.onnx {INT8}")
    assert status == 1 and "first pass: tir-contract" in out


@pytest.mark.parametrize("kept, moves", [([], False), (["conv"], True)])
def test_check_allows_for_rounding_only_after_float_layers(kept, moves):
    module = quantized(keep_float=kept)._module
    assert with_nudged_scales(module, 0).is_structurally_equivalent(module) != moves


def samples(arrays, **shapes):
    main = entry_of(imported(make_model([], shapes, outputs=list(shapes)))[0])
    if isinstance(arrays, dict):
        np.savez("samples.npz", **arrays)
    else:
        np.save("samples.npy", arrays)
    path = "samples.npz" if isinstance(arrays, dict) else "samples.npy"
    return [[x.tolist() for x in sample] for sample in samples_for(main, Quantization(path))]


def test_samples_fill_the_models_batches():
    rows = np.arange(3.0).reshape(3, 1)
    assert samples(rows, x=[1, 1]) == [[[[0]]], [[[1]]], [[[2]]]]
    assert samples({"x": rows}, x=[2, 1]) == [[[[0], [1]]], [[[2], [0]]]]
    assert samples(rows[:1], x=[3, 1]) == [[[[0], [0], [0]]]]
    assert samples(np.stack([rows, -rows]), x=[3, 1]) == [[rows.tolist()], [(-rows).tolist()]]
    assert samples({"y": rows[:2, 0], "x": rows[1:]}, x=[1, 1], y=[]) == [[[[1]], 0], [[[2]], 1]]


@pytest.mark.parametrize(
    "arrays, message",
    [
        (np.ones((2, 4)), r"holds one array, but the model's inputs are \['left', 'n'\]"),
        ({"lift": np.ones((2, 4))}, "has an array 'lift'.*did you mean 'left'"),
        ({"left": np.ones((2, 4))}, "no array for input 'n'"),
        ({"left": np.ones((2, 5))}, r"shape \[2, 5\], but input \[1, 4\] needs \[samples, 4\]"),
        ({"left": np.ones((0, 4))}, "has no samples"),
        ({"left": np.full((2, 4), np.nan)}, "'left' .* holds NaN"),
        ({"left": np.ones((2, 4)), "n": [1, 2, 3]}, "not 2 for 'left' and 3 for 'n'"),
        ({"left": np.ones((2, 4)), "n": [1.5, 2]}, "is float64, but the input is int8"),
        ({"left": np.ones((2, 4)), "n": [1, 300]}, "do not fit int8"),
    ],
)
def test_wrong_samples_are_refused(arrays, message):
    with pytest.raises(StepwellError, match=message):
        samples(arrays, left=[1, 4], n=np.zeros(1, np.int8))


def quantized(dataset=({"data": DATA},), **settings):
    mod, params = relay.frontend.from_onnx(small_network())
    with relay.quantize.qconfig(**settings):
        return relay.quantize.quantize(mod, params, dataset)


def test_quantize_gives_a_module_that_builds_and_leaves_its_argument():
    mod, params = relay.frontend.from_onnx(small_network())
    before, buffer = mod.astext(), np.empty_like(DATA[:1])

    def refilling():
        for sample in DATA:
            buffer[...] = sample
            yield {"data": buffer}

    result = relay.quantize.quantize(mod, params, refilling())
    assert mod.astext() == before and result.astext() == quantized().astext()
    exact, close = (
        relay.create_executor("graph", m, params=params).evaluate()(DATA[:1]).numpy()
        for m in (mod, result)
    )
    assert 0 < np.abs(close - exact).max() < 0.05 * np.abs(exact).max()
    errors = relay.quantize.layer_errors(mod, params, "data.npz")
    assert [error.kind for error in errors] == ["conv", "dense"]


def test_tvms_settings_need_no_data():
    text = quantized(None, global_scale=127.0, nbit_input=8, weight_scale="power2").astext()
    assert set(re.findall(r"scale (\S+)", text)) == {"1.0"} and text.count("widen") == 1
    text = quantized(skip_conv_layers=[0]).astext()
    assert re.findall(r"relay\.(\w+) .*widen", text) == ["matmul"]
    with pytest.warns(StepwellWarning, match="runs as 'mse'"):
        assert quantized(calibrate_mode="kl_divergence").astext() == quantized().astext()


def test_a_function_taken_from_a_quantised_module_keeps_its_float_layers():
    again = stepwell.IRModule.from_expr(quantized(keep_float=["fc"])["main"])
    assert relay.quantize.quantize(again).astext().count("widen") == 1


def test_only_a_build_for_vta_follows_the_qconfig():
    mod, params = relay.frontend.from_onnx(small_network())
    with relay.quantize.qconfig(calibration="data.npz", keep_float=["conv"]):
        built = {target: relay.build(mod, target, params=params) for target in ("vta", "llvm")}
    assert [error.nodes for error in built["vta"].get_quantization_errors()] == [("fc",)]
    assert built["llvm"].get_quantization_errors() == []


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"nbit_weight": 4}, "nbit_weight=4 is not supported.*keep_float"),
        ({"skip_conv_layer": [0]}, "did you mean 'skip_conv_layers'"),
        ({"calibrate_mode": "entropy"}, "no calibrate_mode 'entropy'"),
        ({"global_scale": 0}, "must be a positive number"),
        ({"skip_conv_layers": [1]}, "cannot skip convolution 1: the model has 1"),
        ({"skip_conv_layers": 0}, "takes a list of positions"),
        ({"keep_float": [0]}, "takes a list of node names"),
        ({"dataset": []}, "dataset is empty"),
        ({"dataset": [DATA]}, "yields dicts from input names to arrays, not ndarray"),
    ],
)
def test_wrong_settings_are_refused(settings, message):
    with pytest.raises(StepwellError, match=message):
        quantized(**settings)
