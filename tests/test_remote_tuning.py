"""Tuning with a server on loopback as the device."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from stepwell import StepwellError, TargetError, autotvm, rpc
from stepwell.runtime.rpc.link import Remote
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


def test_candidates_are_checked_and_timed_on_the_device(remote, monkeypatch):
    jobs, run = [], Device.run
    monkeypatch.setattr(Device, "run", lambda *given: jobs.append(given[1]) or run(*given))
    task = task_of({"factor": [4], "wrong": [1, 0]})
    search = Search(task, GridTuner(task.space))
    with Measurer(Timing(1, 1, 0), 1, remote=remote) as measurer:
        search.run(measurer, 2)
    outcomes = {record.knobs["wrong"]: record.outcome for record in search.trials}
    assert outcomes[1].error.startswith("wrong result")
    assert outcomes[0].time > 0
    assert [type(job).__name__ for job in jobs] == ["RunReference", "Time", "Time"]


def test_a_crash_or_a_hang_costs_one_trial(remote):
    def job(body):
        return RunReference(Candidate(Program(_KERNEL.replace("BODY", body))(), None), 1)

    filling = "%c = arith.constant 2.0 : f32\ntir.for %i in 0 to 4 { tir.store %c, %y[%i] }"
    with Device(remote) as device:
        assert "SIGABRT" in device.run(job('tir.call_extern "abort"()'), 60).reason
        assert device.run(job('tir.call_extern "pause"()'), 0.5).reason == "timed out after 0.5 s"
        assert device.run(job(filling), 60).outputs[0].tolist() == [2] * 4


def test_a_target_that_the_device_cannot_run_is_refused(remote):
    with Device(remote) as device:
        with pytest.raises(TargetError, match="give its -mtriple"):
            device.check_target(parse_target("llvm -mtriple=riscv64-linux-gnu"))
        with pytest.raises(TargetError, match="lacks warp-drive"):
            here = parse_target("llvm")
            device.check_target(dataclasses.replace(here, features=frozenset({"warp-drive"})))


def test_the_runner_of_a_script_reaches_the_server(server):
    def measurer(key):
        option = autotvm.measure_option("local", autotvm.RPCRunner(key, server.host, server.port))
        return autotvm.measure.measurer_for(SimpleNamespace(_task=task_of({"factor": [4]})), option)

    with measurer(server.key) as connected:
        assert connected._device is not None
    with pytest.raises(rpc.RPCError, match="key is wrong"):
        measurer("another key")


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
