"""Looking inside a compilation, an archive and a run: from the commands, and from Python."""

import io
import json
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper

import stepwell
from stepwell import StepwellError, StepwellWarning, instrument, relay, te
from stepwell.contrib import debug_executor, graph_executor, graph_runtime
from stepwell.runtime.params import load_param_dict, save_param_dict
from stepwell.tools import cli, opt
from stepwell.transform import PassContext
from tests.harness import assert_match, make_model, normal, run_onnxruntime

X = normal(1, 16, 24, 24)
NODES = [
    helper.make_node("Conv", ["x", "w1"], ["a"], "conv1", pads=[1] * 4),
    helper.make_node("Relu", ["a"], ["b"], "relu1"),
    helper.make_node("Conv", ["b", "w2"], ["c"], "conv2", pads=[1] * 4),
    helper.make_node("Relu", ["c"], ["d"], "relu2"),
    helper.make_node("Conv", ["d", "w3"], ["e"], "conv3", pads=[1] * 4),
    helper.make_node("Relu", ["e"], ["f"], "relu3"),
    helper.make_node("Sigmoid", ["f"], ["g"], "squash"),
    helper.make_node("GlobalMaxPool", ["g"], ["y"], "pool"),
]
WEIGHTS = {f"w{k}": normal(16, 16, 3, 3, seed=k) / 20 for k in (1, 2, 3)}
MODEL = make_model(NODES, {"x": X}, WEIGHTS)
EXPECTED = run_onnxruntime(MODEL, {"x": X})


@pytest.fixture(scope="module")
def lib():
    return relay.build(relay.frontend.from_onnx(MODEL)[0], "llvm")


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(MODEL, "m.onnx")

    def run(line, status=0, main=cli.main):
        found, output = main(line.split() if isinstance(line, str) else line), capsys.readouterr()
        assert found == status, output.err
        return output

    return run


def kernel_of(lib, node):
    (name,) = (name for name, nodes in lib.get_kernels().items() if node in nodes)
    return name


def test_a_node_finds_its_kernel_and_tasks_at_every_level(lib):
    name = kernel_of(lib, "relu2")
    patterns = {"ll": r'define .*@"tir\.([\w.]+)', "asm": r"(?m)^tir\.([\w.]+):"}
    for fmt in ("fused", "te", "tir", "low-tir", "ll", "asm"):
        text = lib.get_source(fmt, kernel="relu2")
        found = set(re.findall(patterns.get(fmt, r"func\.func (?:private )?@([\w.]+)"), text))
        assert {function.split(".")[0] for function in found} == {name}, fmt
        assert (f"{name}.task" in found) == (fmt in ("low-tir", "ll", "asm"))
        assert text == lib.get_source(fmt, kernel=name) and len(text) < len(lib.get_source(fmt))
    assert re.findall(r"= (relay\.\w+)", lib.get_source("relay", "relu2")) == ["relay.relu"]
    assert "relay.conv" in lib.get_source("relay", name)
    assembly = lib.get_source("asm", "squash")
    used = set(re.findall(r"\.LCPI\d+_\d+", assembly))
    assert used and all(f"{label}:" in assembly for label in used)
    with pytest.raises(StepwellError, match="did you mean 'squash'"):
        lib.get_source("tir", "squish")
    with pytest.raises(StepwellError, match="no source in format 'c'"):
        lib.get_source("c")


def test_layers_that_share_a_kernel_both_find_it():
    with PassContext(opt_level=1):
        lib = relay.build(relay.frontend.from_onnx(MODEL)[0], "llvm -mtriple=arm64-apple-darwin")
    assert lib.get_kernels()["fused_conv_relu"] == ["conv1", "relu1", "conv2", "relu2"]
    assert lib.get_source("te", "conv1") == lib.get_source("te", "conv2")
    text = lib.get_source("asm", "conv2")
    assert "tir.fused_conv_relu:" in text and "\tret" in text and "tir.main" not in text


def test_compile_prints_and_dumps_one_kernel(command, lib, tmp_path):
    name = kernel_of(lib, "conv2")
    out = command(
        f"compile m.onnx --kernel {name} --print-ir-before FuseOps --print-pass-times "
        "--print-ir-after tir-vectorize,emit-llvm --dump-code relay,tir,asm"
    ).out
    headings = ["before relay-fuse-ops", "after tir-vectorize", "after emit-llvm"]
    assert re.findall("// IR (.*)", out) == headings
    assert re.search(r"relay.(packed|winograd)_conv", out)
    assert "vector<" in out and "@main" not in out
    assert re.search(r"[\d.]+%  te-to-tir\n", out) and "100.0%  total" in out
    for fmt, suffix in (("relay", "relay.mlir"), ("tir", "tir.mlir"), ("asm", "asm")):
        assert (tmp_path / f"module.tar.{suffix}").read_text() == lib.get_source(fmt, name)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--print-ir-after tir-vectorise", "did you mean 'tir-vectorize'"),
        ("--kernel conv1", "--kernel filters"),
        ("--kernel conv9 --dump-code relay", "no kernel is named 'conv9'"),
        ("--kernel conv9 --print-ir-after relay-cse", "no kernel is named 'conv9'"),
    ],
)
def test_compile_refuses_what_it_cannot_show(command, flags, message, tmp_path):
    assert message in command(f"compile m.onnx {flags}", 1).err
    assert not (tmp_path / "module.tar").exists()


def test_opt_prints_the_passes_within_a_pipeline_beside_its_output(command):
    plain = command("m.onnx -p to-fused,cse", main=opt.main).out
    out, err = command(
        "m.onnx -p to-fused,cse --print-ir-after all --print-pass-times", main=opt.main
    )
    printed = re.findall("// IR after (.*)", err)
    assert out == plain and printed[-2:] == ["relay-fuse-chains", "cse"]
    assert re.findall("%  (.*)", err) == [*printed, "total"]
    err = command("m.onnx -p relay-cse --print-ir-after relay-dce", main=opt.main).err
    assert "'relay-dce' did not run" in err


def test_instruments(lib):
    @instrument.pass_instrument
    class Watch:
        def __init__(self, seen):
            self.seen = seen

        def run_after_pass(self, mod, info):
            self.seen.append((info.name, "tir.for" in mod.astext()))

    timing, seen, text = instrument.PassTimingInstrument(), [], io.StringIO()
    printing = instrument.PrintAfterAll(kernel="pool", file=text)
    with PassContext(opt_level=3, instruments=[timing, Watch(seen), printing]):
        relay.build(relay.frontend.from_onnx(MODEL)[0], "llvm")
    names = [name for name, _ in lib.get_pass_times() if not name.startswith("(")]
    assert [name for name, _ in timing.times] == [name for name, _ in seen] == names
    assert re.findall("// IR after (.*)", text.getvalue()) == names
    assert next(name for name, has_loops in seen if has_loops) == "te-to-tir"
    assert "relay-fuse-ops" in timing.render()


def test_an_instrument_is_told_when_its_context_opens_and_closes():
    printing = instrument.PassPrintingInstrument(["AlterOpLayout"])
    with pytest.warns(StepwellWarning, match="did not run"), PassContext(instruments=[printing]):
        pass


def test_an_instrument_cannot_skip_a_pass():
    @instrument.pass_instrument
    class Skip:
        def should_run(self, mod, info):
            return info.name != "relay-cse"

    with pytest.raises(StepwellError, match="disabled_pass"), PassContext(instruments=[Skip()]):
        relay.build(relay.frontend.from_onnx(MODEL)[0], "llvm")


def test_the_older_way_to_run_takes_only_unchanged_weights(lib, tmp_path):
    graph, _, params = lib
    lib.export_library(tmp_path / "m.tar")
    for library in (lib, stepwell.runtime.load_module(tmp_path / "m.tar")):
        module = graph_runtime.create(graph, library, stepwell.cpu())
        for weights in (params, WEIGHTS):
            module.set_input("x", X, **weights)
            module.load_params(bytearray(save_param_dict(weights)))
            changed = np.array(weights["w2"])
            changed.flat[-1] += 1
            for wrong in (changed, np.asarray(weights["w2"]).ravel()[:8]):
                with pytest.raises(StepwellError, match="weight 'w2' differs"):
                    module.set_input(w2=wrong)
                with pytest.raises(StepwellError, match="weight 'w2' differs"):
                    module.load_params(save_param_dict({"w2": wrong}))
        module.run()
        assert_match([module.get_output(0).numpy()], EXPECTED)
    with pytest.raises(StepwellError, match="not bytes from save_param_dict"):
        module.load_params(b"nonsense")
    with pytest.raises(StepwellError, match="not the one compiled"):
        graph_executor.create(graph.replace("conv1", "other"), lib, stepwell.cpu())


def test_the_debug_executor_gives_each_layer(tmp_path, capsys):
    with PassContext(opt_level=1):
        graph, lib, _ = relay.build(relay.frontend.from_onnx(MODEL)[0], "llvm")
    module = debug_executor.create(graph, lib, stepwell.cpu(), dump_root=tmp_path / "dump")
    module.run(x=X)
    expected = run_onnxruntime(make_model(NODES, {"x": X}, WEIGHTS, outputs="bdgy"), {"x": X})
    assert_match([layer.outputs[0].numpy() for layer in module.layers], expected)
    assert_match([module.debug_get_output("relu2").numpy()], expected[1:2])
    assert all(layer.seconds > 0 for layer in module.layers)
    assert re.search(r"2  fused_conv_relu +conv1, relu1, conv2", capsys.readouterr().out)
    saved = load_param_dict((tmp_path / "dump/output_tensors.params").read_bytes())
    assert_match([saved["1:fused_conv_relu:0"].numpy()], expected[1:2])
    for node, message in (
        ("conv1", "is fused with"),
        ("fused_conv_relu", "share"),
        (9, "4 layers"),
    ):
        with pytest.raises(StepwellError, match=message):
            module.debug_get_output(node)


def test_run_profiles_without_the_compiler(lib, tmp_path):
    lib.export_library(tmp_path / "m.tar")
    script = """
import sys
from stepwell.contrib import debug_executor, graph_executor
from stepwell.tools.cli import main
assert main("run m.tar --fill-mode ones --profile --trace t.json --repeat 2".split()) == 0
assert main(["inspect", "m.tar"]) == 0
assert not {"xdsl", "llvmlite", "onnx"} & set(sys.modules)
"""
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    rows = re.findall(r"(?m)^ *([\d.]+) +[\d.]+% +\d+  (\w+)", out)
    assert {name for _, name in rows} == {*lib.get_kernels(), "total"}
    times = [float(time) for time, _ in rows[:-1]]
    assert times == sorted(times, reverse=True)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    calls = [call["kernel"] for call in json.loads(lib.get_graph_json())["graph"]]
    assert [event["name"] for event in events] == calls * 2
    assert [event["ts"] for event in events] == sorted(event["ts"] for event in events)


@pytest.mark.parametrize("triple", [None, "aarch64-linux-gnu", "arm64-apple-darwin"])
def test_inspect_reads_any_platforms_archive(command, triple, monkeypatch):
    node = helper.make_node("Pow", ["x", "x"], ["y"], "raise\x1b[2J")
    onnx.save(make_model([node], {"x": (2, 3)}), "m.onnx")
    command(["compile", "m.onnx", "--target", f"llvm -mtriple={triple}" if triple else "llvm"])
    monkeypatch.setattr("ctypes.CDLL", None)
    out = command("inspect module.tar").out
    assert re.search(r"input +x +float32 +\[2, 3\]", out) and "raise\\x1b[2J" in out
    assert re.search("runs here +" + ("no" if triple else "yes"), out)
    imports = out.partition("Imported symbols")[2].split()
    assert {"powf", "pthread_create"} <= set(imports) and "stepwell_run" not in imports


def test_inspect_reads_functions_and_refuses_damage(command, lib, tmp_path):
    a = te.placeholder((te.var("n"),), name="a")
    b = te.compute(a.shape, lambda i: a[i] + 1, name="b")
    function = stepwell.build(te.create_schedule(b.op), [a, b], name="step")
    function.export_library("f.so")
    function.save("f.o")
    for file in ("f.so", "f.o"):
        out = command(f"inspect {file}").out
        assert "step(a, b)" in out and "[n]" in out
    lib.export_library("m.tar")
    content = (tmp_path / "m.tar").read_bytes()
    for damaged in (b"", content[:3000], content.replace(b"pthread_join", b"pthread_jxin")):
        (tmp_path / "bad.tar").write_bytes(damaged)
        assert re.search("damaged|is empty", command("inspect bad.tar", 1).err)


def test_compile_can_check_bounds(command, tmp_path):
    np.save("x.npy", X)
    assert (
        "tir.check" in command("compile m.onnx -O2 --check-bounds --print-ir-after tir-flatten").out
    )
    command("run module.tar -i x.npy -o y.npz")
    assert_match([np.load("y.npz")["output_0"]], EXPECTED)


def test_an_instrument_is_closed_when_replaced_or_interrupted():
    events = []

    @instrument.pass_instrument
    class Log:
        def __init__(self, name):
            self.name = name

        def enter_pass_ctx(self):
            events.append(f"enter {self.name}")

        def exit_pass_ctx(self):
            events.append(f"exit {self.name}")

    with pytest.raises(KeyError), PassContext(instruments=[Log("a")]) as context:
        context.override_instruments([Log("b")])
        raise KeyError
    assert events == ["enter a", "exit a", "enter b", "exit b"]
