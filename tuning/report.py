"""What a person sees of a model's tuning: its tasks, its progress, and before and after."""

import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Self

from tqdm import tqdm

from stepwell.runtime.trials.models import WHOLE
from stepwell.support.outcomes import Outcome, Unit
from stepwell.support.tables import abridged, format_table
from stepwell.targets.history import History
from stepwell.targets.knobs import format_knobs
from stepwell.targets.records import Record
from stepwell.tuning.kernel_tasks import KernelTask

_DETAILS = re.compile(r"(?<=wrong result):.*|\n.*", re.DOTALL)
_LOG_SECONDS = 30
"""Where the bar cannot be redrawn, it is printed this often."""


def scale_of(unit: Unit) -> tuple[str, float]:
    """How a model's times are shown."""
    return ("ms", 1000) if unit is Unit.SECONDS else ("kcycles", 0.001)


def task_table(tasks: Sequence[KernelTask], profile: Mapping[str, Outcome]) -> str:
    rows: list[Sequence[object]] = [("task", "share", "calls", "schedules", "workload", "nodes")]
    for number, task in enumerate(tasks):
        share = (profile[task.workload.key].time or 0) / (profile[WHOLE].time or 1)
        size = "many" if task.space.size is None else f"{task.space.size:,}"
        name, nodes = task.workload.name, abridged(task.nodes, 2)
        rows.append((number, f"{share:.1%}", task.calls, size, name, nodes))
    return format_table(rows, ">>>><<")


def closing_table(
    tasks: Sequence[KernelTask], history: History, times: Mapping[str, Outcome]
) -> str:
    """The tasks that have records. Times are for all their calls, inside the model."""
    unit, scale = scale_of(times[WHOLE].unit)

    def cells(outcome: Outcome) -> list[str]:
        before, after = ((time or 0) * scale for time in (outcome.rival_time, outcome.time))
        return [f"{before:.3f}", f"{after:.3f}", f"{outcome.cost - 1:+.1%}"]

    header = ("task", "calls", "trials", f"before ({unit})", f"after ({unit})", "change")
    rows: list[Sequence[object]] = [(*header, "workload", "schedule")]
    total = 0
    for number, task in enumerate(tasks):
        if trials := sum(not r.verdict for r in history.of(task.workload, task.target)):
            winner, total = history.winner(task.workload, task.target), total + trials
            schedule = format_knobs(winner.knobs) if winner else "default"
            shown = cells(outcome := times[task.workload.key])
            shown[1:] = shown[1:] if winner and outcome.time else ["", ""]
            rows.append((number, task.calls, trials, *shown, task.workload.name, schedule[:80]))
    rows.append(("", "", total, *cells(times[WHOLE]), WHOLE, ""))
    return format_table(rows, ">>>>>><<")


def failures(records: Sequence[Record]) -> str:
    """A line on the trials that failed; empty if none did."""
    errors = [r.outcome.error for r in records if r.outcome.error and not r.verdict]
    kinds = Counter(_DETAILS.sub("", error)[:70] for error in errors)
    listed = "; ".join(f"{count} x {kind}" for kind, count in kinds.most_common(3))
    return f"{len(errors)} of the trials failed ({listed})" if errors else ""


class Estimate:
    """The model's time by each task's best trial so far. Call it with each record."""

    def __init__(self, profile: Mapping[str, Outcome]) -> None:
        self._profile, self._best = profile, dict[str, float]()
        self.curve = [profile[WHOLE].time or 0.0]
        """Before the first trial, and after each."""

    def __call__(self, record: Record) -> None:
        if record.verdict is None and (key := record.workload.key) in self._profile:
            gain = max(self._best.get(key, 1.0) - record.outcome.cost, 0)
            self._best[key] = self._best.get(key, 1.0) - gain
            self.curve.append(self.curve[-1] - gain * (self._profile[key].time or 0))


class ProgressBar:
    """Call it with each record, after the estimate."""

    def __init__(self, estimate: Estimate, done: int, total: int | None) -> None:
        self._estimate, interval = estimate, 0.2 if sys.stderr.isatty() else _LOG_SECONDS
        self._bar = tqdm(
            desc="tuning",
            total=None if total is None else max(total, done),
            initial=done,
            unit=" trials",
            mininterval=interval,
            maxinterval=10 * interval,
            smoothing=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._bar.close()

    def __call__(self, record: Record) -> None:
        if record.verdict is None:
            curve = self._estimate.curve
            change = curve[-1] / (curve[0] or 1) - 1
            self._bar.set_postfix_str(f"best so far {change:+.1%}, unconfirmed", refresh=False)
            self._bar.update()
