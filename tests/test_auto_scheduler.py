"""Template-free search: random sketches against NumPy, their knobs, and the public names."""

import functools
import itertools
import math
import re
from random import Random

import numpy as np
import pytest

import stepwell
from examples import auto_schedule
from stepwell import auto_scheduler, relay, te
from stepwell._building import build
from stepwell.auto_scheduler._schedules import sketched_schedule
from stepwell.contrib import graph_executor
from stepwell.dialects.text import parse_module
from stepwell.lowering.pipelines import Options
from stepwell.lowering.schedules.sketch_knobs import Factor, Outline
from stepwell.runtime.executable import Instance
from stepwell.runtime.trials.arguments import FILLS, formals_of, inputs_for, mismatch
from stepwell.support.outcomes import Outcome
from stepwell.targets.knobs import format_knobs, parse_knobs
from stepwell.targets.record_files import read_records, write_records
from stepwell.targets.records import Record, Verdict, machine_of
from tests.harness import normal
from tests.sketch_definitions import DEFINITIONS, matmul

HASWELL = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell -num-cores=4"
HERE = "llvm -num-cores=2"


@functools.cache
def task_of(name, target=HERE):
    return auto_scheduler.SearchTask(DEFINITIONS[name][0], (), target=target)


def wander(space, seed):
    """Sampled knobs, and then ever more distant descendants."""
    random = Random(seed)
    knobs = space.sample(random)
    while True:
        yield knobs
        knobs = space.cross(knobs, space.sample(random), random)
        for _ in range(6):
            knobs = space.mutate(knobs, random)


def check_schedule(name, schedule, tensors, note=""):
    random, count = np.random.default_rng(0), sum(not t.op.input_tensors for t in tensors)
    arrays = [
        np.array(random.uniform(-1, 1, t.shape) * (1 if "float" in t.dtype else 99), t.dtype)
        for t in tensors
    ]
    with stepwell.transform.PassContext(
        3, config={"tir.instrument_bound_checkers": note == "bounds"}
    ):
        stepwell.build(schedule, tensors)(*arrays)
    for found, wanted in zip(arrays[count:], DEFINITIONS[name][1](*arrays[:count]), strict=True):
        np.testing.assert_allclose(found, wanted, 1e-4, 1e-4, err_msg=note)


def check_sketches(name, seed, first, stop):
    task = task_of(name)
    for knobs in itertools.islice(wander(task._task.space, seed), first, stop):
        tensors = task.compute_dag.tensors
        check_schedule(name, sketched_schedule(tensors, knobs), tensors, format_knobs(knobs))


@pytest.mark.parametrize("name", DEFINITIONS)
def test_random_sketches_compute_the_definition(name):
    check_sketches(name, 0, 1, 2)


@pytest.mark.sweep
@pytest.mark.parametrize("seed", range(1, 11))
@pytest.mark.parametrize("name", DEFINITIONS)
def test_many_random_sketches(name, seed):
    check_sketches(name, seed, 0, 4)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "matmul",
            "s0.vector=1,4 s0.registers=3,1 s0.block=2,2 s0.tasks=2,2 s0.order=1,0 s0.passes=5 "
            "s0.pack0=pass s0.pack1=task s0.parallel=1",
        ),
        ("strided_conv", "s0.vector=0,3 s0.registers=1,1,2 s0.pack1=outside s0.pack0=tile"),
        ("norm", "s0.parts=1,4000 s0.strands=1,8 fuse=0 p0.tasks=6 v0.at=p0.task v0.vector=1,4"),
    ],
)
def test_copies_and_partial_sums_with_tails_stay_in_bounds(name, text):
    tensors = task_of(name).compute_dag.tensors
    check_schedule(
        name, sketched_schedule(tensors, parse_knobs(f"sketch=1 {text}")), tensors, "bounds"
    )


@pytest.mark.parametrize("name", DEFINITIONS)
def test_every_descendant_is_in_the_space_and_has_features(name):
    space, widths = task_of(name, HASWELL)._task.space, set()
    for knobs in itertools.islice(wander(space, 1), 12):
        assert knobs in space and parse_knobs(format_knobs(knobs)) == knobs
        widths.add(len(row := space.features(knobs)))
        assert not any(map(math.isinf, row))
    assert len(widths) == 1
    assert {} not in space and {"sketch": 1, "tile": (6, 2)} not in space


def test_the_rules_derive_outlines():
    def outlines(name):
        return task_of(name, HASWELL)._task.space.outlines

    assert outlines("matmul") == [Outline()]
    assert outlines("conv3d") == [Outline((), (1,)), Outline((0,), (1,))]
    assert all(not outline.inlined for outline in outlines("softmax")), "exp is read twice"
    kinds = {tuple(factor.kind for factor in outline.factors) for outline in outlines("norm")}
    assert kinds == {(), ("parts",), ("strands",), ("parts", "strands")}
    assert Factor(0, "strands", 0, 8) in (f for o in outlines("softmax") for f in o.factors)


@pytest.mark.parametrize(
    ("cpu", "lanes", "registers"), [("haswell", 8, 16), ("skylake-avx512", 16, 32)]
)
def test_samples_suit_the_target(cpu, lanes, registers):
    target = f"llvm -mtriple=x86_64-linux-gnu -mcpu={cpu} -num-cores=4"
    space, random = (
        auto_scheduler.SearchTask(matmul, (1024,) * 3, target=target)._task.space,
        Random(0),
    )
    samples = [space.sample(random) for _ in range(40)]
    for knobs in samples:
        assert knobs["s0.vector"][1] == lanes and math.prod(knobs["s0.registers"]) <= registers - 2
        assert knobs["s0.parallel"] and math.prod(knobs["s0.tasks"]) >= 4
    assert any(1024 % knobs["s0.registers"][0] for knobs in samples)
    assert any("s0.pack1" in knobs for knobs in samples)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sketch=2", "'sketch' cannot be 2; expected 1; a later version needs a later Stepwell"),
        ("s1.register=2,1,1,1", "no knob 's1.register'; did you mean 's1.registers'"),
        ("s1.registers=2,1", "expected 4 whole numbers"),
        ("s1.tasks=0,1,1,1", "expected numbers from 1 up"),
        ("s1.order=0,0,1,2", "each of the 4 axes once"),
        ("s1.vector=4,8", "one of the 4 spatial axes"),
        ("s1.vector=1,0", "a length of at least 1"),
        ("s1.parallel=yes", "expected 0 or 1"),
        ("s1.pack1=near", "one of: outside task tile pass"),
        ("s0.pack0=task", "no knob 's0.pack0'"),
        ("s0.at=s1", "as in s2.tile"),
        ("s0.at=s2.pass", "a loop of a later nest"),
        ("s2.at=s1.task", "a loop of a later nest"),
        ("inline=1", "neither reduce nor are needed whole, unlike s1"),
        ("inline=7", "unlike s7"),
        ("fuse=0", "one element-wise reader, unlike s0"),
        ("s2.parts=0,2", "a reduced axis of s2"),
        ("s0.at=s2.tile s2.tasks=2,1,1,1", "reads it outside that loop"),
    ],
)
def test_bad_knobs_are_refused(text, message):
    task, knobs = task_of("conv3d"), {"sketch": 1} | parse_knobs(text)
    assert knobs not in task._task.space
    with pytest.raises(stepwell.ScheduleError, match=re.escape(message)):
        tensors = task.compute_dag.tensors
        stepwell.lower(sketched_schedule(tensors, knobs), tensors)


def test_a_sketch_is_an_ordinary_schedule():
    x, w, bias, y = tensors = task_of("conv3d").compute_dag.tensors
    knobs = parse_knobs("sketch=1 fuse=1 s1.vector=3,5 s1.pack1=outside")
    schedule = sketched_schedule(tensors, knobs)
    assert [stage.op.name for stage in schedule.stages] == [
        "padded",
        "w.packed",
        "conv.cache",
        "conv",
        "y",
    ]
    schedule[y].parallel(schedule[y].leaf_iter_vars[0])
    assert " parallel" in str(stepwell.lower(schedule, [x, w, bias, y], simple_mode=True))
    check_schedule("conv3d", schedule, tensors)


# Models


def network(channels=8, side=12):
    data = relay.var("data", shape=(1, channels, side, side))
    params = {"w": normal(16, channels, 3, 3), "d": normal(16, 1, 3, 3), "f": normal(10, 16)}
    w, d, f = (relay.var(name, shape=value.shape) for name, value in params.items())
    x = relay.nn.relu(relay.nn.conv2d(data, w, padding=1))
    x = relay.nn.conv2d(x, d, padding=1, strides=2, groups=16)
    x = relay.nn.dense(relay.nn.batch_flatten(relay.nn.global_avg_pool2d(x)), f)
    return stepwell.IRModule.from_expr(relay.nn.softmax(x)), params


def run_program(program):
    built = build(parse_module(program.text), {}, Options(None, 3), whole=True)
    instance = Instance(built.load())
    for position, array in enumerate(inputs_for(formals_of(built.interface["inputs"]), FILLS[0])):
        instance.set_input(position, array)
    instance.run()
    return [instance.output(k) for k in range(len(built.interface["outputs"]))]


def check_kernels(tasks, count):
    for task in (task._task for task in tasks):
        expected = run_program(task.reference())
        for knobs in itertools.islice(wander(task.space, 0), count):
            error = mismatch(run_program(task.program(knobs)), expected, 1e-3)
            assert error is None, (task.workload.name, format_knobs(knobs))


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("channels", "side", "is_integer"), [(64, 28, False), (3, 200, False), (16, 14, True)]
)
def test_sketches_of_winograd_chains_and_integer_kernels(channels, side, is_integer):
    mod, params = network(channels, side)
    if is_integer:
        with relay.quantize.qconfig(skip_conv_layers=[], global_scale=8.0):
            mod, params = relay.quantize.quantize(mod, params), None
    check_kernels(auto_scheduler.extract_tasks(mod, params, HERE, include_simple_tasks=True)[0], 4)


def winner(task, knobs):
    own = task._task
    return Record(own.workload, machine_of(own.target), knobs, Outcome(1.0, 2.0), Verdict.KEPT)


def run_model(mod, params):
    config = {"relay.backend.use_auto_scheduler": True}
    with stepwell.transform.PassContext(opt_level=3, config=config):
        lib = relay.build(mod, target=HERE, params=params)
    module = graph_executor.GraphModule(lib["default"](stepwell.cpu()))
    module.run(data=normal(1, 8, 12, 12))
    return module.get_output(0).numpy()


def test_a_model_is_built_with_its_winners(tmp_path):
    mod, params = network()
    tasks, weights = auto_scheduler.extract_tasks(mod["main"], params, HERE)
    assert len(tasks) == len(weights) > 2 and set(weights) == {1}
    assert "reduce" in str(tasks[0].compute_dag) and tasks[0].compute_dag.flop_ct > 0
    records = [winner(task, task._task.space.sample(Random(0))) for task in tasks]
    write_records(path := tmp_path / "model.jsonl", records)
    with auto_scheduler.ApplyHistoryBest(path):
        tuned = run_model(mod, params)
    np.testing.assert_allclose(tuned, run_model(mod, params), 1e-3, 1e-5)
    assert "te.schedule" in tasks[0].print_best(path)
    with pytest.raises(stepwell.StepwellError, match="inside ApplyHistoryBest"):
        tasks[0].apply_best(path)
    later = auto_scheduler.ApplyHistoryBest([*records, winner(tasks[0], {"sketch": 9})])
    with later, pytest.raises(stepwell.ScheduleError, match="'sketch' cannot be 9"):
        run_model(mod, params)


# Searching


def options(trials, path, **more):
    runner = auto_scheduler.LocalRunner(
        number=1, repeat=1, min_repeat_ms=0, enable_cpu_cache_flush=more.pop("flush", False)
    )
    builder, record = auto_scheduler.LocalBuilder(60, 1), auto_scheduler.RecordToFile(path)
    return auto_scheduler.TuningOptions(
        trials, builder=builder, runner=runner, measure_callbacks=[record], **more
    )


def trials_in(path):
    return [record for record in read_records(path) if record.verdict is None]


def test_a_search_records_resumes_and_applies(tmp_path, capsys):
    task, path = task_of("matmul"), tmp_path / "matmul.jsonl"
    task.tune(options(2, path))
    first = trials_in(path)
    assert len(first) == 2 and not any(record.outcome.error for record in first)
    assert any(record.verdict is Verdict.KEPT for record in read_records(path))
    task.tune(options(3, path))
    assert trials_in(path)[:-1] == first and "resuming after 2 trials" in capsys.readouterr().out

    preload = auto_scheduler.PreloadMeasuredStates(path)
    policy = auto_scheduler.SketchPolicy(
        task, auto_scheduler.RandomModel(), init_search_callbacks=[preload]
    )
    task.tune(options(1, path, verbose=0), policy)
    assert len({format_knobs(record.knobs) for record in trials_in(path)}) == 4
    assert not capsys.readouterr().out

    check_schedule("matmul", *task.apply_best(path))
    assert re.match(r"// .*sketch=1\n.*te\.compute_at", task.print_best(path), re.DOTALL)
    with pytest.raises(stepwell.RecordError, match=r"no working schedule of matmul\(8, 8, 8\)"):
        auto_scheduler.SearchTask(matmul, (8, 8, 8), target=HERE).apply_best(path)


def test_a_preloaded_winner_reaches_the_new_file(tmp_path):
    task, old, new = task_of("matmul"), tmp_path / "old", tmp_path / "new"
    write_records(old, [kept := winner(task, task._task.space.sample(Random(0)))])
    for _ in range(2):
        auto_scheduler.TaskScheduler([task], load_log_file=old).tune(options(0, new))
    assert read_records(new) == [kept]


@pytest.mark.sweep
def test_a_task_scheduler_tunes_a_model_and_a_function(tmp_path, capsys):
    mod, params = network()
    tasks, weights = auto_scheduler.extract_tasks(mod, params, HERE)
    scheduler = auto_scheduler.TaskScheduler([*tasks[:2], task_of("softmax")], [*weights[:2], 3])
    scheduler.tune(options(9, path := tmp_path / "model.jsonl", flush=True))
    assert len(trials_in(path)) == 9 and not any(r.outcome.error for r in trials_in(path))
    assert tasks[0].desc in capsys.readouterr().out
    with auto_scheduler.ApplyHistoryBest(path):
        tuned = run_model(mod, params)
    np.testing.assert_allclose(tuned, run_model(mod, params), 1e-3, 1e-5)


def test_the_example(capsys):
    auto_schedule.main(["--trials", "1", "--shape", "4", "3", "8"])
    assert re.search(r"naive .* ms\nsearched .* ms", capsys.readouterr().out)


def test_a_workload_is_registered_by_name():
    @auto_scheduler.register_workload("doubled")
    def doubled(n):
        return [x := te.placeholder((n,), name="x"), te.compute((n,), lambda i: x[i] * 2, "y")]

    task = auto_scheduler.SearchTask("doubled", (64,))
    assert task.workload_key == "doubled(64)" and task.compute_dag.flop_ct == 64
    assert str(task.compute_dag) == "x: float32 [64]\ny[i]: float32 [64] = (x[i] * 2.0)"
    same = auto_scheduler.SearchTask(compute_dag=auto_scheduler.ComputeDAG(doubled(64)))
    assert same._task.workload == task._task.workload
    with pytest.raises(stepwell.StepwellError, match="already registered"):
        auto_scheduler.register_workload("doubled", matmul)
    with pytest.raises(stepwell.StepwellError, match="size n is symbolic"):
        auto_scheduler.SearchTask(doubled, (te.var("n"),))
    with pytest.raises(stepwell.StepwellError, match="no loops to choose"):
        auto_scheduler.SearchTask(doubled, (1,))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.SearchTask(matmul, (), target="vta"), "no rules for VTA; tune its templates"),
        (lambda a: a.extract_tasks(*network(), "vta"), "no rules for VTA"),
        (lambda a: a.SearchTask("conv3"), "did you mean 'conv3d'"),
        (lambda a: a.SearchTask(), "needs func and args"),
        (lambda a: a.SearchTask(matmul, 8), "args must be a tuple"),
        (lambda a: a.SearchTask(lambda: matmul()[-1]), "a list of its input and output tensors"),
        (lambda a: a.SearchTask(lambda: matmul()[1:]), "reads a, so that must be among"),
        (lambda a: a.SearchTask(matmul, hardware_params=object()), "come from the target"),
        (lambda a: a.SearchTask(matmul, layout_rewrite_option=2), "keep their layouts"),
        (lambda a: a.TuningOptions(-1), "num_measure_trials must be a whole number"),
        (lambda a: a.TuningOptions(runner="rpc"), "must be an auto_scheduler.LocalRunner"),
        (lambda a: a.TuningOptions(measure_callbacks=[print]), "auto_scheduler.RecordToFile"),
        (lambda a: a.LocalBuilder(build_func="ndk"), "build_func is not supported"),
        (lambda a: a.LocalRunner(repeat=0), "at least 1"),
        (lambda a: a.RPCRunner("pi", "", 9190), "there is no RPC tracker"),
        (lambda a: a.XGBModel(model_file="m.bin"), "trained anew"),
        (lambda a: a.SketchPolicy(None, params={"eps_greedy": 1}), "params is not supported"),
        (lambda a: a.TaskScheduler([]), "at least one task"),
        (lambda a: a.TaskScheduler([task_of("norm")], [1, 2]), "1 tasks, but 2 weights"),
        (lambda a: a.TaskScheduler([task_of("norm")], strategy="round-robin"), "use task_weights"),
        (
            lambda a: a.TaskScheduler([task_of("norm")]).tune(a.TuningOptions(), "x"),
            "unknown search",
        ),
        (
            lambda a: task_of("norm").tune(a.TuningOptions(), a.SketchPolicy(task_of("matmul"))),
            "made for",
        ),
        (lambda a: task_of("norm").apply_best("missing.jsonl"), "missing.jsonl"),
        (lambda a: task_of("norm").print_best("missing.jsonl", "cuda"), "must be 'schedule'"),
        (lambda a: a.ApplyHistoryBest(None, include_compatible=True), "only to the shapes"),
    ],
)
def test_what_cannot_be_honoured_is_refused(call, message):
    with pytest.raises(stepwell.StepwellError, match=message):
        call(auto_scheduler)
