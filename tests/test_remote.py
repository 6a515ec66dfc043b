"""Functions and models on a server in another process, and the files that are sent to it."""

import json
import pickle
import re
import shutil
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

import stepwell
from stepwell import nd, relay, rpc, te, vta
from stepwell.contrib import cc, debug_executor, graph_executor
from stepwell.driver import tvmc
from stepwell.runtime import archive, load_module, save_param_dict
from stepwell.runtime.executable import Executable
from stepwell.runtime.library import load_shared_library
from stepwell.runtime.rpc.address import parse_address
from stepwell.runtime.rpc.keys import KEY_VARIABLE
from stepwell.runtime.rpc.limits import PIECE_BYTES
from stepwell.runtime.rpc.link import Remote
from stepwell.support import host
from stepwell.tools import cli
from tests.harness import assert_match, normal, run_executable, run_onnxruntime, small_network
from tests.remote_harness import connect, serve

DATA = normal(1, 3, 12, 12)
needs_cc = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")


@pytest.fixture(scope="module")
def server():
    with rpc.Server() as server:
        yield server


@pytest.fixture(scope="module")
def remote(server):
    with connect(server) as session:
        yield session


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("remote")


@pytest.fixture(scope="module")
def function(folder):
    """b = a * scale, for any length. It is saved as f.o."""
    a, scale = te.placeholder((te.var("n"),), name="a"), te.placeholder((), name="scale")
    b = te.compute(a.shape, lambda i: a[i] * scale(), name="b")
    built = stepwell.build(te.create_schedule(b.op), [a, scale, b], name="scaled")
    built.save(folder / "f.o")
    return built


@pytest.fixture(scope="module")
def model(folder):
    """It is saved as graphlib.o and m.tar."""
    mod, params = relay.frontend.from_onnx(small_network())
    graph, lib, params = relay.build(mod, "llvm", params=params)
    assert len(lib._built.objects) > 1, "saving must have kernels to join"
    lib.save(folder / "graphlib.o")
    lib.export_library(folder / "m.tar")
    return graph, lib, params


@pytest.fixture(scope="module")
def expected():
    return run_onnxruntime(small_network(), {"data": DATA})


def loaded(remote, path):
    remote.upload(path)
    return remote.load_module(path.name)


def test_a_cpu_model(remote, folder, model, expected):
    graph, _, params = model
    remote.upload(folder / "graphlib.o")
    lib, dev = remote.load_module("graphlib.o"), remote.cpu(0)
    m = graph_executor.create(graph, lib, dev)
    with pytest.raises(stepwell.InputError, match="input 'data' has not been set"):
        m.run()
    m.set_input(**params)
    m.set_input("data", DATA)
    m.run()
    assert_match([m.get_output(0).numpy()], expected)
    times = m.module.time_evaluator("run", dev, number=2, repeat=3)()
    assert len(times.results) == 3 and times.min > 0

    other = graph_executor.GraphModule(lib["default"](dev))
    other.load_params(save_param_dict(params))
    other.run(data=nd.array(DATA, dev))
    for device in (dev, stepwell.cpu()):
        assert_match([other.get_output(0, nd.empty((1, 10), "float32", device)).numpy()], expected)
    assert (other.get_num_inputs(), other.get_num_outputs()) == (1, 1)
    assert other.get_input_info() == ({"data": DATA.shape}, {"data": "float32"})
    assert len(other.benchmark(dev, repeat=2, number=1).results) == 2

    name, weight = next(iter(params.items()))
    for kind, message, mistake in [
        (stepwell.InputError, "differs in value", lambda: m.set_input(name, weight.numpy() + 1)),
        (stepwell.InputError, "must have shape", lambda: m.set_input(0, DATA[0])),
        (stepwell.InputError, "did you mean 'data'", lambda: m.set_input("date", DATA)),
        (stepwell.StepwellError, "none is numbered -1", lambda: m.get_output(-1)),
        (stepwell.StepwellError, "at least 1", lambda: m.benchmark(dev, repeat=0)),
        (stepwell.TargetError, "cannot run on ext_dev", lambda: lib["default"](remote.ext_dev())),
        (stepwell.TargetError, "a device of the session", lambda: lib["default"](stepwell.cpu())),
        (stepwell.TargetError, "upload it", lambda: model[1]["default"](dev)),
        (stepwell.StepwellError, "not the one", lambda: graph_executor.create("{}", lib, dev)),
        (stepwell.StepwellError, "remote model", lambda: debug_executor.create(graph, lib, dev)),
    ]:
        with pytest.raises(kind, match=message) as caught:
            mistake()
        assert type(caught.value) is kind


def test_a_vta_model(server, remote, tmp_path, monkeypatch, capsys):
    weight, image = normal(16, 16, 3, 3), normal(1, 16, 6, 6).clip(-1, 1)
    data = relay.var("data", shape=image.shape)
    out = relay.nn.relu(relay.nn.conv2d(data, relay.const(weight), padding=(1, 1)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", stepwell.StepwellWarning)  # it calibrates on random inputs
        graph, built, params = relay.build(relay.Function([data], out), vta.get_env().target)
    built.save(path := tmp_path / "graphlib.o")
    vta.reconfig_runtime(remote)
    vta.program_fpga(remote, bitstream=None)
    remote.upload(path)
    lib, dev = remote.load_module("graphlib.o"), remote.ext_dev(0)
    m = graph_executor.create(graph, lib, dev)
    m.set_input(**params)
    m.set_input("data", nd.array(image, dev))
    assert m.module.time_evaluator("run", dev, number=1, repeat=2)().mean > 0
    remote.get_function("vta.simulator.profiler_clear")()
    m.run()
    counters = json.loads(remote.get_function("vta.simulator.profiler_status")())
    assert counters["gemm_counter"] == 6 * 6 * 3 * 3

    padded = np.pad(image[0], [(0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    exact = np.einsum("cyxij,ocij->oyx", windows, weight).clip(0)[None]
    np.testing.assert_allclose(m.get_output(0).numpy(), exact, atol=0.05 * exact.max())
    here = graph_executor.create(graph, built, stepwell.ext_dev())
    here.run(data=image)
    np.testing.assert_array_equal(m.get_output(0).numpy(), here.get_output(0).numpy())

    with pytest.raises(stepwell.StepwellError, match=r"simulator, which cannot take 'a\.bit'"):
        vta.program_fpga(remote, "a.bit")
    monkeypatch.setenv(KEY_VARIABLE, server.key)
    command = ["run", str(path), "--remote", f"{server.host}:{server.port}", "--fill-mode", "ones"]
    assert cli.main([*command, "--print-time"]) == 0
    assert "cycles) in VTA" in capsys.readouterr().out
    assert cli.main([*command, "--vta-checks"]) == 1
    assert "leave out --remote" in capsys.readouterr().err


def test_a_function_with_remote_arrays(server, remote, folder, function):
    f, dev, x = loaded(remote, folder / "f.o"), remote.cpu(), normal(PIECE_BYTES // 2 + 3)
    a, b = nd.array(x, dev), nd.empty(x.shape, "float32", dev)
    f(a, np.float32(3), b)
    np.testing.assert_array_equal(b.numpy(), x * 3)
    times = f.time_evaluator(f.entry_name, dev, number=1, repeat=2)(a.copyfrom(x[::-1]), 2, b)
    assert len(times.results) == 2 and times.min > 0
    np.testing.assert_array_equal(b, x[::-1] * 2)

    with connect(server) as other:
        foreign = nd.array(x[:2], other.cpu())
        with pytest.raises(stepwell.StepwellError, match=r"no file 'f\.o'"):
            other.load_module("f.o")
    for message, mistake in [
        (r"argument 0 \(a\) is a local ndarray", lambda: f(x, 1, b)),
        (r"argument 2 \(b\) is a local NDArray", lambda: f(a, 1, nd.array(x))),
        ("is an array of another session", lambda: f(foreign, 1, b)),
        (r"is on remote\[.*but the function is on this machine", lambda: function(x, 1, b)),
        ("takes 3 arguments", lambda: f(a, b)),
        ("must be float32, but is int8", lambda: f(a, 1, nd.empty(x.shape, "int8", dev))),
        ("cannot copy", lambda: a.copyfrom(x[1:])),
        ("cannot be shared", lambda: np.from_dlpack(a)),
    ]:
        with pytest.raises(stepwell.InputError, match=message):
            mistake()
    with pytest.raises(rpc.RPCError, match=r"is over \(it was closed\)"):
        foreign.numpy()


def test_arrays_of_each_kind_come_back_from_threads_that_share_a_session(remote):
    values = normal(2, 3, 4) * 50
    arrays = [values.astype(dtype).T for dtype in ("?", "i1", ">i4", "i8", "f2", ">f8")]
    arrays += [np.float32(7), np.zeros((2, 0), "u2")]
    with ThreadPoolExecutor(4) as threads:
        copies = list(threads.map(lambda x: nd.array(x, remote.cpu()).numpy(), arrays))
    for copy, array in zip(copies, arrays, strict=True):
        assert (copy.dtype.name, copy.shape) == (array.dtype.name, array.shape)
        np.testing.assert_array_equal(copy, array)


def test_files_and_facts_are_the_same_in_both_kinds_of_session(remote):
    content = np.random.default_rng(0).bytes(2 * PIECE_BYTES + 1)
    for session in (remote, rpc.LocalSession()):
        for size in (len(content), PIECE_BYTES, 0):
            session.upload(content[:size], "a b")
            assert session.download("a b") == content[:size]
        session.remove("a b")
        with pytest.raises(stepwell.StepwellError, match="no file 'a b'"):
            session.download("a b")
        with pytest.raises(stepwell.StepwellError, match="no function 'status'"):
            session.get_function("status")
        facts = session.facts()
        assert (facts.architecture, facts.cores) == (host.architecture(), host.usable_cores())


def test_run_and_tvmc(server, folder, model, expected, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", data=DATA)
    Path("key").write_text(server.key + "\n")
    command = ["run", str(folder / "m.tar"), "--remote", f"{server.host}:{server.port}"]
    flags = [
        "-i",
        "in.npz",
        "-o",
        "out.npz",
        "--print-time",
        "--print-top",
        "1",
        "--profile",
        "--trace",
        "t.json",
    ]
    assert cli.main([*command, "--key-file", "key", *flags]) == 0
    assert_match([np.load("out.npz")["output_0"]], expected)
    top = expected[0].argmax()
    assert re.search(rf"mean \(ms\).*kernel.*total.*value\s+{top} ", capsys.readouterr().out, re.S)
    assert json.loads(Path("t.json").read_text())["traceEvents"]
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    assert cli.main(command) == 1
    assert f"set {KEY_VARIABLE}" in capsys.readouterr().err

    package, where = (
        tvmc.TVMCPackage(folder / "m.tar"),
        {"port": server.port, "rpc_key": server.key},
    )
    result = tvmc.run(package, hostname=server.host, **where, inputs={"data": DATA}, benchmark=True)
    assert_match([result.get_output("output_0")], expected)
    assert len(result.times.results) == 10
    with pytest.raises(stepwell.StepwellError, match="need a server's hostname"):
        tvmc.run(package, **where)


@pytest.mark.sweep
def test_run_compiles_text_for_a_server(server, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv(KEY_VARIABLE, server.key)
    onnx.save(small_network(), "m.onnx")
    tvmc.load("m.onnx").save("m.mlir")
    np.savez("in.npz", data=DATA)
    address = f"{server.host}:{server.port}"
    assert cli.main(["run", "m.mlir", "--remote", address, "-i", "in.npz", "-o", "out.npz"]) == 0
    assert_match([np.load("out.npz")["output_0"]], expected)


@needs_cc
def test_code_for_another_machine_is_blamed_on_the_target(remote, tmp_path):
    a = te.placeholder((4,), name="a")
    b = te.compute(a.shape, lambda i: a[i] + 1, name="b")
    target = "llvm -mtriple=riscv64-linux-gnu"
    stepwell.build(te.create_schedule(b.op), [a, b], target).save(tmp_path / "foreign.o")
    with pytest.raises(stepwell.TargetError, match=r"the device is .* riscv64.* give its -mtriple"):
        loaded(remote, tmp_path / "foreign.o")


def test_a_server_needs_only_numpy(folder, model, expected, tmp_path):
    (site := tmp_path / "site").mkdir()
    for name in ("xdsl", "onnx", "llvmlite", "safetensors", "ml_dtypes", "tqdm"):
        (site / f"{name}.py").write_text(
            f"open({str(tmp_path / name)!r}, 'w').close()\nraise ModuleNotFoundError(name={name!r})"
        )
    with serve(tmp_path, PYTHONPATH=str(site)) as server, connect(server) as remote:
        for name in ("m.tar", "graphlib.o"):
            assert not (tmp_path / "llvmlite").exists()
            m = graph_executor.create(model[0], loaded(remote, folder / name), remote.cpu())
            m.run(data=DATA, **model[2])
            assert_match([m.get_output(0).numpy()], expected)
    assert {path.name for path in tmp_path.iterdir()} == {"site", "tmp", "log", "llvmlite"}


def test_a_model_is_saved_with_no_linker(remote, model, expected, tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    model[1].save(path := tmp_path / "whole.o")
    m = graph_executor.create(model[0], loaded(remote, path), remote.cpu())
    m.run(data=DATA, **model[2])
    assert_match([m.get_output(0).numpy()], expected)


@needs_cc
def test_a_linker_takes_a_saved_object(folder, model, expected, function, tmp_path):
    cc.create_shared(linked := tmp_path / "linked.so", [folder / "graphlib.o"])
    package = archive.read_package(folder / "graphlib.o")
    executable = Executable(*package._replace(library=load_shared_library(linked.read_bytes())))
    assert_match(run_executable(executable, [DATA]), expected)
    cc.create_shared(library := tmp_path / "f.so", [folder / "f.o"])
    load_module(library)(x := normal(5), 2, y := np.empty(5, "float32"))
    np.testing.assert_array_equal(y, x * 2)


@pytest.mark.parametrize("name", ["f.o", "graphlib.o", pytest.param("f.so", marks=needs_cc)])
def test_damaged_native_code_is_refused(name, remote, folder, model, function, monkeypatch):
    if name == "f.so":
        function.export_library(folder / name)
    whole = (folder / name).read_bytes()
    start, _ = archive._FOOTER.unpack(whole[-archive._FOOTER.size :])

    def flipped(position):
        return whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]

    copy = whole.index(b"\0" + whole[:4], start)
    places = (0, 100, start // 2, start - 1, start + 600, copy + 100, len(whole) - 1)
    cuts = (3, start // 2, start - 70, start + 600, len(whole) - 1)
    for content in (*map(flipped, places), *(whole[:size] for size in cuts)):
        remote.upload(content, name)
        with pytest.raises(stepwell.ArchiveError, match=f"'{name}'.*damaged"):
            remote.load_module(name)

    monkeypatch.setattr(archive, "ARCHIVE_FORMAT", archive.ARCHIVE_FORMAT + 1)
    (model[1] if name == "graphlib.o" else function).save(newer := folder / "newer.o")
    with pytest.raises(stepwell.ArchiveError, match="upgrade Stepwell"):
        loaded(remote, newer)


def test_addresses():
    assert parse_address("pynq:9090") == ("pynq", 9090)
    assert parse_address("[::1]:1") == ("::1", 1)
    for text in ("pynq", ":9090", "pynq:", "pynq:0", "pynq:65536", "::1:9090", "pynq:-1"):
        with pytest.raises(stepwell.StepwellError, match=r"HOST:PORT|a port is"):
            parse_address(text)
    remote = Remote("pynq", 9090, "secret")
    assert pickle.loads(pickle.dumps(remote)) == remote and "secret" not in repr(remote)
