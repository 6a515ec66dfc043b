"""Loading archives, and the thread pool."""

import gc
import os
import shutil
import subprocess
import sys
import tarfile
import threading
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import stepwell
from stepwell import TargetError, te
from stepwell._building import build
from stepwell.lowering.llvm.codegen import assembly
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.runtime import machine
from stepwell.runtime.archive import read_archive
from stepwell.runtime.executable import Executable, Instance
from stepwell.runtime.library import load_objects
from stepwell.support import host
from stepwell.targets.target import parse_target
from tests.harness import (
    assert_match,
    imported,
    make_model,
    normal,
    run_executable,
    run_onnxruntime,
    small_network,
)

MODEL = small_network([1, 3, 40, 40])
INPUTS = [normal(1, 3, 40, 40, seed=seed) for seed in range(4)]


@pytest.fixture(scope="module")
def built():
    return build(*imported(MODEL), Options())


@pytest.fixture(scope="module")
def archive(built, tmp_path_factory):
    built.save(path := tmp_path_factory.mktemp("runtime") / "m.tar")
    return path


def predict(instance, data):
    instance.set_input(0, data)
    instance.run()
    return instance.output(0)


def python(script, *arguments):
    prelude = (
        "import os, sys, time, numpy as np\nfrom stepwell.runtime.archive import read_archive\n"
    )
    prelude += "from stepwell.runtime.executable import Instance\n"
    subprocess.run([sys.executable, "-c", prelude + script, *arguments], check=True, timeout=120)


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_the_thread_count_never_changes_the_answer(built, threads):
    executable = built.load()
    expected = [predict(Instance(executable, 1), data) for data in INPUTS]
    instance = Instance(executable, threads)
    for turn in range(400):
        np.testing.assert_array_equal(predict(instance, INPUTS[turn % 4]), expected[turn % 4])


def test_callers_of_one_instance_take_turns(built):
    instance = Instance(built.load(), 2)
    expected = predict(instance, INPUTS[0])
    callers = [
        threading.Thread(target=lambda: [instance.run() for _ in range(100)]) for _ in range(4)
    ]
    for caller in callers:
        caller.start()
    while any(caller.is_alive() for caller in callers):
        np.testing.assert_array_equal(instance.output(0), expected)


@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="counts threads through /proc")
def test_workers_end_with_their_instance(built):
    gc.collect()
    before = len(os.listdir("/proc/self/task"))
    instance = Instance(built.load(), 5)
    predict(instance, INPUTS[0])
    assert len(os.listdir("/proc/self/task")) == before + 4
    del instance
    gc.collect()
    assert (
        len(os.listdir("/proc/self/task")) <= before + 1
    )  # the kernel lists a joined thread briefly


def test_a_forked_child_runs_and_an_idle_pool_sleeps(archive):
    script = """
instance = Instance(read_archive(sys.argv[1]), 3)
instance.set_input(0, np.ones((1, 3, 40, 40)))
instance.run()
expected = instance.output(0)
if os.fork() == 0:
    for _ in range(50):
        instance.run()
    sys.exit(0 if (instance.output(0) == expected).all() else 1)
assert os.wait()[1] == 0
time.sleep(0.3)
start = time.process_time()
time.sleep(0.5)
assert time.process_time() - start < 0.1
instance.run()
"""
    python(script, archive)


def test_running_an_archive_imports_no_compiler(archive):
    if "mod.so" not in tarfile.open(archive).getnames():  # noqa: SIM115
        pytest.skip("with no linker, the archive's object needs llvmlite")
    script = """
from stepwell.tools import cli
assert cli.main(["run", sys.argv[1], "--fill-mode", "ones"]) == 0
assert not {"xdsl", "llvmlite", "onnx", "safetensors"} & set(sys.modules)
"""
    python(script, archive)


def test_without_a_linker_the_archive_holds_an_object(built, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    built.save(path := tmp_path / "m.tar")
    with tarfile.open(path) as tar:
        assert {"mod.o", "kernel-1.o"} <= set(tar.getnames())
    actual = predict(Instance(read_archive(path)), INPUTS[0])
    assert_match([actual], run_onnxruntime(MODEL, {"data": INPUTS[0]}))


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_objects_that_a_user_has_joined_keep_their_constants_apart(tmp_path):
    scaled = [
        helper.make_node(op, [a], [b]) for op, a, b in (("Tanh", "x", "y"), ("Exp", "x", "z"))
    ]
    model, x = make_model(scaled, {"x": [64]}, outputs=("y", "z")), normal(64)
    built = build(*imported(model), Options())
    for number, code in enumerate(built.objects):
        (tmp_path / f"{number}.o").write_bytes(code)
    subprocess.run(["cc", "-r", "-o", tmp_path / "joined", *tmp_path.glob("*.o")], check=True)
    joined = load_objects([(tmp_path / "joined").read_bytes()], built.interface["target"])
    executable = Executable(built.interface, joined, built.param_memory)
    assert_match(run_executable(executable, [x]), run_onnxruntime(model, {"x": x}))


def test_a_function_may_call_what_the_pool_calls():
    pid = te.compute((1,), lambda _: stepwell.tir.call_extern("int32", "getpid"))
    stepwell.build(te.create_schedule(pid.op), [pid])(found := np.zeros(1, "int32"))
    assert found[0] == os.getpid()


def test_a_lesser_cpu_is_refused(archive, monkeypatch):
    monkeypatch.setattr(machine, "cpu_features", frozenset)
    with pytest.raises(TargetError, match="which this CPU lacks"):
        read_archive(archive)


def test_the_runtime_sees_the_features_that_llvm_does():
    assert parse_target("llvm").features <= machine.cpu_features()


@pytest.mark.parametrize(
    ("target", "instruction"),
    [
        ("-mtriple=aarch64-linux-gnu", "fmla"),
        ("-mtriple=arm64-apple-darwin -mcpu=apple-m1", "fmla"),
        ("-mtriple=x86_64-apple-darwin -mcpu=haswell", "ymm"),
        ("-mtriple=x86_64-linux-gnu -mcpu=skylake-avx512", "zmm"),
    ],
)
def test_other_platforms_compile_to_their_own_vectors(target, instruction, tmp_path):
    module, weights = imported(MODEL)
    lower(module, Level.LLVM, Options(f"llvm {target}"))
    assert instruction in assembly(
        module.body.block.last_op.text.data, parse_target(f"llvm {target}")
    )
    built = build(module, weights, Options())
    built.save(tmp_path / "m.tar")
    if not built.target.is_host_platform:
        with pytest.raises(TargetError, match="this machine is"):
            read_archive(tmp_path / "m.tar")


def test_a_cgroup_quota_limits_the_default_threads(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    assert host.usable_cores(tmp_path) == 16
    (tmp_path / "cpu.max").write_text("max 100000\n")
    assert host.usable_cores(tmp_path) == 16
    (tmp_path / "cpu.max").write_text("250000 100000\n")
    assert host.usable_cores(tmp_path) == 3
