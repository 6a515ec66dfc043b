"""`stepwell.vta`, its targets and arrays, local sessions, and built functions on the simulator."""

import gc
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import stepwell
from stepwell import nd, rpc, te, vta
from stepwell.runtime.contents import read_contents
from stepwell.target import Target
from stepwell.vta._simulation import DRIVER
from stepwell.vta.testing import simulator

DEVICE = stepwell.ext_dev(0)
BATCH_2 = {"LOG_BATCH": 1}


def shifted_sum():
    """`(A + B) >> 1` on eight tiles of the current environment."""
    env = vta.get_env()
    shape = (8, env.BATCH, env.BLOCK_OUT)
    a, b = (te.placeholder(shape, env.acc_dtype, name) for name in "AB")
    a_buf, b_buf = te.compute(shape, lambda *i: a[i]), te.compute(shape, lambda *i: b[i])
    total = te.compute(shape, lambda *i: a_buf[i] + b_buf[i], "total")
    half = te.compute(shape, lambda *i: total[i] >> 1, "half")
    c = te.compute(shape, lambda *i: half[i].astype(env.out_dtype), "C")
    s = te.create_schedule(c.op)
    for stage in (a_buf, b_buf, total, half):
        s[stage].set_scope(env.acc_scope)
    for stage in (a_buf, b_buf, total, half, c):
        s[stage].pragma(stage.op.axis[0], env.alu if stage in (total, half) else env.dma_copy)
    return s, [a, b, c]


def operands(seed=0, batch=1):
    x, y = np.random.default_rng(seed).integers(-128, 128, (2, 8, batch, 16), np.int32)
    return x, y, ((x + y) >> 1).astype(np.int8)


def check(function, seed=0, batch=1):
    x, y, expected = operands(seed, batch)
    function(x, y, out := np.zeros_like(expected))
    np.testing.assert_array_equal(out, expected)


@pytest.fixture(scope="module")
def function():
    return stepwell.build(*shifted_sum(), "ext_dev", name="mean")


def test_the_default_environment_has_the_specified_sizes():
    env = vta.get_env()
    assert (env.BATCH, env.BLOCK_IN, env.BLOCK_OUT, env.LOG_BLOCK) == (1, 16, 16, 4)
    assert (env.inp_dtype, env.acc_dtype, env.out_dtype) == ("int8", "int32", "int8")
    assert (env.INP_ELEM_BYTES, env.WGT_ELEM_BYTES, env.ACC_ELEM_BITS) == (16, 256, 512)
    assert (env.WGT_BUFF_SIZE, env.OUT_BUFF_SIZE) == (1 << 18, 1 << 15)
    assert env.MODEL == "sim_1x16_i8w8a32_15_15_18_17"
    assert not hasattr(env, "LOG_TARGET")


def test_an_environment_is_what_an_unconfigured_target_means(tmp_path):
    (path := tmp_path / "vta_config.json").write_text(json.dumps(BATCH_2))
    default = Target("vta")
    with vta.Environment(path) as env:
        assert vta.get_env() is env and env.BATCH == 2
        for text in ("vta", "ext_dev", "ext_dev -keys=vta,cpu -device=vta"):
            target = Target(text, host=env.target_host)
            assert (str(target), target.device_name) == ("vta -log-batch=1", "vta")
        assert str(Target(default)) == "vta"
    assert vta.get_env().BATCH == 1
    assert (str(env.target), env.target.kind.name) == ("vta -log-batch=1", "ext_dev")
    assert str(Target(env.target, "llvm -num-cores=3")) == "vta -log-batch=1 -num-cores=3"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Target("ext_dev -device=tpu"), "takes -device=vta, not '-device=tpu'"),
        (lambda: Target("vta -num-cores=2", "llvm -num-cores=3"), "names its host"),
        (lambda: Target("vta", "vta -log-batch=1"), "a host is a CPU"),
        (lambda: vta.Environment({"LOG_BLOK": 4}), "did you mean 'LOG_BLOCK'"),
        (lambda: vta.Environment(16), "a dictionary or a path, not a int"),
        (lambda: vta.build_config(debug_flag=6), "simulator.configure"),
        (lambda: simulator.configure(behaviour="hardwar"), "did you mean 'hardware'"),
        (lambda: nd.empty((1,), "int8", stepwell.ext_dev(1)), r"exists.*not ext_dev\(1\)"),
        (lambda: rpc.LocalSession().load_module("f.o"), "no file 'f.o'; upload it first"),
        (lambda: rpc.LocalSession().upload(b"", "../f.o"), "a plain name"),
        (lambda: rpc.LocalSession().upload(b""), "pass one as `target`"),
    ],
)
def test_a_mistake_is_explained(mistake, message):
    with pytest.raises(stepwell.StepwellError, match=message):
        mistake()


def test_what_is_enabled():
    names = ["ext_dev", "vta", vta.get_env().target, "rpc", "cuda", "tpu"]
    assert list(map(stepwell.runtime.enabled, names)) == [True] * 4 + [stepwell.cuda().exist, False]


def test_the_simulator_loads_when_it_is_needed_and_without_the_compiler(function, tmp_path):
    script = """
import sys, stepwell
assert "numpy" not in sys.modules
assert stepwell.ext_dev().exist and "stepwell.simulator" not in sys.modules
stepwell.runtime.load_module(sys.argv[1])
assert stepwell.vta.testing.simulator.enabled() and "xdsl" not in sys.modules
"""
    function.save(path := tmp_path / "mean.o")
    subprocess.run([sys.executable, "-c", script, path], check=True)


def test_the_gemm_intrinsic_also_runs_on_a_cpu():
    a, w = te.placeholder((2, 1, 16), "int8", "A"), te.placeholder((2, 16, 16), "int8", "W")
    ko, ki = te.reduce_axis((0, 2)), te.reduce_axis((0, 16))
    c = te.compute(
        (1, 16),
        lambda b, o: te.sum(a[ko, b, ki].astype("int32") * w[ko, o, ki].astype("int32"), [ko, ki]),
    )
    s = te.create_schedule(c.op)
    s[c].reorder(ko, *c.op.axis, ki)
    s[c].tensorize(c.op.axis[0], vta.get_env().gemm)
    x, y = (np.random.default_rng(0).integers(-128, 128, t.shape, np.int8) for t in (a, w))
    stepwell.build(s, [a, w, c])(x, y, out := np.ones((1, 16), np.int32))
    np.testing.assert_array_equal(out[0], np.einsum("kc,koc->o", x.reshape(2, 16), y, dtype="i4"))


def test_device_arrays_are_used_in_place_and_others_are_copied(function, monkeypatch):
    check(function)
    x, y, expected = operands(1)
    on_device = [nd.array(x, DEVICE), nd.array(y, DEVICE), nd.empty(x.shape, "int8", DEVICE)]
    sizes, allocate = [], DRIVER.allocate
    monkeypatch.setattr(DRIVER, "allocate", lambda size: sizes.append(size) or allocate(size))
    function(*on_device)
    np.testing.assert_array_equal(on_device[2].numpy(), expected)
    assert not sizes
    function(nd.array(y), on_device[0], out := np.zeros((16, 1, 8), np.int8).T)
    np.testing.assert_array_equal(out, expected)
    assert sizes == [y.nbytes, out.nbytes]


def test_a_view_keeps_its_device_memory():
    view = np.asarray(nd.array(np.arange(4096), DEVICE))
    gc.collect()
    others = [nd.array(np.ones(4096, np.int64), DEVICE) for _ in range(4)]
    assert view.tolist() == list(range(4096)) and others[-1].device == DEVICE


def test_the_counters_add_up_until_they_are_cleared(function):
    simulator.clear_stats()
    check(function)
    once, cycles = simulator.stats(), simulator.cycles()
    assert len(once) == 7 and cycles > 0
    assert (once["acc_load_nbytes"], once["out_store_nbytes"]) == (2 * 8 * 64, 8 * 16)
    x, y, out = operands()
    function.time_evaluator("mean", DEVICE, number=2)(x, y, out)  # and once to warm up
    assert simulator.stats() == {name: 4 * count for name, count in once.items()}
    assert simulator.cycles() == 4 * cycles


def test_threads_take_turns_even_with_different_configurations(function):
    with vta.Environment(BATCH_2):
        lowered = vta.lower(*shifted_sum())
    with pytest.raises(stepwell.TargetError, match="lowered for 'vta -log-batch=1', not for 'vta'"):
        stepwell.build(lowered, target="ext_dev")
    functions = {1: function, 2: stepwell.build(lowered)}
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda k: check(functions[1 + k % 2], k, 1 + k % 2), range(40)))


@pytest.mark.parametrize("name", ["mean.o", "mean.tar"])
def test_a_saved_function_loads_through_a_session(function, name, tmp_path):
    (function.save if name.endswith(".o") else function.export_library)(path := tmp_path / name)
    assert "VTASynchronize" in read_contents(path).imports
    remote = rpc.LocalSession()
    remote.upload(path)
    assert remote.download(name) == path.read_bytes()
    path.unlink()
    check(remote.load_module(name))
    with pytest.raises(stepwell.StepwellError, match="no file"):
        rpc.LocalSession().download(name)


def test_a_shared_library_is_refused(function, tmp_path):
    with pytest.raises(stepwell.StepwellError, match=r"stays an object.*export a \.tar"):
        function.export_library(tmp_path / "mean.so")
    (tmp_path / "mean.so").write_bytes(function._built.objects[0])
    with pytest.raises(stepwell.ArchiveError, match="cannot be linked to the VTA simulator"):
        stepwell.runtime.load_module(tmp_path / "mean.so")


def test_a_dump_has_the_configuration_and_ends_with_its_block(tmp_path):
    with vta.Environment(BATCH_2):
        function = vta.build(*shifted_sum(), name="a/b")
    with simulator.configure(dump=(folder := tmp_path / "new" / "dump")):
        check(function, batch=2)
    assert vta.Environment(folder / "vta_config.json").BATCH == 2
    for name in ("a_b.insns.bin", "a_b.dram.bin", "vta_config.json"):
        (folder / name).unlink()
    check(function, batch=2)
    assert not list(folder.iterdir())
