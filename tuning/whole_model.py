"""Tuning a model: profile it, search where the time is, and keep what wins inside the model."""

import math
import time
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp

from stepwell.dialects.module import target_of
from stepwell.dialects.relay.control import LoopOp
from stepwell.lowering.pipelines import Options
from stepwell.runtime.trials.models import WHOLE, BuiltModel, Race
from stepwell.support.errors import RunError, StepwellWarning
from stepwell.support.outcomes import Outcome
from stepwell.support.tables import abridged
from stepwell.targets.history import History
from stepwell.targets.records import Record, Verdict, machine_of
from stepwell.tuning.isolation import Failure
from stepwell.tuning.kernel_tasks import KernelTask
from stepwell.tuning.measurer import Measurer
from stepwell.tuning.scheduler import TaskScheduler
from stepwell.tuning.search import Playoff, Search, wins

_RACE_TIMEOUT = 1800
_OPEN_LOOP_TIMEOUT = 120
"""On random inputs, a loop with no limit may never end."""
_PROFILE_SECONDS = 0.3
_RUNS_PER_RACE = 2000
_LEAST_RACE_SECONDS, _MOST_RACE_SECONDS = 0.3, 14
_PLAYOFF_SECONDS = 1.1
"""About what one task's finalists take."""


class Model(NamedTuple):
    module: ModuleOp
    """At the fused level."""
    options: Options
    build: Callable[[History | None], BuiltModel]


@dataclass(frozen=True)
class Limits:
    trials: float = math.inf
    """In all, earlier ones included."""
    early_stopping: int | None = None
    deadline: float = math.inf
    """By `time.monotonic()`, for everything."""


class ModelTuning:
    """Making one profiles the untuned model."""

    def __init__(self, model: Model, tasks: Sequence[KernelTask], measurer: Measurer) -> None:
        self._model, self._measurer, self._target = model, measurer, target_of(model.module)
        self._groups = {name: task.workload.key for task in tasks for name in task.kernel_names}
        is_open = any(isinstance(op, LoopOp) and op.limit is None for op in model.module.walk())
        self._timeout = _OPEN_LOOP_TIMEOUT if is_open else _RACE_TIMEOUT
        start = time.monotonic()
        self._default = model.build(None)
        if isinstance(profile := self._race([self._default], _PROFILE_SECONDS), Failure):
            raise RunError(f"the untuned model does not run on random inputs: {profile.reason}")
        self.profile, self._setup_seconds = profile, time.monotonic() - start
        if idle := [task for task in tasks if not self.time_of(task.workload.key)]:
            names = abridged([name for task in idle for name in task.kernel_names])
            message = f"kernels that random inputs do not reach are not tuned: {names}"
            warnings.warn(message, StepwellWarning, stacklevel=2)

    def _race(self, models: Sequence[BuiltModel], seconds: float) -> dict[str, Outcome] | Failure:
        job = Race(models, self._groups, self._target.cores, seconds)
        return self._measurer.run(job, self._timeout)

    def time_of(self, key: str) -> float:
        """Untuned, for all of a workload's calls, or for `WHOLE`."""
        return self.profile[key].time or 0

    def reached(self, searches: Sequence[Search]) -> list[Search]:
        """Those whose kernels run, so that a winner can be confirmed inside the model."""
        return [search for search in searches if self.time_of(search.task.workload.key)]

    def _race_seconds(self, seconds_left: float) -> float:
        wanted = min(_RUNS_PER_RACE * self.time_of(WHOLE), _MOST_RACE_SECONDS)
        return max(min(wanted, seconds_left / 8), _LEAST_RACE_SECONDS)

    def search(self, searches: Sequence[Search], limits: Limits) -> None:
        """It stops in time for `confirm`."""
        searches = self.reached(searches)
        left = limits.deadline - (now := time.monotonic())
        playoffs = min(_PLAYOFF_SECONDS * len(searches), left / 5)
        reserve = playoffs + 2 * (self._setup_seconds + self._race_seconds(left))
        weights = [self.time_of(search.task.workload.key) for search in searches]
        TaskScheduler(searches, weights).run(
            self._measurer,
            limits.trials,
            limits.early_stopping,
            now + max(left - reserve, left / 3),
        )

    def confirm(
        self, searches: Sequence[Search], earlier: Sequence[Record], limits: Limits
    ) -> Mapping[str, Outcome]:
        """Give the verdicts. Returns the tuned model's times, beside those of the untuned one.

        A finalist must beat the default alone, then inside the model, and at last the model as a
        whole must be faster.
        """
        playoffs = {search: search.playoff(self._measurer) for search in self.reached(searches)}
        hopeful = {search: playoff for search, playoff in playoffs.items() if playoff.best}
        losers: dict[Search, Outcome] = {}
        seconds = self._race_seconds(2.5 * (limits.deadline - time.monotonic()))
        result = self._try(hopeful, earlier, seconds)
        if not isinstance(result, Failure):
            losers = {s: o for s in hopeful if not wins(o := result[s.task.workload.key])}
            if losers:
                hopeful = {s: playoff for s, playoff in hopeful.items() if s not in losers}
                result = self._try(hopeful, earlier, seconds)
        if hopeful and (isinstance(result, Failure) or result[WHOLE].cost >= 1):
            reason = result.reason if isinstance(result, Failure) else "it is no faster"
            message = f"the model with the new schedules is not kept: {reason}"
            warnings.warn(message, StepwellWarning, stacklevel=2)
            losers |= dict.fromkeys(hopeful, Outcome(error=f"in the model: {reason}"))
            result = self._try(hopeful := {}, earlier, seconds)
        if isinstance(result, Failure):
            raise RunError(f"the model fails with the winners of earlier records: {result.reason}")
        for search, playoff in playoffs.items():
            last = _per_call(losers.get(search) or result[search.task.workload.key], playoff)
            if search in hopeful and last.rival_time and last.cost < 1:
                search.judge(playoff, last)
            else:
                search.judge(playoff.lost(last))
        return result

    def _try(
        self, hopeful: Mapping[Search, Playoff], earlier: Sequence[Record], seconds: float
    ) -> dict[str, Outcome] | Failure:
        """Race the untuned model against the one that keeping these would give."""
        machine, records = machine_of(self._target), [r for r in earlier if r.verdict]
        for search, playoff in hopeful.items():
            assert playoff.best is not None
            records.append(Record(search.task.workload, machine, *playoff.best, Verdict.KEPT))
        history = History(record for record in records if record.machine == machine)
        if not any(
            record.workload.key in self.profile and history.winner(record.workload, self._target)
            for record in history.records
        ):
            return self.profile
        return self._race([self._default, self._model.build(history)], seconds)


def _per_call(outcome: Outcome, playoff: Playoff) -> Outcome:
    """The ratio inside the model, on the scale of one call, however often a loop repeats it."""
    if not outcome.rival_time or playoff.best is None:
        return outcome
    default = playoff.best[1].rival_time or 0
    return replace(outcome, time=outcome.cost * default, rival_time=default)
