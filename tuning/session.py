"""One run of `stepwell tune`, from its settings to its records and its report."""

import contextlib
import math
import os
import re
import sys
import time
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from stepwell.dialects.module import target_of
from stepwell.runtime.rpc.link import Remote
from stepwell.runtime.trials.models import WHOLE
from stepwell.runtime.trials.rounds import Timing
from stepwell.support.errors import StepwellError, StepwellWarning
from stepwell.support.files import PathLike, check_writable, refuse_overwriting, write_text
from stepwell.targets.history import History
from stepwell.targets.record_files import RecordWriter, read_records
from stepwell.targets.records import Record, machine_of
from stepwell.targets.target import CpuTarget, parse_target
from stepwell.tuning import plot, report
from stepwell.tuning.cluster import Cluster
from stepwell.tuning.kernel_tasks import KernelTask, kernel_tasks
from stepwell.tuning.measurer import Measurer
from stepwell.tuning.search import Listener, Search
from stepwell.tuning.sketch_space import sketch_space
from stepwell.tuning.tuners import tuner_named
from stepwell.tuning.whole_model import Limits, Model, ModelTuning

DEFAULT_TRIALS = 1000
_TASK_RANGE = re.compile(r"([0-9]+)(?:-([0-9]+))?")


@dataclass(frozen=True)
class Settings:
    output: PathLike
    prior: PathLike | None = None
    """Records to start from, whose trials do not count towards `trials`."""
    plot: PathLike | None = None
    trials: int | None = None
    time_budget: float | None = None
    early_stopping: int | None = None
    tuner: str | None = None
    sketches: bool = False
    tasks: str = "all"
    timing: Timing = field(default_factory=Timing)
    parallel: int | None = None
    cluster: str | None = None
    remote: Remote | None = None
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        for name, least in (("trials", 0), ("early_stopping", 1), ("parallel", 1)):
            if (value := getattr(self, name)) is not None and value < least:
                raise StepwellError(
                    f"{name.replace('_', ' ')} must be at least {least}, not {value}"
                )
        if self.time_budget is not None and not self.time_budget > 0:
            raise StepwellError(f"the time budget must be above 0, not {self.time_budget:g}")
        if self.cluster is not None and self.remote is not None:
            raise StepwellError("candidates are timed on a cluster or on a remote device, not both")
        if not self.only_lists:
            for path in filter(None, (self.output, self.plot)):
                check_writable(path)
            refuse_overwriting(self.plot, self.prior)
            if self.plot and os.path.realpath(self.plot) == os.path.realpath(self.output):
                raise StepwellError(f"the plot would overwrite the records in '{self.output}'")

    @property
    def only_lists(self) -> bool:
        return self.tasks in ("list", "help")


def _chosen(text: str, count: int) -> list[int]:
    if text == "all":
        return list(range(count))
    numbers: list[int] = []
    for part in text.split(","):
        match = _TASK_RANGE.fullmatch(part.strip())
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last < count:
            raise StepwellError(
                f"cannot read the tasks '{text}': give 'all', 'list', or numbers from 0 to "
                f"{count - 1}, as in 0,2-4"
            )
        numbers += range(first, last + 1)
    return sorted(set(numbers))


@contextlib.contextmanager
def _measuring(settings: Settings, target: CpuTarget) -> Iterator[Measurer]:
    if settings.cluster is None:
        with Measurer(settings.timing, settings.parallel, remote=settings.remote) as measurer:
            measurer.check_target(target)
            is_timed_here = not (target.vta or target.gpu or settings.remote)
            if is_timed_here and target.cpu != (own := parse_target("llvm").cpu):
                message = f"the code is for {target.cpu}, but is timed on this machine's {own}"
                warnings.warn(message, StepwellWarning, stacklevel=3)
            yield measurer
        return
    with Cluster(settings.cluster, target) as cluster:
        parallel = settings.parallel or cluster.build_slots
        with Measurer(
            settings.timing, parallel, builders=cluster.builders, runners=cluster.runners
        ) as measurer:
            measurer.check_target(target)
            yield measurer


def _adopted(
    prior: Sequence[Record], existing: Sequence[Record], target: CpuTarget
) -> list[Record]:
    """The prior records, in the form in which they join those of the output.

    The last verdict prevails, but the two files' winners have never met. So where the output has
    records of its own, the prior winner comes as a trial, and has to win again.
    """
    lines, present = ({record.to_line() for record in own} for own in (prior, existing))
    contested = {record.workload for record in existing if record.to_line() not in lines}
    history, adopted = History(prior), []
    for record in prior:
        if not record.verdict or record.workload not in contested or record.to_line() in present:
            adopted.append(record)
        elif record is history.winner(record.workload, target):
            adopted.append(replace(record, verdict=None))
    return adopted


def _open_records(
    settings: Settings, tasks: Sequence[KernelTask], target: CpuTarget
) -> tuple[RecordWriter, list[Record], list[Record]]:
    """The output, this model's records in it, and those of them that are the prior file's."""
    prior = [] if settings.prior is None else read_records(settings.prior)
    writer = RecordWriter(settings.output)
    History(writer.existing, f"'{settings.output}'").warn_if_foreign(target, while_tuning=True)
    if settings.prior is None or os.path.samefile(settings.prior, settings.output):
        prior = []
    History(prior, f"'{settings.prior}'").warn_if_foreign(target, while_tuning=True)
    own = {(task.workload, machine_of(target)) for task in tasks}
    prior, existing = (
        [record for record in records if (record.workload, record.machine) in own]
        for records in (prior, writer.existing)
    )
    # They are copied, so that the output alone is enough for a compile.
    prior, present = _adopted(prior, existing, target), {record.to_line() for record in existing}
    for record in (missing := [r for r in prior if r.to_line() not in present]):
        writer(record)
    return writer, existing + missing, prior


def tune(model: Model, settings: Settings) -> None:
    target, tuner = target_of(model.module), tuner_named(settings.tuner)
    tasks = kernel_tasks(model.module, model.options, sketch_space if settings.sketches else None)
    if not tasks:
        raise StepwellError(
            f"the model has no kernel with a choice of schedules for '{target.text}'"
        )
    if settings.only_lists:
        with _measuring(settings, target) as measurer:
            print(report.task_table(tasks, ModelTuning(model, tasks, measurer).profile))
        return
    listeners: list[Listener] = []
    searches = [
        Search(tasks[number], tuner(tasks[number].space, number), listeners)
        for number in _chosen(settings.tasks, len(tasks))
    ]
    with _measuring(settings, target) as measurer:
        writer, records, prior = _open_records(settings, tasks, target)
        tuning, earlier = ModelTuning(model, tasks, measurer), list(records)
        estimate = report.Estimate(tuning.profile)
        for record in records:
            estimate(record)
        for search in searches:
            search.resume(records)
        lines = {record.to_line() for record in prior}
        given = sum(trial.to_line() in lines for search in searches for trial in search.trials)
        done = sum(len(search.trials) for search in searches) - given
        trials = settings.trials
        if trials is None and settings.time_budget is None:
            trials = DEFAULT_TRIALS
        limits = Limits(
            math.inf if trials is None else trials + given,
            settings.early_stopping,
            settings.started + (settings.time_budget or math.inf),
        )
        resuming = f", resuming after {done} trials" * bool(done)
        print(f"{len(searches)} tasks for {machine_of(target)}{resuming}", file=sys.stderr)
        with report.ProgressBar(estimate, done, trials) as bar:
            listeners += [writer, records.append, estimate, bar]
            tuning.search(searches, limits)
        if not any(search.trials for search in searches) and trials != 0:
            message = "no trial was made: the time went on building and profiling the model"
            warnings.warn(message, StepwellWarning, stacklevel=2)
        print("timing the winners again, alone and inside the model", file=sys.stderr)
        times = tuning.confirm(searches, earlier, limits)
    print(report.closing_table(tasks, History(records), times))
    if line := report.failures(records):
        print(line)
    if settings.plot is not None:
        unit, scale = report.scale_of(times[WHOLE].unit)
        curve = [scale * value for value in estimate.curve]
        write_text(settings.plot, plot.draw(curve, curve[0] * times[WHOLE].cost, unit))
