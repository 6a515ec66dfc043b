"""AutoTVM's names. Where only the bookkeeping is at stake, made-up costs stand in for timings."""

import dataclasses
import io
import logging
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import stepwell
from examples import tune_model, tune_template, tune_vta_layer
from stepwell import (
    RecordError,
    ScheduleError,
    StepwellError,
    StepwellWarning,
    autotvm,
    relay,
    te,
    vta,
)
from stepwell.autotvm.callback import log_to_file, progress_bar
from stepwell.autotvm.measure import MeasureErrorNo
from stepwell.autotvm.record import load_from_file, pick_best
from stepwell.autotvm.task.space import SplitEntity
from stepwell.autotvm.tuner import GATuner, GridSearchTuner, RandomTuner, XGBTuner
from stepwell.support.outcomes import Outcome
from stepwell.targets.record_files import read_records, write_records
from stepwell.targets.records import Record, Verdict, machine_of
from stepwell.tuning.measurer import Measurer
from stepwell.vta.testing import simulator
from tests.harness import normal, single_op

QUICK = autotvm.measure_option("local", autotvm.LocalRunner(number=1, repeat=1, min_repeat_ms=0))


def doubling(size, define=lambda cfg, axis: cfg.define_split("tile", axis, num_outputs=2)):
    a = te.placeholder((size,), name="A")
    b = te.compute(a.shape, lambda i: a[i] * 2, "B")
    cfg, s = autotvm.get_config(), te.create_schedule(b.op)
    define(cfg, b.op.axis[0])
    if "tile" in cfg:
        cfg["tile"].apply(s, b, b.op.axis[0])
    return s, [a, b]


@autotvm.template("test/double")
def double(size):
    return doubling(size)


def task_of(define, size=12):
    autotvm.template("test/own", lambda size: doubling(size, define))
    return autotvm.task.create("test/own", (size,), "llvm")


def values(task, name, member):
    space = task.config_space
    return [getattr(space.get(k)[name], member) for k in range(len(space))]


def factor_of(schedule):
    return int(re.search(r"te.split .* by (\d+)", str(schedule._schedule))[1])


def record_of(task, factor, time, verdict=None):
    machine = machine_of(task._task.target)
    return Record(task.workload, machine, {"tile": (-1, factor)}, Outcome(time), verdict)


def trials_in(log):
    return [record for record in read_records(log) if not record.verdict]


@pytest.fixture
def task():
    """It has 12 configurations."""
    return autotvm.task.create("test/double", args=(60,), target="llvm")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "log.jsonl"


@pytest.fixture
def made_up(monkeypatch):
    """The nearer its factor is to 6, the faster a program."""

    def measure(self, task, programs, **settings):
        for position, program in enumerate(programs):
            yield (
                position,
                Outcome(1 + abs(int(re.search(r"te.split .* by (\d+)", program.text)[1]) - 6.1)),
            )

    monkeypatch.setattr(Measurer, "measure", measure)


@pytest.mark.parametrize(
    ("settings", "inner"),
    [
        ({}, [1, 2, 3, 4, 6, 12]),
        ({"max_factor": 4}, [1, 2, 3, 4]),
        ({"policy": "power2"}, [1, 2, 4, 8]),
        ({"policy": "power2", "no_tail": True}, [1, 2, 4]),
        ({"policy": "verbose"}, [1, 2, 3, 4, 6, 8, 12]),
        ({"filter": lambda split: split.size[-1] % 3 == 0}, [3, 6, 12]),
        ({"policy": "candidate", "candidate": [[-1, 5], [3, 4]]}, [5, 4]),
    ],
)
def test_the_policies_of_a_split(settings, inner):
    task = task_of(lambda cfg, axis: cfg.define_split("tile", axis, num_outputs=2, **settings))
    assert [size[1] for size in values(task, "tile", "size")] == inner


def test_a_split_in_three_makes_loops_of_its_sizes():
    task = task_of(lambda cfg, axis: cfg.define_split("tile", cfg.axis(axis), num_outputs=3), 24)
    sizes = values(task, "tile", "size")
    assert len(sizes) == 30 and "30 configurations" in str(task.config_space)
    loops = stepwell.lower(*task.instantiate(task.config_space.get(sizes.index([-1, 3, 4]))))
    assert re.findall(r"in 0 to (\d+)", str(loops)) == ["2", "3", "4"]
    with pytest.raises(IndexError):
        task.config_space.get(30)


@pytest.mark.parametrize(
    ("policy", "settings", "perms"),
    [
        ("identity", lambda a, b, c: {}, ["012"]),
        ("all", lambda a, b, c: {}, ["012", "021", "102", "120", "201", "210"]),
        ("interval_all", lambda a, b, c: {"lower": 1, "upper": 3}, ["012", "021"]),
        ("candidate", lambda a, b, c: {"candidate": [[c, a, b]]}, ["201"]),
        ("interleave", lambda a, b, c: {"spatial": [[a, b]], "reduce": [[c]]}, ["012", "021"]),
    ],
)
def test_the_policies_of_an_order(policy, settings, perms):
    def define(cfg, axis):
        axes = [*cfg.define_split("s", 1, num_outputs=2), axis]
        cfg.define_reorder("order", axes, policy, **settings(*axes))

    assert ["".join(map(str, p)) for p in values(task_of(define), "order", "perm")] == perms


def test_any_candidate_of_a_knob_survives_its_record(log):
    candidates = [
        True,
        1,
        np.int64(3),
        0.5,
        None,
        "a b",
        [2, 3],
        len,
        lambda: 1,
        lambda: 2,
        object(),
    ]
    seen = []

    def define(cfg, axis):
        cfg.define_knob("any", candidates)
        seen.append(cfg["any"].val)

    task = task_of(define)
    for k, candidate in enumerate(candidates):
        knobs = task.config_space.get(k)._knobs
        write_records(
            log, [Record(task.workload, machine_of(task._task.target), knobs, Outcome(1))]
        )
        with autotvm.apply_history_best(log):
            task._invocation.under_best_record()
        assert seen[-1] is candidate


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda cfg, i: cfg.define_split("t", i), "num_outputs must be"),
        (lambda cfg, i: cfg.define_split("t", i, "factor", num_outputs=2), "mean 'factors'"),
        (lambda cfg, i: cfg.define_split("t", te.var("n"), num_outputs=2), "constant length"),
        (lambda cfg, i: cfg.define_split("t", i, candidate=[[1, 2]]), "go together"),
        (lambda cfg, i: cfg.define_split("t", i, "candidate", candidate=[[1, 0]]), "2 lengths"),
        (lambda cfg, i: cfg.define_knob("t", []), "no candidate is left"),
        (lambda cfg, i: [cfg.define_knob("t", [n]) for n in (1, 2)], "has that name"),
        (lambda cfg, i: cfg.define_reorder("t", [i], "candidate"), "needs `candidate`"),
        (lambda cfg, i: cfg.define_reorder("t", [i], "all", lower=0), "takes no `lower`"),
        (lambda cfg, i: cfg.define_annotate("t", [i], "try_vec"), "define_knob"),
        (lambda cfg, i: cfg.multi_filter(filter=bool), "raise_error"),
        (lambda cfg, i: cfg["t"], "there is no knob 't'"),
    ],
)
def test_a_bad_definition_names_its_line(define, message):
    with pytest.raises(ScheduleError, match=rf"test_autotvm.py:\d+: .*{message}"):
        task_of(define)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: autotvm.get_config(), "only inside"),
        (lambda t: autotvm.template(doubling), "needs a name"),
        (lambda t: autotvm.task.create("test/duoble", (1,), "llvm"), "mean 'test/double'"),
        (lambda t: autotvm.task.create("test/double", (), "llvm"), "missing a required"),
        (lambda t: autotvm.task.create("test/double", (object(),), "llvm"), "could not name"),
        (lambda t: autotvm.LocalBuilder(build_func="ndk"), "not supported"),
        (lambda t: autotvm.LocalRunner(executor=3), "concurrent.futures.Executor"),
        (lambda t: autotvm.measure_option("local", "rpc"), "expected autotvm.measure_option"),
        (lambda t: XGBTuner(t, loss_type="rank-binary"), "unknown loss"),
        (lambda t: RandomTuner([t]), "expected one task"),
        (lambda t: RandomTuner(t, range_idx=(0, 1)), "range_idx"),
        (lambda t: RandomTuner(t).tune(-1, QUICK), "at least 0"),
        (lambda t: log_to_file("log", protocol="pickle"), "always 'json'"),
        (lambda t: relay.op.get("nn.conv2"), "mean 'nn.conv2d'"),
        (
            lambda t: GATuner(t).tune(1, autotvm.measure_option("local", autotvm.RPCRunner("pi"))),
            "no RPC tracker",
        ),
    ],
)
def test_what_cannot_be_honoured_is_refused(call, message, task):
    with pytest.raises(StepwellError, match=message):
        call(task)


def test_the_learned_tuner_without_xgboost(task, monkeypatch):
    monkeypatch.setattr(autotvm.tuner, "has_xgboost", lambda: False)
    with pytest.raises(StepwellError, match=r"stepwell\[xgboost\].*GATuner"):
        XGBTuner(task)


def test_work_is_counted_or_stated(task):
    assert task.flop == 60
    assert task_of(lambda cfg, axis: cfg.add_flop(7)).flop == 7


def test_tensors_as_arguments_name_one_workload():
    @autotvm.template("test/negate")
    def negate(a, scale=2):
        b = -a * scale
        return te.create_schedule(b.op), [a, b]

    given = [(te.placeholder((4,), name="X"),), (("TENSOR", [np.int64(4)], "float32"), 2)]
    first, second = (autotvm.task.create("test/negate", args, "llvm") for args in given)
    assert first.workload == second.workload and first.args == (("TENSOR", (4,), "float32"), 2)


def test_the_fallback_is_plausible_and_valid_and_warns():
    def refuse_eight(cfg, axis):
        cfg.define_split("tile", axis, num_outputs=2)
        if cfg["tile"].size[-1] == 8:
            cfg.raise_error("not eight")

    def limited(cfg, axis):
        cfg.define_split("tile", axis, num_outputs=2)
        assert cfg.is_fallback
        cfg.fallback_split("tile", [-1, 20])
        assert cfg["tile"] == SplitEntity([-1, 16])

    with pytest.warns(StepwellWarning, match=r"no tuning record applies to test/\w+\(64") as caught:
        assert factor_of(double(64)[0]) == 8
        for define, factor in ((refuse_eight, 1), (limited, 16)):
            own = autotvm.template("test/own", lambda size, d=define: doubling(size, d))
            assert factor_of(own(64)[0]) == factor
    assert caught[0].filename == __file__


@pytest.mark.parametrize("kind", [GridSearchTuner, RandomTuner, GATuner, XGBTuner])
def test_tuning_ends_with_the_space_and_its_best_is_applied(kind, task, log, made_up, capsys):
    tuner, batches = kind(task), []
    assert (tuner.best_config, tuner.best_flops) == (None, 0)
    callbacks = [progress_bar(12, "[1] "), log_to_file(log), lambda *given: batches.append(given)]
    tuner.tune(100, QUICK, callbacks=callbacks, si_prefix="M")
    assert tuner.best_config["tile"].size == [-1, 6] and tuner.best_flops == pytest.approx(60 / 1.1)
    assert sum(len(results) for _, _, results in batches) == len(trials_in(log)) == 12
    assert batches[0][0] is tuner and batches[0][1][0].task is task
    assert re.search(r"\[1\] 12/12 .* GFLOPS", capsys.readouterr().out)
    with autotvm.apply_history_best(log) as context, stepwell.target.Target("llvm"):
        assert factor_of(double(size=60)[0]) == 6
        assert context.query(task.target, task.workload) == tuner.best_config
    assert autotvm.apply_history_best(None).query("llvm", task.workload).is_fallback


def test_a_rerun_resumes_from_its_log(task, log, made_up):
    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        RandomTuner(task).tune(5, QUICK, callbacks=[log_to_file(log), interrupt])
    assert len(read_records(log)) == 5
    for trials in (5, 9, 9):
        tuner = RandomTuner(task)
        tuner.load_history(load_from_file(log))  # as the tutorials do, and it must not count twice
        tuner.tune(trials, QUICK, callbacks=[log_to_file(log)])
        assert len({r.knobs["tile"] for r in trials_in(log)}) == len(trials_in(log)) == trials
        assert any(record.verdict is Verdict.KEPT for record in read_records(log))
    tuner.tune(2, QUICK, callbacks=[log_to_file(log)])
    assert len(trials_in(log)) == 11


def test_a_loaded_history_is_not_counted_nor_repeated_but_can_win(task, log, made_up, tmp_path):
    write_records(old := tmp_path / "old", [record_of(task, 6, 1.1, Verdict.KEPT)])
    (tuner := GridSearchTuner(task)).load_history(load_from_file(old))
    tuner.tune(6, QUICK, callbacks=[log_to_file(log)])
    assert [record.knobs["tile"][1] for record in trials_in(log)] == [1, 2, 3, 4, 5, 10]
    with autotvm.apply_history_best(load_from_file(log)):
        assert factor_of(double(60)[0]) == 6


def test_early_stopping_a_stream_and_the_logger(made_up, caplog):
    task, stream = autotvm.task.create("test/double", (5040,), "llvm"), io.StringIO()
    with caplog.at_level(logging.DEBUG, "autotvm"):
        GridSearchTuner(task).tune(60, QUICK, early_stopping=2, callbacks=[log_to_file(stream)])
    assert 8 <= stream.getvalue().count("\n") < 60
    assert "No. 1: tile=-1,1" in caplog.text and "kept: tile=-1,6" in caplog.text


def test_an_exception_costs_one_trial(log, made_up):
    def define(cfg, axis):
        cfg.define_split("tile", axis, num_outputs=2)
        factor = cfg["tile"].size[-1]
        assert factor != 1, "the very first"
        if factor == 2:
            cfg.raise_error("too narrow")
        if factor == 12:
            cfg.define_knob("late", [1])

    GridSearchTuner(task_of(define)).tune(6, QUICK, callbacks=[log_to_file(log)])
    failed = [result for _, result in load_from_file(log) if result.error_no]
    assert {result.error_no for result in failed} == {MeasureErrorNo.INSTANTIATION_ERROR}
    wanted = [r"test_autotvm.py:\d+: AssertionError: the very first", "too narrow", "same knobs"]
    assert all(re.search(w, result.costs[0]) for w, result in zip(wanted, failed, strict=True))


def test_arguments_that_depend_on_a_knob_are_refused(log, made_up):
    @autotvm.template("test/resized")
    def resized():
        (cfg := autotvm.get_config()).define_knob("size", [4, 8])
        return doubling(cfg["size"].val, lambda *_: cfg["size"].val == 8 or cfg.raise_error("no"))

    task = autotvm.task.create("test/resized", (), "llvm")
    with pytest.warns(StepwellWarning, match="all 2 trials .* failed"):
        GridSearchTuner(task).tune(2, QUICK, callbacks=[log_to_file(log)])
    assert "depend on the knobs" in read_records(log)[1].outcome.error


def test_a_record_that_no_longer_fits(task, log, made_up):
    write_records(log, [record_of(task, 7, 0.1, Verdict.KEPT)])
    with autotvm.apply_history_best(log), pytest.raises(RecordError, match="'tile' cannot be -1,7"):
        double(60)
    with pytest.warns(StepwellWarning, match="no longer fit"):
        GridSearchTuner(task).tune(2, QUICK, callbacks=[log_to_file(log)])
    with autotvm.apply_history_best(log):
        assert factor_of(double(60)[0]) == 2


def test_a_log_for_another_target_is_not_resumed_in_silence(task, log, made_up):
    write_records(log, [dataclasses.replace(record_of(task, 6, 1.0), machine="another")])
    with pytest.warns(StepwellWarning, match="another target.*goes on without them"):
        GridSearchTuner(task).tune(1, QUICK, callbacks=[log_to_file(log)])
    assert len(trials_in(log)) == 2


def test_pick_best_loses_no_winner(task, log, tmp_path):
    other, best = autotvm.task.create("test/double", (8,), "llvm"), tmp_path / "best"
    kept, lone = record_of(task, 6, 2.0, Verdict.KEPT), record_of(other, 4, 1.0)
    write_records(log, [record_of(task, 5, 1.0), kept, lone, record_of(other, 2, 3.0)])
    pick_best(log, best)
    pick_best(log, log)
    assert read_records(best) == read_records(log) == [kept, lone]

    write_records(log, [slower := record_of(task, 3, 4.0, Verdict.KEPT)])
    pick_best(log, best)
    assert read_records(best) == [kept, lone]
    write_records(log, [slower, record_of(task, 6, 9.0, Verdict.DROPPED)])
    pick_best(log, best)
    assert read_records(best) == [slower, lone]

    best.write_text("notes")
    with pytest.raises(RecordError):
        pick_best(log, best)
    assert best.read_text() == "notes"


def test_jobs_go_through_the_given_executors(task):
    class Counting(ThreadPoolExecutor):
        jobs = 0

        def submit(self, *args):
            self.jobs += 1
            return super().submit(*args)

    with Counting(1) as builders, Counting(1) as runners:
        runner = autotvm.LocalRunner(min_repeat_ms=0, enable_cpu_cache_flush=True, executor=runners)
        tuner = RandomTuner(task)
        tuner.tune(2, autotvm.measure_option(autotvm.LocalBuilder(executor=builders), runner))
    assert builders.jobs >= 2 and runners.jobs >= 2 and tuner.best_flops > 0


@pytest.mark.sweep
def test_a_template_for_vta_is_scored_in_cycles(log, monkeypatch):
    @autotvm.template("test/vta")
    def increment(rows):
        env, cfg = vta.get_env(), autotvm.get_config()
        a = te.placeholder((rows, env.BATCH, env.BLOCK_OUT), env.acc_dtype, "A")
        loaded = te.compute(a.shape, lambda row, y, x: a[row, y, x], "loaded")
        added = te.compute(a.shape, lambda *i: loaded(*i) + 1, "added")
        b = te.compute(a.shape, lambda *i: added(*i).astype(env.out_dtype), "B")
        cfg.define_split("tile", rows, "candidate", candidate=[[-1, 16], [-1, 256], [-1, rows]])
        s = te.create_schedule(b.op)
        outer, _ = cfg["tile"].apply(s, b, b.op.axis[0])
        for stage in (loaded, added):
            s[stage].set_scope(env.acc_scope)
            s[stage].compute_at(s[b], outer)
        return s, [a, b]

    monkeypatch.setattr(socket, "socket", None)
    with vta.Environment({"LOG_BATCH": 1}) as env:
        task = autotvm.task.create("test/vta", (4096,), env.target, env.target_host)
    runner = autotvm.RPCRunner(env.TARGET, "", 0, timeout=60, module_loader=vta.module_loader())
    tuner = GridSearchTuner(task)
    tuner.tune(3, autotvm.measure_option("local", runner), callbacks=[log_to_file(log)])
    assert any("ACC" in (record.outcome.error or "") for record in read_records(log))

    with env, env.target, autotvm.tophub.context(env.target, extra_files=[log]):
        function = vta.build(*increment(4096))
    shape, device = (4096, 2, 16), stepwell.ext_dev()
    simulator.clear_stats()
    function(*(stepwell.nd.array(np.zeros(shape, dtype), device) for dtype in ("int32", "int8")))
    assert tuner.best_measure_pair[1].costs == (simulator.cycles(),)


def test_the_tasks_of_a_model_are_distinct_and_chosen_by_op():
    mod, params = tune_model.small_network()
    tasks = autotvm.task.extract_from_program(mod, params, "llvm", ops=[relay.op.get("nn.conv2d")])
    assert 1 < len({task.workload for task in tasks}) == len(tasks) < 5
    first = tasks[0]
    assert "conv" in first.name and first.args[2:] == ((2, 2), (1, 1, 1, 1), (1, 1)) and first.flop
    assert str(first.config_space.get(0)) == "the default schedule"
    assert "default" in str(first.config_space)
    assert not autotvm.task.extract_from_program(mod, params, "llvm", ops=["nn.dense"])


def test_a_layer_for_vta_has_the_arguments_that_scripts_print():
    with relay.quantize.qconfig(global_scale=8):
        (task,) = autotvm.task.extract_from_program(tune_vta_layer.layer(), {}, "vta")
    data, weight = (("TENSOR", s, "int8") for s in ((1, 16, 14, 14, 1, 16), (32, 16, 1, 1, 16, 16)))
    assert task.args[:3] == (data, weight, (2, 2))


def test_the_example_of_a_template(log, capsys):
    tune_template.main(["--trials", "2", "--size", "48", "--log", str(log)])
    assert capsys.readouterr().out.count("GFLOP/s") == 2 and len(trials_in(log)) == 2


@pytest.mark.parametrize("one_layer", [True, pytest.param(False, marks=pytest.mark.sweep)])
def test_the_example_of_a_model(one_layer, log, tmp_path, capsys):
    model, _ = single_op("Conv", normal(1, 8, 8, 8), normal(16, 8, 1, 1))
    onnx.save(model, path := tmp_path / "m.onnx")
    tune_model.main(["--trials", "1", "--log", str(log), *["--onnx", str(path)] * one_layer])
    assert "Untuned" in capsys.readouterr().out
    assert trials_in(log) and not any(record.outcome.error for record in read_records(log))


def test_the_example_of_a_layer_for_vta(log, capsys):
    tune_vta_layer.main(["--trials", "2", "--log", str(log)])
    found = re.search(r"Untuned ([\d,]+) cycles, tuned ([\d,]+)", capsys.readouterr().out)
    before, after = (int(count.replace(",", "")) for count in found.groups())
    assert {record.outcome.rival_time for record in read_records(log)} == {before}
    assert after == min(before, *(record.outcome.time for record in trials_in(log)))
