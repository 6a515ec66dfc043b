"""Models for a GPU through the commands and the library, emulated and on any real one."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import stepwell
from stepwell import InputError, StepwellError, TargetError, nd, onnx_backend, relay, rpc, te
from stepwell.contrib import debug_executor
from stepwell.contrib.graph_executor import GraphModule
from stepwell.driver import tvmc
from stepwell.runtime import load_module
from stepwell.support import host
from stepwell.tools import cli
from tests.harness import assert_match, normal, run_onnxruntime
from tests.remote_harness import connect
from tests.test_explain import data_of
from tests.transformers import Graph, dense

FIRST, SECOND = normal(6, 16), normal(6, 16, seed=1)
_graph = Graph(x=FIRST)
MODEL = _graph.model(_graph.Softmax(dense(_graph, "x", 16, 12)))


def assert_right(actual, data):
    assert_match([np.asarray(actual)], run_onnxruntime(MODEL, {"x": data}))


def build(target):
    module, params = relay.frontend.from_onnx(MODEL)
    return relay.build(module, target, params=params)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, gpu_target):
    folder = tmp_path_factory.mktemp("gpu")
    onnx.save(MODEL, folder / "m.onnx")
    np.save(folder / "x.npy", FIRST)
    flags = ["--target", gpu_target, "--dump-code", "gpu,gpu-asm,low-tir"]
    assert cli.main(["compile", f"{folder}/m.onnx", "-o", f"{folder}/m.tar", *flags]) == 0
    return folder


@pytest.fixture
def executor(folder, gpu_device):
    return GraphModule(load_module(folder / "m.tar")["default"](gpu_device))


@pytest.mark.parametrize("file", ["m.tar", "m.tar.low-tir.mlir"])
def test_run_and_profile(file, folder, gpu_device, tmp_path, capsys):
    flags = ["--device", gpu_device.kind, "-i", f"{folder}/x.npy", "-o", f"{tmp_path}/y.npz"]
    flags += ["--profile", "--print-time", "--repeat", "1"]
    assert cli.main(["run", f"{folder}/{file}", *flags]) == 0
    assert_right(np.load(tmp_path / "y.npz")["output_0"], FIRST)
    assert "softmax" in capsys.readouterr().out


def test_check(folder, gpu_device, gpu_target):
    """In a process of its own, since it forks."""
    flags = ["--target", gpu_target, "--device", gpu_device.kind]
    command = [sys.executable, "-m", "stepwell.tools.cli", "check", folder / "m.onnx", *flags]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    assert "match" in finished.stdout


def test_each_run_sees_its_own_inputs(executor, gpu_device):
    for data in (FIRST, SECOND, FIRST):
        executor.run(x=nd.array(data, gpu_device) if data is SECOND else data)
        assert_right(executor.get_output(0).numpy(), data)
    assert executor.benchmark(gpu_device, number=1, repeat=2).mean > 0


def test_threads_share_a_library(folder, gpu_device):
    library = load_module(folder / "m.tar")

    def work(seed):
        executor = GraphModule(library["default"](gpu_device))
        for data in (normal(6, 16, seed=seed + 10 * turn) for turn in range(3)):
            executor.run(x=data)
            assert_right(executor.get_output(0).numpy(), data)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


def test_the_debug_executor(gpu_device, gpu_target, tmp_path):
    built = build(gpu_target)
    executor = debug_executor.create(built.get_graph_json(), built, gpu_device, str(tmp_path))
    executor.run(x=FIRST)
    assert_right(executor.debug_get_output("Softmax2").numpy(), FIRST)


def test_tvmc(folder, gpu_device, gpu_target):
    package = tvmc.compile(tvmc.load(folder / "m.onnx"), gpu_target)
    result = tvmc.run(package, gpu_device.kind, inputs={"x": FIRST})
    assert_right(result.get_output("output_0"), FIRST)


@pytest.mark.gpu
def test_the_onnx_backend():
    assert onnx_backend.supports_device("CUDA") and not onnx_backend.supports_device("CUDA:99")
    assert_right(onnx_backend.run_model(MODEL, [FIRST], "CUDA")[0], FIRST)


def test_on_another_machine(folder, gpu_device):
    with rpc.Server() as server, connect(server) as session:
        session.upload(folder / "m.tar")
        device = session.device(gpu_device.kind)
        executor = GraphModule(session.load_module("m.tar")["default"](device))
        executor.run(x=nd.array(FIRST, device))
        assert_right(executor.get_output(0).numpy(), FIRST)


@pytest.mark.parametrize("dtype", ["bool", "int8", "float16", "float64"])
@pytest.mark.parametrize("shape", [(), (0, 3), (3, 5)])
def test_arrays_go_there_and_back(shape, dtype, gpu_device):
    data = (np.asarray(normal(*shape)) * 9).astype(dtype).T
    array = nd.array(data, gpu_device)
    assert (array.shape, array.dtype, array.device) == (data.shape, dtype, gpu_device)
    np.testing.assert_array_equal(array.copyto(stepwell.cpu()).numpy(), data)


@pytest.fixture(scope="module")
def double(gpu_target):
    a = te.placeholder(FIRST.shape, name="A")
    b = te.compute(a.shape, lambda i, j: 2 * a[i, j], "B")
    s = te.create_schedule(b.op)
    for axis, name in zip(b.op.axis, ("blockIdx.x", "threadIdx.x"), strict=True):
        s[b].bind(axis, te.thread_axis(name))
    return stepwell.build(s, [a, b], gpu_target)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda array: pickle.loads(pickle.dumps(array))]
)
def test_a_duplicate_has_its_own_memory(duplicate, double, gpu_device):
    twin = duplicate(array := nd.array(FIRST, gpu_device))
    double(SECOND, twin)
    assert twin.device == gpu_device
    assert_match([array.numpy(), twin.numpy()], [FIRST, 2 * SECOND], 0)


def test_a_function_is_timed_on_the_device_that_is_named(double, gpu_device):
    double.time_evaluator(double.entry_name, gpu_device, 1)(FIRST, out := np.zeros_like(FIRST))
    assert_match([out], [2 * FIRST], 0)
    with pytest.raises(InputError, match=r"but the function is timed on cuda\(7\)"):
        double.time_evaluator(double.entry_name, stepwell.cuda(7))(nd.array(out, gpu_device), out)


def test_an_executor_runs_on_its_device(gpu_device, gpu_target):
    x = relay.var("x", shape=FIRST.shape)
    function = relay.transform.gradient(relay.Function([x], relay.sum(x * x)))
    run = relay.create_executor("graph", None, gpu_device, gpu_target).evaluate(function)
    assert_match([run(FIRST)[1][0].numpy()], [2 * FIRST])
    with pytest.raises(TargetError, match="compiled for 'llvm', so it cannot run on"):
        relay.create_executor("graph", None, gpu_device).evaluate(function)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("cuda -arch=sm_103", "unknown GPU 'sm_103' for cuda; use 'sm_100', whose code runs on it"),
        ("nvptx -mcpu=sm_70", "sm_70 is too old; Stepwell's code needs sm_75 or a later one"),
        ("cuda, llvm", "must be 'cuda' alone; -host=TRIPLE names a GPU's host"),
    ],
)
def test_a_wrong_target_gets_advice_that_works(target, message):
    with pytest.raises(TargetError, match=message):
        stepwell.target.Target(target)


def test_code_for_another_host_is_refused():
    other = "x86_64" if host.architecture() == "aarch64" else "aarch64"
    with pytest.raises(TargetError, match="compile it here with no -host"):
        build(f"nvptx -host={other}-linux-gnu")["default"](stepwell.device("emulate"))


def test_the_device_code_is_shown(folder, gpu_target, capsys):
    assert (folder / "m.tar.gpu.asm").read_text().count(".entry") == 2
    assert "softmax" in (folder / "m.tar.gpu").read_text()
    assert cli.main(["inspect", f"{folder}/m.tar"]) == 0
    assert "sm_" in capsys.readouterr().out
    flags = ["--target", gpu_target, "-o", f"{folder}/m.html"]
    assert cli.main(["explain", f"{folder}/m.onnx", *flags]) == 0
    assert ".entry" in str(data_of((folder / "m.html").read_text("utf-8")))


def test_imported_modules(tmp_path):
    (kernels,) = (built := build("rocm")).get_lib().imported_modules
    assert "amdgpu_kernel" in kernels.get_source()
    kernels.save(tmp_path / "kernels.o")
    assert (tmp_path / "kernels.o").read_bytes().startswith(b"\x7fELF")
    with pytest.raises(StepwellError, match="has no format 'ptx'"):
        kernels.get_source("ptx")
    with pytest.raises(TargetError, match=r"cannot launch it.*emulate"):
        built["default"](stepwell.device("rocm"))
    executor = GraphModule(built["default"](stepwell.device("emulate")))
    executor.run(x=FIRST)
    assert_right(executor.get_output(0).numpy(), FIRST)


def test_code_is_refused_by_the_wrong_device(folder):
    with pytest.raises(TargetError, match=r"cpu\(0\)"):
        load_module(folder / "m.tar")["default"](stepwell.cpu())
    with pytest.raises(TargetError, match=r"emulate\(0\)"):
        build("llvm")["default"](stepwell.device("emulate"))


def test_a_missing_driver_is_explained(folder, capsys):
    if stepwell.cuda().exist:
        pytest.skip("this machine has a GPU")
    assert cli.main(["run", f"{folder}/m.tar", "--fill-mode", "ones"]) == 1
    error = capsys.readouterr().err
    assert "NVIDIA" in error and "--device emulate" in error and "Traceback" not in error
