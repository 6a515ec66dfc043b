"""`--vta-runtime`: a board's own library in place of the simulator, here a recording stand-in."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import stepwell
from examples.vta_vector_add import vector_add
from stepwell import StepwellError, autotvm, rpc, vta
from stepwell._building import build
from stepwell.contrib import graph_executor
from stepwell.lowering.pipelines import Options
from stepwell.runtime import library
from stepwell.runtime.executable import Instance
from stepwell.runtime.rpc.link import Remote
from stepwell.runtime.trials.rounds import Timing
from stepwell.runtime.vta_board import Board
from stepwell.simulator.device import Simulator
from stepwell.support.drivers import LOADERS
from stepwell.support.outcomes import Unit
from stepwell.support.window import Window
from stepwell.tuning.measurer import Measurer
from stepwell.vta._simulation import SimulatorDriver
from tests.vta_harness import Graph

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="the stand-in needs a C compiler")
_NUMBERS = {
    "VTALoadBuffer2D": slice(2, None),
    "VTADepPush": slice(1, None),
    "VTADepPop": slice(1, None),
    "VTAPushGEMMOp": slice(3, None),
    "VTAPushALUOp": slice(3, None),
    "VTASynchronize": slice(0),
}
"""The arguments of these calls that are not pointers."""


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    path, source = tmp_path_factory.mktemp("board") / "libvta.so", "vta_stand_in.c"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-o", path, Path(__file__).with_name(source)], check=True
    )
    return path


@pytest.fixture
def calls(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VTA_LOG", str(log := tmp_path / "calls.txt"))
    return lambda: log.read_text().splitlines()


def add_vectors(add, device):
    x, y = np.random.default_rng(0).integers(-128, 128, (2, 1, 64, 1, 16)).astype("int32")
    total = stepwell.nd.empty(x.shape, "int8", device)
    assert not total.numpy().any()
    add(stepwell.nd.array(x, device), stepwell.nd.array(y, device), total)
    np.testing.assert_array_equal(total.numpy(), (x + y).astype("int8"))


def test_a_server_gives_a_model_the_calls_that_the_simulator_gets(stand_in, calls, monkeypatch):
    graph = Graph()
    module = graph.finish(
        graph.conv(graph.input(1, 32, 8, 8), 32, [Window(3, before=1, after=1)] * 2)
    )
    (built := build(module, graph.weights, Options("vta"))).save("m.tar")
    vta.build(*vector_add(), name="add").save("add.o")
    with rpc.Server(vta_runtime=stand_in) as server:
        remote = rpc.connect(server.host, server.port, server.key)
        for name in ("m.tar", "add.o"):
            remote.upload(name)
        model = graph_executor.GraphModule(remote.load_module("m.tar")["default"](remote.ext_dev()))
        model.set_input(0, graph.inputs[0])
        model.run()
        on_board = calls()
        add_vectors(remote.load_module("add.o"), remote.ext_dev())

    simulated, guarded = [], Simulator._guarded

    def recording(self, name, export):
        def call(*arguments):
            if name == "VTAStoreBuffer2D":
                simulated.append(" ".join(map(str, [name, *arguments[1:3], *arguments[4:]])))
            elif name in _NUMBERS:
                simulated.append(" ".join(map(str, [name, *arguments[_NUMBERS[name]]])))
            return inner(*arguments)

        inner = guarded(self, name, export)
        return call

    monkeypatch.setattr(Simulator, "_guarded", recording)
    driver = SimulatorDriver()
    monkeypatch.setitem(LOADERS, "ext_dev", lambda: driver)
    Instance(built.load()).run_unchecked()
    assert {line.split()[0] for line in simulated} == {*_NUMBERS, "VTAStoreBuffer2D"}
    assert [line for line in on_board if not line.startswith(("VTAUop", "VTABuffer"))] == simulated


def test_without_llvmlite_an_object_is_linked_by_the_c_compiler(stand_in, calls, monkeypatch):
    vta.build(*vector_add(), name="add").save("add.o")
    board = Board(stand_in)
    monkeypatch.setitem(LOADERS, "ext_dev", lambda: board)
    monkeypatch.setitem(sys.modules, "llvmlite.binding", None)
    monkeypatch.delattr(library, "_link_in_memory")
    add_vectors(stepwell.runtime.load_module("add.o"), stepwell.ext_dev())
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(StepwellError, match="needs a C compiler or llvmlite"):
        stepwell.runtime.load_module("add.o")


def test_memory_lasts_as_long_as_any_view_of_it(stand_in, calls):
    board = Board(stand_in)
    view = board.allocate(100).array[10:].view("int16")
    assert calls() == ["VTABufferAlloc"] and not view.any()
    del view
    assert calls() == ["VTABufferAlloc", "VTABufferFree"]
    assert board.allocate(0).array.size == 0
    with pytest.raises(StepwellError, match="cannot allocate 1,073,741,824 bytes"):
        board.allocate(1 << 30)


def test_a_library_that_is_not_a_runtime_is_refused_at_the_start(tmp_path):
    with pytest.raises(StepwellError, match="cannot load the VTA runtime"):
        rpc.Server(vta_runtime=tmp_path / "missing.so")
    (source := tmp_path / "other.c").write_text("void VTABufferAlloc(void) {}")
    subprocess.run(["cc", "-shared", "-fPIC", "-o", tmp_path / "other.so", source], check=True)
    with pytest.raises(StepwellError, match="it lacks VTABufferFree"):
        Board(tmp_path / "other.so")


def test_a_board_is_timed_by_the_clock(stand_in, calls):
    @autotvm.template("tests/vector_add_on_a_board")
    def template():
        autotvm.get_config().define_knob("only", [0])
        return vector_add()

    task = autotvm.task.create("tests/vector_add_on_a_board", (), vta.get_env().target)._task
    program = task.program({"only": 0})
    with rpc.Server(vta_runtime=stand_in) as server:
        remote = Remote(server.host, server.port, server.key)
        with Measurer(Timing(1, 1, 0), 1, remote=remote) as measurer:
            ((_, alone),) = measurer.measure(task, [program])
            ((_, raced),) = measurer.measure(task, [program], rival=program)
    assert (alone.unit, raced.unit, alone.rival_time) == (Unit.SECONDS, Unit.SECONDS, None)
    assert min(alone.time, raced.time, raced.rival_time) > 0
    assert "VTASynchronize" in calls()
