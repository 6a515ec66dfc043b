"""Running the searches of some tasks, from their earlier records to their verdicts."""

import math
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from stepwell.auto_scheduler._options import TuningOptions
from stepwell.auto_scheduler._policies import SketchPolicy
from stepwell.support.errors import StepwellWarning
from stepwell.targets.history import History
from stepwell.targets.record_files import RecordWriter
from stepwell.targets.records import Record
from stepwell.tuning import report
from stepwell.tuning.kernel_tasks import KernelTask
from stepwell.tuning.measurer import Measurer
from stepwell.tuning.scheduler import TaskScheduler
from stepwell.tuning.search import Listener, Search
from stepwell.tuning.tasks import Task
from stepwell.tuning.whole_model import Limits, Model, ModelTuning


class Entry(NamedTuple):
    task: Task
    model: Model | None
    """The one that the task is a kernel of."""
    policy: SketchPolicy
    weight: float
    """How often it is called."""


class _Progress:
    """Prints a line for each new best."""

    def __init__(self, searches: Sequence[Search], trials: int) -> None:
        self._searches, self._trials = searches, trials
        self._best = {search.task.workload: search.best_cost for search in searches}
        self._flops = {search.task.workload: search.task.flops for search in searches}

    def __call__(self, record: Record) -> None:
        outcome, workload = record.outcome, record.workload
        if record.verdict or outcome.time is None or outcome.cost >= self._best[workload]:
            return
        self._best[workload], done = outcome.cost, sum(len(s.trials) for s in self._searches)
        line = f"trial {done} of {self._trials}: {workload.name}: {outcome.time * 1000:.4g} ms"
        if flops := self._flops[workload]:
            line += f", {flops / outcome.time / 1e9:.1f} GFLOP/s"
        print(line + f", {outcome.cost:.2f} of its default" * bool(outcome.rival_time), flush=True)


class _Models:
    """The models that the tasks are kernels of, profiled."""

    def __init__(
        self, entries: Sequence[Entry], searches: Sequence[Search], measurer: Measurer
    ) -> None:
        self.weights = {
            search: entry.weight for search, entry in zip(searches, entries, strict=True)
        }
        self.groups: list[tuple[ModelTuning, list[KernelTask], list[Search]]] = []
        for model in {id(e.model): e.model for e in entries if e.model is not None}.values():
            own = [s for s, entry in zip(searches, entries, strict=True) if entry.model is model]
            tasks = [search.task for search in own if isinstance(search.task, KernelTask)]
            self.groups.append((tuning := ModelTuning(model, tasks, measurer), tasks, own))
            for search in own:  # its costs are shares of its default's time
                seconds = tuning.time_of(search.task.workload.key)
                self.weights[search] *= seconds / search.task.calls
                search.is_exhausted = not seconds


def _pass_on_winners(earlier: History, entries: Sequence[Entry], writer: RecordWriter) -> None:
    """New trials lose to a preloaded winner, so a file without it would give a worse schedule."""
    for task in (entry.task for entry in entries):
        winner = earlier.winner(task.workload, task.target)
        if winner is not None and winner not in writer.existing:
            writer(winner)


def run_searches(
    entries: Sequence[Entry],
    options: TuningOptions,
    patience: int | None,
    loaded: Sequence[Record] = (),
) -> None:
    """Trials in the files being written count towards the limit, unless they are also loaded."""
    writers = [RecordWriter(callback.filename) for callback in options.measure_callbacks]
    loaded = [*loaded, *(record for entry in entries for record in entry.policy._known())]
    given = {record.to_line(): record for record in loaded}
    existing = {record.to_line(): record for writer in writers for record in writer.existing}
    earlier = [*(r for line, r in given.items() if line not in existing), *existing.values()]
    records, history = list(earlier), History(earlier)
    for target in dict.fromkeys(entry.task.target for entry in entries):
        history.warn_if_foreign(target, while_tuning=True)
    for writer in writers:
        _pass_on_winners(history, entries, writer)
    listeners: list[Listener] = [*writers, records.append]
    searches = [
        Search(entry.task, entry.policy._tuner(entry.task.space, number), listeners)
        for number, entry in enumerate(entries)
    ]
    for search in searches:
        search.resume(earlier)
    trials = options.num_measure_trials
    trials += sum(trial.to_line() in given for search in searches for trial in search.trials)
    if options.verbose:
        listeners.append(_Progress(searches, trials))
        if done := sum(len(search.trials) for search in searches):
            print(f"resuming after {done} trials")
    with options._measurer() as measurer:
        for entry in entries:
            measurer.check_target(entry.task.target)
        models = _Models(entries, searches, measurer)
        TaskScheduler(searches, list(models.weights.values())).run(measurer, trials, patience)
        for tuning, tasks, own in models.groups:
            times = tuning.confirm(own, earlier, Limits())
            if options.verbose:
                print(report.closing_table(tasks, History(records), times))
        for search, entry in zip(searches, entries, strict=True):
            if entry.model is None:
                _confirm(search, measurer, options)
    if options.verbose and (line := report.failures(records)):
        print(line)


def _confirm(search: Search, measurer: Measurer, options: TuningOptions) -> None:
    winner, name = search.confirm(measurer), search.task.workload.name
    if search.trials and search.best_cost == math.inf:
        message = f"every trial of {name} failed; the last one in {search.trials[-1].outcome.error}"
        warnings.warn(message, StepwellWarning, stacklevel=4)
    elif options.verbose and winner is not None and winner.outcome.time is not None:
        print(f"{name}: {winner.outcome.time * 1000:.4g} ms after {len(search.trials)} trials")
