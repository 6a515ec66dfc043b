"""A model on VTA, through the commands and the executors."""

import json
import re

import numpy as np
import onnx
import pytest

import stepwell
from benchmarks.network import Network
from stepwell._building import build
from stepwell._loading import load_model
from stepwell.contrib import debug_executor, graph_executor
from stepwell.dialects.locations import named
from stepwell.dialects.module import entry_of, functions
from stepwell.driver import tvmc
from stepwell.lowering.pipelines import Options
from stepwell.runtime.contents import read_contents
from stepwell.runtime.streams import SPAN, Stream, joined
from stepwell.tools import cli
from stepwell.vta.testing import simulator
from tests.harness import normal, run_onnxruntime, small_network

IMAGE = normal(1, 3, 8, 8)


def layers_for_vta(size=8, stride=1):
    """Convolutions for the accelerator, with a pool for the CPU between them."""
    net = Network()
    x = net.relu(net.conv(net.input("data", [1, 3, size, size]), "stem", 16, 3, stride))
    x = net.max_pool(net.relu(net.conv(x, "wide", 32, 3)), 2, 2)
    return net.finish(net.classifier(net.relu(net.conv(x, "last", 32, 3)), "fc", 10))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vta")
    onnx.save(layers_for_vta(), folder / "m.onnx")
    np.savez(folder / "in.npz", data=IMAGE)
    np.savez(folder / "samples.npz", data=normal(8, 3, 8, 8))
    command = f"compile {folder}/m.onnx --target vta --calibration {folder}/samples.npz"
    assert cli.main(f"{command} -o {folder}/m.tar --dump-code vta".split()) == 0
    return folder


@pytest.fixture
def run(folder, capsys):
    def printed(*flags, file=folder / "m.tar", status=0):
        arguments = ["run", file, "-i", folder / "in.npz", *flags]
        assert cli.main(list(map(str, arguments))) == status
        return capsys.readouterr()[status]

    return printed


@pytest.fixture
def library(folder):
    return stepwell.runtime.load_module(folder / "m.tar")


@pytest.fixture
def expected(folder):
    package = tvmc.TVMCPackage(folder / "m.tar")
    return tvmc.run(package, "ext_dev", inputs={"data": IMAGE}).get_output("output_0")


def call_of(folder, node):
    graph = read_contents(folder / "m.tar").manifest["graph"]
    return next(
        (k, call["kernel"])
        for k, call in enumerate(graph)
        if node in call["nodes"] and call.get("device") == "vta"
    )


def test_every_way_to_run_gives_one_answer_close_to_floats(folder, run, expected, tmp_path):
    (exact,) = run_onnxruntime(layers_for_vta(), {"data": IMAGE})
    assert np.abs(expected - exact).max() < 0.1 * np.abs(exact).max()
    for flags, name in [
        ([], "m.tar"),
        (["--device", "vta", "--vta-behaviour", "hardware", "--vta-checks"], "m.tar"),
        ([], "m.tar.vta.mlir"),
    ]:
        run("-o", tmp_path / "out.npz", *flags, file=folder / name)
        np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["output_0"], expected)


def test_instances_share_parameters_and_nothing_else(library, expected):
    devices = [stepwell.ext_dev(0), stepwell.cpu(0)]
    first, second = (
        graph_executor.create(library.get_graph_json(), library, devices) for _ in "12"
    )
    first.set_input("data", stepwell.nd.array(IMAGE, devices[0]))
    second.run(data=-IMAGE)
    first.run()
    out = first.get_output(0, stepwell.nd.empty(expected.shape, device=devices[0]))
    np.testing.assert_array_equal(out.numpy(), expected)
    assert (second.get_output(0).numpy() != expected).any()


def test_the_debug_executor_sees_what_vta_stored(folder, library, expected, capsys):
    module = debug_executor.create(library.get_graph_json(), library, stepwell.ext_dev(0))
    module.run(data=IMAGE)
    (stored,) = module.layers[call_of(folder, "wide")[0]].outputs
    assert stored.dtype == "int8" and stored.numpy().size == 32 * 8 * 8 and stored.numpy().any()
    np.testing.assert_array_equal(module.layers[-1].outputs[0].numpy().ravel(), expected.ravel())
    assert "model ms" in capsys.readouterr().out


def test_the_times_agree_with_the_simulators_counters(folder, run, tmp_path):
    simulator.clear_stats()
    run()
    cycles, steps = simulator.cycles(), simulator.stats()["gemm_counter"]
    printed = run("--print-time", "--profile", "--trace", tmp_path / "trace.json")
    assert "simulation time" in printed and f"{cycles / 1e5:.3f} ms\n({cycles:,} cycles)" in printed
    assert re.search(rf"total +{cycles:,} +{cycles / 1e5:.3f} +{steps / cycles:.0%}", printed)
    assert re.search(rf"{call_of(folder, 'wide')[0]}  vta .* wide", printed)
    assert re.search(r"compute +\|[ .:+#]*#[ .:+#]*\|", printed)

    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {e["args"]["name"]: e["tid"] for e in events if e["ph"] == "M"}
    names = {name: {e["name"] for e in events if e["tid"] == tid} for name, tid in tracks.items()}
    assert (
        "load.wgt" in names["load"] and "gemm" in names["compute"] - names["load"] - names["store"]
    )
    on_vta = [event["dur"] for event in events if event["args"].get("device") == "vta"]
    assert sum(on_vta) == pytest.approx(cycles / 100)


def test_streams_join_end_to_end():
    spans = np.array([("load.inp", 0, 0, 3), ("gemm", 1, 3, 8)], SPAN)
    both = joined([Stream(8, 1.0, 4, 16, spans)] * 2)
    assert (both.cycles, both.utilisation, both.dram_bytes) == (16, 0.5, 32)
    assert both.occupancy(4).tolist() == [[0.75, 0, 0.75, 0], [0.25, 1, 0.25, 1], [0] * 4]


def test_a_dumped_layer_runs_alone(folder, run, library, tmp_path):
    run("--vta-dump", tmp_path)
    position, kernel = call_of(folder, "wide")
    stem, after = tmp_path / f"{position:03}-{kernel}", tmp_path / "after.bin"
    assert (
        cli.main(f"vta sim {stem}.insns.bin --dram {stem}.dram.bin --output {after}".split()) == 0
    )
    module = debug_executor.GraphModuleDebug(library["default"](stepwell.ext_dev(0)))
    module.set_input("data", IMAGE)
    result = module.debug_get_output(position).numpy().tobytes()
    assert after.read_bytes().count(result) > stem.with_suffix(".dram.bin").read_bytes().count(
        result
    )
    assert not (tmp_path / "vta_config.json").exists()


def test_a_dump_brings_its_configuration(folder, run, tmp_path, capsys):
    file, flags = tmp_path / "m.tar", ["--calibration", folder / "samples.npz"]
    command = ["compile", folder / "m.onnx", "--target", "vta -log-batch=1", "-o", file, *flags]
    assert cli.main(list(map(str, command))) == 0
    run("--vta-dump", tmp_path, file=file)
    stream, dram = (str(min(tmp_path.glob(f"*.{kind}.bin"))) for kind in ("insns", "dram"))
    for flags in ([], ["--vta-config", str(tmp_path / "vta_config.json")]):
        assert cli.main(["vta", "sim", stream, "--dram", dram, *flags]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert lines[: len(lines) // 2] == lines[len(lines) // 2 :]


def test_a_cpu_model_refuses_what_is_for_vta(run, tmp_path):
    onnx.save(small_network(IMAGE.shape), model := tmp_path / "m.onnx")
    assert cli.main(["compile", str(model), "-o", str(file := tmp_path / "m.tar")]) == 0
    for flags in (["--vta-checks"], ["--vta-behaviour", "fsim"], ["--vta-dump", tmp_path / "d"]):
        assert f"{flags[0]} is for the VTA simulator" in run(*flags, file=file, status=1)
    assert "cannot run on ext_dev(0)" in run("--device", "vta", file=file, status=1)
    assert not (tmp_path / "d").exists()


def test_inspect_shows_the_configuration_and_the_placement(folder, capsys):
    assert cli.main(["inspect", str(folder / "m.tar")]) == 0
    printed = capsys.readouterr().out
    for pattern in (r"LOG_BLOCK +4\n", r"wide +\S+ +vta", r"mod\.o", r"VTALoadBuffer2D"):
        assert re.search(pattern, printed), pattern


def test_a_fault_names_its_kernel_and_the_next_run_is_unharmed(folder, run, expected, tmp_path):
    module, weights = load_model(folder / "m.tar.vta.mlir", {})
    position, kernel = call_of(folder, "wide")
    function = next(f for f in functions(module) if f.sym_name.data == kernel)
    for op in list(function.walk()):
        if op.name in ("vta.push", "vta.pop"):
            op.parent.erase_op(op)
    call = [op for op in entry_of(module).walk() if op.name == "func.call"][position]
    call.location = named("wide")
    build(module, weights, Options()).save(file := tmp_path / "racy.tar")
    printed = run("--vta-checks", file=file, status=1)
    assert re.search(rf"kernel {kernel} \(nodes wide\): VTA instruction \d+: ", printed)
    run("-o", tmp_path / "out.npz", "--vta-checks")
    np.testing.assert_array_equal(np.load(tmp_path / "out.npz")["output_0"], expected)
