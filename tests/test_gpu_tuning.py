"""Tuning for a GPU: on a real one, on a stand-in with a scripted clock, and with none."""

import functools
import math
import os
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import stepwell
from benchmarks.network import Network
from stepwell import StepwellWarning, TargetError, auto_scheduler, autotvm, rpc, te
from stepwell.runtime import ndarray
from stepwell.runtime.gpu.emulated import EmulatedKernels
from stepwell.runtime.gpu.launches import Launch
from stepwell.runtime.trials import codec, gpus
from stepwell.targets.record_files import read_records
from stepwell.targets.records import Verdict, machine_of
from stepwell.targets.target import parse_target
from stepwell.tools import cli
from stepwell.tuning import cluster, measurer, whole_model
from stepwell.tuning.isolation import Failure, Role, run_isolated
from stepwell.tuning.measurer import Measurer
from tests.harness import assert_match, imported, normal, run_onnxruntime
from tests.test_tuning_knobs import convolutions, tasks_of

TARGET = "nvptx -mcpu=sm_80 -multiprocessors=4"
QUICK = "--number 1 --repeat 1 --min-repeat-ms 0 --timeout 120"
without_gpu = pytest.mark.skipif("stepwell.cuda().exist", reason="this machine has a GPU")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    def run(text, *more, status=0):
        found = cli.main([*text.split(), *more])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


def saved(layer, *shape):
    """Writes m.onnx and in.npz, and returns the right outputs."""
    net, inputs = Network(), {"data": normal(*shape)}
    onnx.save(model := net.finish(layer(net, net.input("data", list(shape)))), "m.onnx")
    np.savez("in.npz", **inputs)
    return run_onnxruntime(model, inputs)


@pytest.fixture
def stand_in(monkeypatch):
    """Jobs run in this process, on the emulator. Its clock charges 0.1 ms for each block."""

    def run_here(job, role, timeout):
        if role is Role.BUILDING:
            try:
                return job()
            except stepwell.StepwellError as error:
                return Failure.of(error)
        return codec.decode(codec.encode(codec.decode(codec.encode(job))()))

    def clock(self, steps):
        costs = [1e-4 * step.grid[0] if isinstance(step, Launch) else 0 for step in steps]
        return [float(now) for now, cost in zip(np.cumsum(costs), costs, strict=True) if not cost]

    card = SimpleNamespace(name="Stand-in", capability=80, multiprocessors=4)
    monkeypatch.setattr(gpus, "context_of", lambda index: card)
    monkeypatch.setitem(ndarray.DEVICE_KINDS, "nvptx", "emulate")
    monkeypatch.setattr(EmulatedKernels, "time", clock)
    monkeypatch.setattr(measurer, "run_isolated", run_here)
    monkeypatch.setattr(cluster, "run_isolated", run_here)
    monkeypatch.setattr(whole_model, "_PROFILE_SECONDS", 0)
    monkeypatch.setattr(whole_model, "_MOST_RACE_SECONDS", 0)
    return card


def test_the_winner_by_the_devices_clock_is_compiled(stand_in, command):
    expected = saved(Network.relu, 1, 2048)
    command(f"tune m.onnx {QUICK} --number 9 --parallel 1 --tuner gridsearch --target", TARGET)
    records = read_records("records.jsonl")
    assert {record.machine for record in records} == {"nvptx sm_80, 4 multiprocessors"}
    (winner,) = [record for record in records if record.verdict is Verdict.KEPT]
    assert winner.knobs == {"threads": 512}
    assert (winner.outcome.time, winner.outcome.rival_time) == pytest.approx((1e-4, 8e-4))

    compile_ = "compile m.onnx --tuning-records records.jsonl --dump-code te --target"
    assert "1 use a tuned schedule" in command(compile_, TARGET).out
    assert 'stepwell.knobs = "threads=512"' in Path("module.tar.te.mlir").read_text()
    command("run module.tar -i in.npz -o out.npz --device emulate")
    assert_match([np.load("out.npz")["output_0"]], expected)
    assert "another target" in command(compile_, "nvptx -mcpu=sm_90").err


def test_each_gpu_has_records_of_its_own():
    host = f"llvm -mtriple={parse_target('cuda').triple}"
    texts = [host, "cuda", "nvptx", "cuda -arch=sm_90", "cuda -multiprocessors=8"]
    assert len({machine_of(parse_target(text)) for text in texts}) == len(texts)
    assert machine_of(parse_target("cuda -arch=sm_80")) == machine_of(parse_target("cuda"))


def test_a_model_has_the_gpus_knobs_and_no_others():
    tasks = tasks_of(*imported(convolutions()[0]), TARGET)
    knobs = {name for task in tasks for part in task.space.parts for name in part.options}
    assert {"block", "step", "parts", "threads"} <= knobs
    assert not knobs & {"algorithm", "tile"}


@autotvm.template("gpu/row_sums")
def row_sums(rows, columns):
    config, a = autotvm.get_config(), te.placeholder((rows, columns), name="A")
    config.define_knob("threads", [2, 8, 2048])
    config.define_knob("skips", [0, 1])
    k = te.reduce_axis((0, columns), "k")
    b = te.compute((rows,), lambda i: te.sum(a[i, k], k), "B")
    s = te.create_schedule(b.op)
    block, thread = s[b].split(b.op.axis[0], factor=config["threads"].val)
    s[b].bind(block, te.thread_axis("blockIdx.x"))
    s[b].bind(thread, te.thread_axis("threadIdx.x"))
    if config["skips"].val:
        s[b].set_store_predicate(thread.var > 0)
    return s, [a, b]


def tuned_row_sums(target, runner, trials):
    task = autotvm.task.create("gpu/row_sums", (2048, 3), target)
    option = autotvm.measure_option(autotvm.LocalBuilder(timeout=120, n_parallel=1), runner)
    log = autotvm.callback.log_to_file("template.jsonl")
    autotvm.tuner.GridSearchTuner(task).tune(trials, option, callbacks=[log])
    records = read_records("template.jsonl")
    return {(r.knobs["threads"], r.knobs["skips"]): r.outcome for r in records if not r.verdict}


def check_row_sums(outcomes):
    assert outcomes[2, 0].time > 0 and outcomes[8, 0].time > 0
    assert outcomes[2, 1].error.startswith("wrong result: 1024 of the 2048 elements")
    assert "bound to threadIdx.x, which can take 1,024" in outcomes[2048, 0].error


def test_a_template_is_checked_against_plain_loops(stand_in):
    outcomes = tuned_row_sums(TARGET, autotvm.LocalRunner(120, 1, 1, 0), 4)
    check_row_sums(outcomes)
    assert outcomes[8, 0].time == pytest.approx(256e-4)


def test_the_target_must_suit_the_card(stand_in):
    advice = "use the target 'nvptx -mcpu=sm_80 -multiprocessors=4'"
    with Measurer() as own:
        with pytest.raises(TargetError, match=f"cannot run on the older Stand-in; {advice}"):
            own.check_target(parse_target("nvptx -mcpu=sm_90"))
        with pytest.warns(StepwellWarning, match=f"timed on the Stand-in; {advice}"):
            own.check_target(parse_target("nvptx -mcpu=sm_75"))
    assert cluster.describe_machine(TARGET).processor == "GPU of sm_80"


def test_a_card_that_is_not_listed_takes_the_architecture_before_it(stand_in):
    stand_in.capability = 121
    assert cluster.describe_machine(TARGET).processor == "GPU of sm_120"
    with Measurer() as own, pytest.warns(StepwellWarning, match="'nvptx -mcpu=sm_120 "):
        own.check_target(parse_target(TARGET))
    stand_in.capability = 70
    assert cluster.describe_machine(TARGET).processor == "GPU of sm_70"
    with Measurer() as own, pytest.raises(TargetError, match="sm_70 is too old"):
        own.check_target(parse_target(TARGET))


@without_gpu
def test_without_a_gpu_nothing_is_recorded(command):
    saved(Network.relu, 1, 2048)
    error = command("tune m.onnx --target cuda", status=1).err
    assert "needs a GPU to time candidates on, and this machine has none to use" in error
    assert not Path("records.jsonl").exists()
    assert cluster.describe_machine(TARGET).processor == "no GPU"
    with rpc.Server() as server:
        runner = autotvm.RPCRunner(server.key, server.host, server.port)
        with pytest.raises(TargetError, match=r"the device at 127\.0\.0\.1:\d+ has none to use"):
            tuned_row_sums(TARGET, runner, 1)


def test_what_cannot_be_tuned(command):
    saved(Network.relu, 1, 2048)
    assert "cannot launch it" in command("tune m.onnx --target rocm", status=1).err
    sketches = "tune m.onnx --target cuda --enable-autoscheduler"
    assert "no rules for a GPU" in command(sketches, status=1).err
    a = te.placeholder((64,))
    dag = auto_scheduler.ComputeDAG([a, te.compute((64,), lambda i: a[i] + 1)])
    with pytest.raises(TargetError, match="no rules for a GPU"):
        auto_scheduler.SearchTask(compute_dag=dag, target="cuda")


def test_a_process_in_which_a_trial_failed_is_replaced():
    """After a kernel's fault, CUDA refuses all further work from that process."""
    worker = run_isolated(os.getpid, Role.TIMING, 60)
    assert isinstance(run_isolated(functools.partial(math.sqrt, -1), Role.TIMING, 60), Failure)
    assert run_isolated(os.getpid, Role.TIMING, 60) != worker


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:the code is for sm_")
def test_tuning_on_a_real_gpu(command, gpu_target):
    expected = saved(lambda net, x: net.relu(net.conv(x, "conv", 64, 3)), 1, 64, 28, 28)
    out = command(f"tune m.onnx --trials 8 {QUICK} --number 9 --target", gpu_target).out
    trials = [record.outcome for record in read_records("records.jsonl") if not record.verdict]
    assert [trial.error for trial in trials] == [None] * 8 and "whole model" in out
    assert all(1e-7 < trial.time < 1e-2 and 1e-7 < trial.rival_time < 1e-2 for trial in trials)
    out = command("compile m.onnx --tuning-records records.jsonl --target", gpu_target).out
    assert re.search("matched [1-9]", out)
    command("run module.tar -i in.npz -o out.npz --device cuda")
    assert_match([np.load("out.npz")["output_0"]], expected)
    with rpc.Server() as server:
        runner = autotvm.RPCRunner(server.key, server.host, server.port, timeout=120)
        check_row_sums(tuned_row_sums(gpu_target, runner, 4))
