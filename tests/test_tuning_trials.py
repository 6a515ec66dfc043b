"""Measuring: faults cost one trial, outputs are checked, and only real winners are kept."""

import ctypes
import functools
import math
import os
import time

import numpy as np
import pytest

from stepwell import te
from stepwell.runtime.trials.arguments import information, mismatch, poison
from stepwell.runtime.trials.rounds import Timing
from stepwell.support.outcomes import Outcome
from stepwell.targets.history import History
from stepwell.targets.records import Verdict
from stepwell.targets.target import parse_target
from stepwell.te._function import to_module
from stepwell.tuning.isolation import Failure, Role, run_isolated
from stepwell.tuning.measurer import Measurer
from stepwell.tuning.scheduler import TaskScheduler
from stepwell.tuning.search import Search
from stepwell.tuning.space import ProductSpace
from stepwell.tuning.tasks import FunctionTask, named_workload
from stepwell.tuning.tuners import GridTuner


def test_a_crash_or_a_hang_costs_one_job():
    def run(job, timeout=60):
        return run_isolated(job, Role.BUILDING, timeout)

    assert "Segmentation fault" in run(functools.partial(ctypes.string_at, 1)).reason
    assert run(functools.partial(time.sleep, 60), 0.1) == Failure("timed out after 0.1 s")
    worker = run(os.getpid)
    assert run(functools.partial(math.sqrt, -1)) == Failure("ValueError: math domain error")
    assert run(os.getpid) == worker != os.getpid()


def logarithms(knobs):
    """The log of a negative input is NaN, which would hide a fault."""
    a = te.placeholder((64,), name="a")
    b = te.compute((64,), lambda i: te.log(a[i] - 0.05) * (2 if knobs.get("wrong") else 1))
    schedule = te.create_schedule(b.op)
    _, inner = schedule[b].split(b.op.axis[0], knobs.get("factor", 1))
    schedule[b].vectorize(inner)
    return to_module(schedule, [a, b], "f")


def task_of(options, name="logarithms"):
    space, target = ProductSpace(options), parse_target("llvm")
    return FunctionTask(named_workload(name), target, space, logarithms, logarithms({}))


def test_a_wrong_or_illegal_candidate_is_recorded_as_failed_and_never_wins():
    task = task_of({"factor": [4, 0], "wrong": [1, 0]})
    search = Search(task, GridTuner(task.space))
    with Measurer(Timing(1, 1, 0), 1) as measurer:
        search.run(measurer, 10)
        winner = search.confirm(measurer)
    errors = {tuple(r.knobs.values()): r.outcome.error for r in search.trials}
    assert errors[4, 1].startswith("wrong result") and errors[4, 0] is None
    assert errors[0, 0].startswith("scheduling") and len(errors) == 4
    assert winner.knobs == {"factor": 4, "wrong": 0} and winner.outcome.time > 0


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool"])
def test_an_element_that_is_not_written_is_noticed(dtype):
    expected = np.array([0, 1, np.nan if dtype == "float32" else 0, 1]).astype(dtype)
    poison(output := expected.copy(), expected)
    assert "4 of the 4" in mismatch([output], [expected], 1e-4)
    assert mismatch([expected.copy()], [expected], 1e-4) is None


def test_float16_may_round_the_other_way_but_no_more():
    expected = np.array([1, 0.3], np.float16)
    rounded = np.nextafter(expected, np.float16(2))
    assert mismatch([rounded], [expected], 1e-4) is None
    assert mismatch([rounded], [expected], 0) and mismatch([expected + 0.01], [expected], 1e-4)


def test_a_size_that_depends_on_data_must_match():
    assert "shape [1], and should have [3]" in mismatch([np.ones(1)], [np.ones(3)], 1e-4)


def test_a_constant_or_undefined_output_tells_nothing():
    assert information([np.zeros(99)]) == information([np.full(99, np.nan)]) == 0
    assert information([np.arange(99.0)]) > 0.9


class Scripted:
    """Stands in for the machine. `cost(task, factor, care)` is the ratio to the default."""

    batch_size, parallel = 4, 1

    def __init__(self, cost):
        self._cost = cost

    def measure(self, task, programs, care=1, **_):
        for position, program in enumerate(programs):
            factor = task.factors[program.digest]
            yield position, Outcome(self._cost(task, factor, care), 1.0, 0.005)


def search_with_default(factors, name="logarithms"):
    task = task_of({"factor": [None, *factors]}, name)
    task.has_default = True
    task.factors = {task.program({"factor": factor}).digest: factor for factor in factors}
    return Search(task, GridTuner(task.space))


@pytest.mark.parametrize(("second_time", "wanted"), [({2: 1.02, 4: 0.9}, 4), ({2: 1, 4: 0.995}, 0)])
def test_a_lucky_trial_is_not_kept(second_time, wanted):
    measurer = Scripted(lambda _, f, care: (second_time if care > 1 else {2: 0.5, 4: 0.9, 8: 2})[f])
    search = search_with_default([2, 4, 8])
    search.run(measurer, 10)
    winner = search.confirm(measurer)
    assert (winner.knobs["factor"] if winner else 0) == wanted
    dropped = {r.knobs["factor"] for r in search.records if r.verdict is Verdict.DROPPED}
    assert dropped == {2, 4} - {wanted}
    count = len(search.records)
    assert search.confirm(measurer) == winner and len(search.records) == count


def test_a_later_search_must_beat_the_winner_that_stands():
    measurer = Scripted(lambda _, factor, care: {2: 0.7, 4: 0.8 if care > 1 else 0.6}[factor])
    first, second = search_with_default([2, 4]), search_with_default([2, 4])
    first.run(measurer, 1)
    first.confirm(measurer)
    second.resume(first.records)
    second.run(measurer, 2)
    second.confirm(measurer)
    assert [trial.knobs["factor"] for trial in second.trials] == [2, 4]
    assert History(second.records).winner(first.task.workload, first.task.target).knobs == {
        "factor": 2
    }


def test_an_interrupted_search_of_another_space_is_confirmed_too():
    measurer = Scripted(lambda _, factor, care: {2: 0.7, 4: 0.8}[factor])
    first, second = search_with_default([2]), search_with_default([4])
    second.task.factors |= first.task.factors
    first.run(measurer, 1)
    first.record({"factor": 0}, Outcome(0.1, 1.0))  # as if it had once been legal
    second.resume(first.records)
    second.run(measurer, 1)
    assert second.confirm(measurer).knobs == {"factor": 2}


def test_trials_go_where_the_time_is_and_stop_early():
    heavy, light = (search_with_default(range(2, 30), name) for name in ("heavy", "light"))
    scheduler, measurer = TaskScheduler([light, heavy], [1, 3]), Scripted(lambda *_: 1.1)
    scheduler.run(measurer, 28)
    assert scheduler.trials == 28 and len(heavy.trials) >= 4 * len(light.trials) > 0
    scheduler.run(measurer, 99, early_stopping=8)
    assert len(light.trials) == 8
