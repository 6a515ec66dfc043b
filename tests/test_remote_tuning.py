"""Tuning with a server on loopback as the device."""

import dataclasses
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import onnx
import pytest

from stepwell import RunError, StepwellError, TargetError, auto_scheduler, autotvm, rpc, te
from stepwell.runtime.rpc.link import Link, Remote
from stepwell.runtime.trials import codec
from stepwell.runtime.trials.arguments import FILLS
from stepwell.runtime.trials.kernels import Candidate, Expected, RunReference
from stepwell.runtime.trials.rounds import Timing
from stepwell.support.outcomes import Outcome, Unit
from stepwell.targets.record_files import read_records
from stepwell.targets.target import parse_target
from stepwell.tools import cli
from stepwell.tuning.measurer import Measurer
from stepwell.tuning.programs import Program
from stepwell.tuning.remote import Device
from stepwell.tuning.search import Search
from stepwell.tuning.tuners import GridTuner
from tests.remote_harness import serve, wait_until
from tests.test_tuning_command import QUICK, network
from tests.test_tuning_trials import task_of

_KERNEL = """
module attributes {stepwell.target = "llvm"} {
  func.func @main(%y: !tir.buffer<4xf32>)
      attributes {stepwell.inputs = [], stepwell.outputs = ["y"]} {
    BODY
    func.return
  }
}
"""


@pytest.fixture(scope="module")
def server():
    with rpc.Server() as server:
        yield server


@pytest.fixture
def remote(server):
    return Remote(server.host, server.port, server.key)


def test_a_job_and_its_result_survive_the_journey():
    outputs = [np.arange(6, dtype="int8").reshape(2, 3), np.zeros((0, 2), "float16")]
    expected = codec.decode(codec.encode(Expected(FILLS[1], outputs, 7)))
    assert (expected.fill, expected.cycles) == (FILLS[1], 7)
    for found, wanted in zip(expected.outputs, outputs, strict=True):
        np.testing.assert_array_equal(found, wanted, strict=True)
    outcomes = {"a": Outcome(float("inf"), 2, unit=Unit.CYCLES), "b": Outcome(error="x\ny")}
    assert codec.decode(codec.encode(outcomes)) == outcomes


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "malformed"),
        (b'[1, ["eval", "1"]]\n', "malformed"),
        (b'[1, ["array", "O", [1], 0, 8]]\n12345678', "malformed"),
        (b'[1, ["array", "float32", [9], 0, 8]]\n12345678', "malformed"),
        (b'[1, ["Timing"]]\n', "malformed"),
        (b"[2, null]\n", "version 2"),
    ],
)
def test_only_a_known_job_is_run(data, message):
    with pytest.raises(StepwellError, match=message):
        codec.perform(data, 10)


@pytest.fixture
def jobs(monkeypatch):
    """The kinds of those that go to a device."""
    kinds, run = [], Device.run
    monkeypatch.setattr(Device, "run", lambda *a: kinds.append(type(a[1]).__name__) or run(*a))
    return kinds


def test_candidates_are_checked_and_timed_on_the_device(remote, jobs):
    task = task_of({"factor": [4], "wrong": [1, 0]})
    search = Search(task, GridTuner(task.space))
    with Measurer(Timing(1, 1, 0), 1, remote=remote) as measurer:
        search.run(measurer, 2)
    outcomes = {record.knobs["wrong"]: record.outcome for record in search.trials}
    assert outcomes[1].error.startswith("wrong result")
    assert outcomes[0].time > 0
    assert jobs == ["RunReference", "Time", "Time"]


def job(body="%c = arith.constant 2.0 : f32\ntir.for %i in 0 to 4 { tir.store %c, %y[%i] }"):
    return RunReference(Candidate(Program(_KERNEL.replace("BODY", body))(), None), 1)


def test_a_crash_or_a_hang_costs_one_trial(remote):
    with Device(remote) as device:
        assert "SIGABRT" in device.run(job('tir.call_extern "abort"()'), 60).reason
        assert device.run(job('tir.call_extern "pause"()'), 0.5).reason == "timed out after 0.5 s"
        assert device.run(job(), 60).outputs[0].tolist() == [2] * 4


def test_a_candidate_that_runs_out_of_memory_fails_alone(monkeypatch):
    monkeypatch.setattr(RunReference, "__call__", lambda _: bytes(1 << 62))
    monkeypatch.setattr(codec, "signal", Mock())
    with pytest.raises(RunError, match="out of memory"):
        codec.perform(codec.encode(RunReference(None, 1)), 60)


def test_an_interrupt_does_not_wait_for_the_job_on_the_device(remote, monkeypatch):
    hang, ask, main = job('tir.call_extern "pause"()'), Link.ask, threading.get_ident()

    def interrupting(link, op, *arguments, **fields):
        if op == "trial":
            threading.Timer(0.2, signal.pthread_kill, [main, signal.SIGINT]).start()
        return ask(link, op, *arguments, **fields)

    monkeypatch.setattr(Link, "ask", interrupting)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt), Measurer(remote=remote) as measurer:
            measurer.run(hang, 20)
    finally:
        signal.signal(signal.SIGINT, previous)
    (future,) = measurer._pending
    assert isinstance(future.exception(), rpc.RPCError)  # and not a result, that it timed out


def test_tuning_outlasts_the_limits_of_a_session(tmp_path):
    hang = job('tir.call_extern "pause"()')
    with serve(tmp_path, "--idle-timeout", 2, "--call-timeout", 2) as server:
        log = (tmp_path / "log").read_text
        with Device(Remote(server.host, server.port, server.key)) as device:
            wait_until(lambda: "was idle" in log())
            assert device.run(hang, 60).reason == "timed out at the server's --call-timeout"


def test_a_session_is_replaced_before_its_leaks_add_up(remote, monkeypatch):
    monkeypatch.setattr("stepwell.tuning.remote.JOBS_PER_WORKER", 2)
    filling, sessions = job(), []
    with Device(remote) as device:
        for _ in range(3):
            assert device.run(filling, 60).outputs[0].tolist() == [2] * 4
            sessions.append(device._session)
    assert sessions[0] is sessions[1] is not sessions[2]


def test_a_target_that_the_device_cannot_run_is_refused(remote):
    with Device(remote) as device:
        with pytest.raises(TargetError, match="give its -mtriple"):
            device.check_target(parse_target("llvm -mtriple=riscv64-linux-gnu"))
        with pytest.raises(TargetError, match="lacks warp-drive"):
            here = parse_target("llvm")
            device.check_target(dataclasses.replace(here, features=frozenset({"warp-drive"})))


def doubling():
    a = te.placeholder((256,), name="a")
    return [a, te.compute(a.shape, lambda i: a[i] * 2, name="b")]


@autotvm.template("tests/remote_doubling")
def doubling_template():
    a, b = doubling()
    schedule, config = te.create_schedule(b.op), autotvm.get_config()
    config.define_knob("lanes", [4, 8])
    schedule[b].vectorize(schedule[b].split(b.op.axis[0], config["lanes"].val)[1])
    return schedule, [a, b]


def test_autotvm_tunes_through_the_server(server, jobs, tmp_path):
    def tune(key, **options):
        runner = autotvm.RPCRunner(key, server.host, server.port, min_repeat_ms=0, **options)
        task = autotvm.task.create("tests/remote_doubling", (), "llvm")
        option = autotvm.measure_option(autotvm.LocalBuilder(n_parallel=1), runner)
        log = autotvm.callback.log_to_file(str(tmp_path / "log"))
        autotvm.tuner.GridSearchTuner(task).tune(2, option, callbacks=[log])

    with pytest.raises(rpc.RPCError, match="key is wrong"):
        tune("another key")
    with ThreadPoolExecutor(2) as threads, pytest.raises(StepwellError, match="not both"):
        tune(server.key, executor=threads)
    tune(server.key)
    assert jobs[:3] == ["RunReference", "Time", "Time"]
    assert all(record.outcome.time > 0 for record in read_records(tmp_path / "log"))


def test_the_auto_scheduler_tunes_through_the_server(server, jobs, tmp_path):
    options = auto_scheduler.TuningOptions(
        num_measure_trials=1,
        builder=auto_scheduler.LocalBuilder(n_parallel=1),
        runner=auto_scheduler.RPCRunner(server.key, server.host, server.port, min_repeat_ms=0),
        measure_callbacks=[auto_scheduler.RecordToFile(tmp_path / "log")],
    )
    auto_scheduler.SearchTask(auto_scheduler.register_workload(doubling), (), target="llvm").tune(
        options
    )
    assert jobs[:2] == ["RunReference", "Time"]
    assert read_records(tmp_path / "log")[0].outcome.time > 0


def test_the_command(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEPWELL_RPC_KEY", server.key)
    onnx.save(network(), "m.onnx")
    command = f"tune m.onnx --trials 2 {QUICK} --remote {server.host}:{server.port}".split()
    assert cli.main([*command, "--cluster", "x"]) == 1
    assert "not both" in capsys.readouterr().err
    assert cli.main(command) == 0
    trials = [record for record in read_records("records.jsonl") if record.verdict is None]
    assert [record.outcome.rival_time > 0 for record in trials] == [True, True]
