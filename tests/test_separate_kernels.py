"""Kernels that are compiled apart: the same answers as a whole module's, and never stale."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import safetensors.numpy

import stepwell
from benchmarks.compile_time import deep_network
from benchmarks.network import Network
from stepwell import IRModule, _provenance, _separately, extend, relay, transform
from stepwell._building import build
from stepwell.dialects.anonymous import anonymous_text, named_function
from stepwell.dialects.module import functions, is_private
from stepwell.dialects.text import parse_module, print_module
from stepwell.lowering.llvm import parts
from stepwell.lowering.pipelines import Level, Options, lower
from stepwell.lowering.schedules.default import REGISTERED_SCHEDULES
from stepwell.passes.tir.contract import ContractPass
from stepwell.runtime import param_file
from stepwell.runtime.archive import read_archive
from stepwell.runtime.contents import read_contents
from stepwell.runtime.executable import Instance
from stepwell.support.errors import ArchiveError, InternalError, RunError, ScheduleError
from stepwell.tools import cli
from tests.harness import imported, run_executable

DATA = np.random.default_rng(0).normal(size=(1, 16, 14, 14)).astype(np.float32)


def network():
    """Its kernels need threads, and on any CPU the softmax's long rows need scratch memory."""
    net = Network()
    x = net.conv(net.input("data", list(DATA.shape)), "wide", 128, 3, bias=True)
    rows = net.node("Reshape", [net.relu(x), net.constant("shape", np.array([2, -1]))])
    return net.finish(net.node("Softmax", [rows], axis=1))


def tiny(name="leak", slope=0.1):
    net = Network()
    return net.finish(
        net.node("LeakyRelu", [net.input("data", list(DATA.shape))], name, alpha=slope)
    )


def compiled(model=None, whole=False, **options):
    return build(*imported(model or tiny()), Options(**options), whole=whole)


def answer(built):
    return run_executable(built.load(), [DATA])[0]


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.delenv("STEPWELL_NO_CACHE")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "stepwell/kernels"


@pytest.fixture(scope="module")
def whole():
    return compiled(network(), whole=True)


def test_every_route_gives_the_whole_modules_bits(whole, cache, tmp_path, monkeypatch):
    cold, warm = compiled(network(), jobs=1), compiled(network())
    assert all(whole.interface["memory"].values())
    kernels = len({call["kernel"] for call in whole.interface["graph"]})
    assert (whole.reuse, cold.reuse, warm.reuse) == (None, (0, kernels, 0, 1), (kernels, 0, 0, 0))
    assert cold.interface == warm.interface == whole.interface
    assert [name for name, _ in warm.pass_times] == [name for name, _ in whole.pass_times]
    warm.save(tmp_path / "linked.tar")
    monkeypatch.setenv("CC", "false")
    warm.save(tmp_path / "objects.tar")
    archives = [read_archive(tmp_path / name) for name in ("linked.tar", "objects.tar")]
    for executable in (cold.load(), warm.load(), *archives):
        np.testing.assert_array_equal(run_executable(executable, [DATA])[0], answer(whole))
    imports = read_contents(tmp_path / "objects.tar").imports
    assert "pthread_create" in imports and not [name for name in imports if "kernel" in name]


def test_a_kernels_text_parses_back_to_the_kernel():
    lower(module := imported(network())[0], Level.TE, Options())
    for kernel in filter(is_private, functions(module)):
        parsed = named_function(anonymous_text(kernel), kernel.sym_name.data)
        assert parsed.is_structurally_equivalent(kernel.clone())


def test_names_are_no_part_of_a_key_and_all_else_is(cache, monkeypatch):
    first = compiled()
    renamed = compiled(tiny("other.leak"))
    assert renamed.reuse.compiled == 0 and "other.leak" in json.dumps(renamed.interface["graph"])
    assert compiled(tiny(slope=float(np.nextafter(np.float32(0.1), 1)))).reuse.compiled == 1
    for options in (
        {"disabled": frozenset({"tir-contract"})},
        {"target": "llvm -mtriple=aarch64-linux-gnu"},
        {"cache": False},
    ):
        assert compiled(**options).reuse.cached == 0
    monkeypatch.setattr(_separately, "compiler_digest", lambda: "another")
    assert compiled().reuse == first.reuse


def test_the_digest_follows_the_source_and_knows_when_it_is_not_what_runs(tmp_path, monkeypatch):
    (path := tmp_path / "pipelines.py").write_text("1")
    monkeypatch.setattr(_provenance, "_source_files", lambda: {"lowering/pipelines.py": str(path)})
    digests = []
    for text in "12":
        path.write_text(text)
        monkeypatch.setattr(stepwell.support, "IMPORTED", path.stat().st_ctime_ns)
        assert _provenance.compiler_digest() is None
        monkeypatch.setattr(stepwell.support, "IMPORTED", path.stat().st_ctime_ns + 1)
        _provenance._digest.cache_clear()  # as in a new process
        digests.append(_provenance.compiler_digest())
    assert None not in digests and digests[0] != digests[1]


def test_the_digest_covers_every_module_that_compiles_a_kernel():
    script = """
import sys, stepwell.lowering.separate
print(*(m.__file__ for name, m in sys.modules.items() if name.startswith("stepwell.")), sep="\\n")
"""
    used = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert used and set(used) <= set(_provenance._source_files().values())


def test_a_damaged_cache_costs_only_time(cache):
    first = compiled()
    for path in cache.iterdir():
        path.write_bytes(path.read_bytes()[:-1])
    again = compiled()
    assert again.reuse.cached == 0 and compiled().reuse.compiled == 0
    np.testing.assert_array_equal(answer(again), answer(first))


def test_what_a_user_registers_is_never_stale(cache, monkeypatch):
    monkeypatch.setitem(REGISTERED_SCHEDULES, "apart.scaled", None)
    factor = [2.0]
    scale = extend.operator(
        "apart.scale",
        infer_type=lambda x: x,
        reference=lambda x: x * factor[0],
        compute=lambda x: stepwell.te.compute(
            x.shape, lambda i: x[i] * factor[0], tag="apart.scaled"
        ),
    )
    mod = IRModule.from_expr(scale(relay.var("x", shape=(8,))))

    def run(schedule, **context):
        extend.schedule("apart.scaled")(schedule)
        with transform.PassContext(3, **context):
            built = relay.build(mod)._built
        return built.reuse, run_executable(built.load(), [np.ones(8)])[0][0]

    def plain(s, stage, output):
        pass

    def unrolled(s, stage, output):
        s[output].unroll(output.op.axis[0])

    assert [run(plain), run(plain)] == [((0, 1, 0, 1), 2), ((1, 0, 0, 0), 2)]
    factor[0] = 3.0
    assert run(plain) == run(unrolled) == ((0, 1, 0, 1), 3)
    added = [("tir", transform.module_pass(lambda mod, ctx: mod))]
    assert run(plain, config={"stepwell.add_pass": added}) == (None, 3)


def test_an_error_is_the_whole_modules(cache, monkeypatch, tmp_path):
    lower(module := imported(deep_network(1, False))[0], Level.TE, Options())
    text = print_module(module).replace("te.parallel", "te.vectorize", 1)
    messages = []
    for is_whole in (True, False):
        with pytest.raises(ScheduleError, match=r"m\.mlir:\d+") as raised:
            build(parse_module(text, "m.mlir"), {}, Options(), whole=is_whole)
        messages.append(str(raised.value))
    assert messages[0] == messages[1]
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with monkeypatch.context() as broken, pytest.raises(InternalError, match="'tir-contract'"):
        broken.setattr(ContractPass, "apply", lambda *_: 1 / 0)
        compiled()
    assert compiled().reuse.in_module == 0


def test_a_kernel_that_can_fail_stays_in_its_module(cache):
    net = Network()
    table = net.relu(net.input("data", [4, 8]))
    net._inputs.append(onnx.helper.make_tensor_value_info("at", onnx.TensorProto.INT64, [2]))
    model = net.finish(net.node("Softmax", [net.node("Gather", [table, "at"], "lookup")]))
    for _ in range(2):
        built = compiled(model)
        assert built.reuse.in_module == 1
        with pytest.raises(RunError, match="lookup"):
            run_executable(built.load(), [np.ones((4, 8)), np.array([0, 9])])


def test_a_long_entry_runs_and_is_observed_in_parts(cache, monkeypatch):
    expected = answer(compiled(model := deep_network(4, False)))
    monkeypatch.setattr(parts, "CALLS_PER_PART", 3)
    built = compiled(model)
    assert b"stepwell_part2" in built.objects[0]
    np.testing.assert_array_equal(answer(built), expected)
    instance, events = Instance(built.load()), []
    with instance.pool.observed(lambda k, done, _: events.append(2 * k + done)):
        instance.run_unchecked()
    assert events == list(range(2 * len(built.interface["graph"])))


SCRIPT = """
import multiprocessing, pathlib, sys, threading, time
from stepwell import _kernel_worker, _separately
from tests.test_separate_kernels import answer, compiled, network, np

def reply(request, real=_kernel_worker.reply):
    deadline = time.monotonic() + 30  # leave the worker time to finish a kernel
    while not any(pathlib.Path(sys.argv[1]).glob("[0-9a-f]*")) and time.monotonic() < deadline:
        time.sleep(0.01)
    return real(request)

def work():
    built = compiled(network(), jobs=2)
    np.save(sys.argv[2], answer(built))
    print(built.reuse.processes, flush=True)

def in_a_thread():
    (thread := threading.Thread(target=work)).start()
    thread.join()

_separately._TEXT_PER_WORKER, _kernel_worker.reply = 1, reply
daemon = multiprocessing.get_context("fork").Process(target=in_a_thread, daemon=True)
daemon.start()
daemon.join()
"""


def test_workers_help_a_thread_of_a_daemon_of_a_script_with_no_main_guard(whole, cache, tmp_path):
    (tmp_path / "own").mkdir()  # beside the script, the cache's folder would pass for the package
    (script := tmp_path / "own/script.py").write_text(SCRIPT)
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parent.parent)}
    command = [sys.executable, script, cache, tmp_path / "out.npy"]
    assert subprocess.check_output(command, env=environment, timeout=120) == b"2\n"
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), answer(whole))


def test_the_flags(cache, tmp_path, capsys):
    onnx.save(tiny(), path := tmp_path / "m.onnx")
    command = ["compile", str(path), "-o", str(tmp_path / "m.tar"), "--print-pass-times"]
    assert cli.main([*command, "--no-cache"]) == 0 and not cache.exists()
    assert cli.main([*command, "-j", "1"]) == cli.main(command) == 0
    assert capsys.readouterr().out.endswith("from the cache, 0 compiled\n")
    assert cli.main([*command, "-j", "0"]) == 1 and "at least 1" in capsys.readouterr().err


def test_parameters_are_safetensors_and_every_piece_is_checked(whole, tmp_path, monkeypatch):
    monkeypatch.setattr(param_file, "_PIECE", 8192)
    monkeypatch.setattr("stepwell.support.threads._BYTES_PER_THREAD", 1)
    whole.save(path := tmp_path / "m.tar")
    with tarfile.open(path) as tar, tarfile.open(tmp_path / "m.tgz", "w:gz") as packed:
        member = tar.getmember("mod.params")
        np.testing.assert_equal(
            safetensors.numpy.load(tar.extractfile(member).read()), whole.params
        )
        for each in tar:
            packed.addfile(each, tar.extractfile(each))
    for archive in (path, tmp_path / "m.tgz"):
        np.testing.assert_array_equal(read_archive(archive).params.array, whole.param_memory)
    content = path.read_bytes()
    for offset in range(member.offset_data + 4000, member.offset_data + member.size, 8000):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :])
        with pytest.raises(ArchiveError, match=r"mod\.params does not match"):
            read_archive(path)
