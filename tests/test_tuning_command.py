"""`stepwell tune`, as a user meets it."""

import os
import re
import signal
import subprocess
import sys
import time
import warnings
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

from benchmarks.network import Network
from stepwell import StepwellWarning
from stepwell.driver import tvmc
from stepwell.lowering.schedules import products
from stepwell.support.outcomes import Outcome, Unit
from stepwell.targets import register_tile
from stepwell.targets.history import History
from stepwell.targets.record_files import read_records, write_records
from stepwell.targets.records import Record, Verdict, machine_of
from stepwell.tools import cli
from stepwell.tuning import session, tuners
from tests.harness import assert_match, imported, normal, run_onnxruntime
from tests.test_tuning_knobs import tasks_of

DATA = normal(1, 64, 24, 24)
QUICK = "--number 1 --repeat 1 --min-repeat-ms 1 --tuner ga"


def network():
    net = Network()
    return net.finish(net.relu(net.conv(net.input("data", list(DATA.shape)), "conv", 64, 1, 2)))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(network(), "m.onnx")
    np.savez("in.npz", data=DATA)


@pytest.fixture
def command(capsys):
    def run(text, status=0):
        found = cli.main(text.split())
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed

    return run


def trials(path="records.jsonl"):
    with warnings.catch_warnings(action="ignore"):  # of a line that is being written
        records = read_records(path) if os.path.exists(path) else []
    return [record for record in records if record.verdict is None]


def wait_for(condition, process):
    give_up = time.monotonic() + 300
    while not condition():
        assert process.poll() is None and time.monotonic() < give_up
        time.sleep(0.01)


def test_a_poor_default_is_beaten_and_the_winner_is_compiled(command, monkeypatch):
    def choose_tile(rows, vectors, target):
        ranked = register_tile.ranked_register_tiles(rows, vectors, target)
        return products.choose("tile", register_tile.RegisterTile(1, 1), ranked[:3])

    # One sum at a time is several times slower than any tile, however noisy the machine is.
    monkeypatch.setattr(products, "choose_tile", choose_tile)
    out, err = command(f"tune m.onnx -o r.json --trials 2 {QUICK} --number 9 --tuner gridsearch")
    (winner,) = [record for record in read_records("r.json") if record.verdict is Verdict.KEPT]
    assert "2/2" in err and len(trials("r.json")) == 2
    assert re.search(r"0 +1 +2 .* -\d+\.\d%.*packed_conv.* tile=", out) and "whole model" in out
    assert "trials" in "".join(ElementTree.parse("r.json.svg").getroot().itertext())

    out = command("compile m.onnx --tuning-records r.json --dump-code te").out
    assert re.search(r"matched 1 of \d kernels: 1 use a tuned schedule", out)
    rows, vectors = winner.knobs["tile"]
    assert f'stepwell.knobs = "tile={rows},{vectors}"' in Path("module.tar.te.mlir").read_text()
    command("run module.tar -i in.npz -o out.npz")
    assert_match([np.load("out.npz")["output_0"]], run_onnxruntime(network(), {"data": DATA}))

    out, err = command("compile m.onnx --tuning-records r.json --target vta --dump-code fused")
    assert "another target" in err and "matched 0 of" in out

    command(f"tune m.onnx --tuning-records r.json --trials 1 {QUICK}")
    assert trials()[:2] == trials("r.json") and len(trials()) == 3


def test_sketches_are_searched_on_request(command):
    Path("records.jsonl").write_text(
        (Path(__file__).with_name("stored") / "tuning-1/records.jsonl")
        .read_text()
        .replace("znver3", "another")
    )
    before = len(trials())
    out, err = command(f"tune m.onnx --enable-autoscheduler --tasks 0 --trials 1 {QUICK}")
    (trial,) = trials()[before:]
    assert "sketch" in trial.knobs and trial.outcome.time and "whole model" in out
    assert re.search("'records.jsonl' applies: .* another target .* goes on without them", err)


def test_the_winner_of_prior_records_must_win_again():
    (task,) = [task for task in tasks_of(*imported(network())) if "conv" in task.workload.name]

    def kept(bands, time):
        outcome = Outcome(time, 1.0)
        return Record(
            task.workload, machine_of(task.target), {"bands": bands}, outcome, Verdict.KEPT
        )

    write_records("own", [own := kept(1, 0.5)])
    write_records("prior", [prior := kept(2, 0.9)])
    for output in ("own", "new") * 2:
        session._open_records(session.Settings(output, "prior"), [task], task.target)
    assert History.read("own").winner(task.workload, task.target) == own
    assert [trial.knobs for trial in trials("own")] == [prior.knobs]
    assert read_records("new") == [prior]


@pytest.mark.parametrize(
    "stop",
    [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.sweep)],
    ids=["kill", "ctrl-c"],
)
def test_the_same_command_resumes(stop, command):
    words = f"tune m.onnx --trials 2 --tasks 0 {QUICK} --min-repeat-ms 200"
    launch = [sys.executable, "-m", "stepwell.tools.cli", *words.split()]
    with subprocess.Popen(
        launch,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
    ) as process:
        wait_for(trials, process)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode in (-signal.SIGKILL, 130)
    before = trials()
    assert f"resuming after {len(before)} trials" in command(words).err
    assert trials()[: len(before)] == before
    assert len({str(sorted(trial.knobs.items())) for trial in trials()}) == len(trials()) == 2


@pytest.mark.sweep
def test_vta_is_scored_in_cycles(capsys):
    model = tvmc.load("m.onnx")
    with pytest.warns(StepwellWarning, match="random"):
        path = tvmc.tune(model, "vta", trials=2, tuner="gridsearch")
        tvmc.compile(model, "vta")
    assert [trial.outcome.unit for trial in trials(path)] == [Unit.CYCLES] * 2
    assert all(trial.outcome.time > 1000 < trial.outcome.rival_time for trial in trials(path))
    assert re.search("kcycles.*matched 1 of 1 kernels", capsys.readouterr().out, re.DOTALL)


def test_without_xgboost_the_default_is_genetic_and_says_so(command, monkeypatch):
    monkeypatch.setattr(tuners, "has_xgboost", lambda: False)
    out, err = command("tune m.onnx --tasks list")
    assert "genetic tuner" in err and re.search(r"0 +\d+\.\d% +1 .*packed_conv.*conv", out)
    assert not os.path.exists("records.jsonl")
    assert "stepwell[xgboost]" in command("tune m.onnx --tuner xgb", 1).err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("tune m.onnx -o m.onnx", "would overwrite the input"),
        ("tune m.onnx -o in.npz", "expected a tuning record"),
        ("tune m.onnx -o tvm.log", "written by TVM"),
        ("tune m.onnx -o a --plot a", "would overwrite the records"),
        ("tune m.onnx -o missing/r.json", "no folder"),
        ("tune m.onnx --tuning-records missing.json", "cannot read"),
        ("tune m.onnx --tasks 0-70", "numbers from 0 to"),
        ("tune m.onnx --trials -1", "at least 0"),
        ("tune m.onnx --time-budget 0", "above 0"),
        ("tune m.onnx --timeout 0", "above 0"),
        ("compile m.onnx --tuning-records tvm.log", "tvm.log:1: .*written by TVM"),
        ("compile m.onnx --tuning-records empty -o empty", "would overwrite the input"),
    ],
)
def test_refusals(words, message, command):
    Path("tvm.log").write_text('{"input": [], "config": {}, "result": []}\n')
    Path("empty").touch()
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert re.search(f"error: .*{message}", command(words, 1).err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_another_architecture_cannot_be_timed_here(capsys):
    other = "aarch64" if os.uname().machine == "x86_64" else "x86_64"
    assert cli.main(["tune", "m.onnx", "--target", f"llvm -mtriple={other}-linux-gnu"]) == 1
    assert "cannot time it" in capsys.readouterr().err and not os.path.exists("records.jsonl")


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"threads_per_worker": 1, "dashboard_address": None, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, host="127.0.0.1", **settings) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield local.scheduler_address, client


@pytest.mark.sweep
def test_a_cluster_survives_the_death_of_a_worker(cluster, capsys):
    address, client = cluster
    workers = client.run(os.getpid)
    words = f"tune m.onnx --trials 6 --cluster {address} {QUICK}"
    with subprocess.Popen([sys.executable, "-m", "stepwell.tools.cli", *words.split()]) as process:
        wait_for(lambda: all(client.processing().values()), process)  # both are building
        os.kill(next(iter(workers.values())), signal.SIGKILL)
        assert process.wait(300) == 0
    assert [trial.outcome.error for trial in trials()] == [None] * 6

    # It is x86-64 code that any of them could run, but not code for their CPU.
    target = "llvm -mtriple=x86_64-linux-gnu -mcpu=x86-64"
    assert cli.main([*words.split(), "--target", target]) == 1
    assert re.search("no worker .* can time .* the workers have", capsys.readouterr().err)
    assert cli.main([*words.split(), "--target", "nvptx -mcpu=sm_87"]) == 1
    assert "needs a GPU of sm_87" in capsys.readouterr().err
