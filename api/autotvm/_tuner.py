"""The loop of `tune`: resume, search, tell the callbacks, and confirm."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import statistics
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from stepwell.autotvm._config import ConfigEntity
from stepwell.autotvm._task import Task
from stepwell.autotvm._trials import MeasureInput, MeasureResult, Pair, pair_from, record_from
from stepwell.autotvm.measure import measurer_for
from stepwell.support.errors import StepwellError, StepwellWarning, suggest
from stepwell.support.files import PathLike
from stepwell.support.outcomes import Outcome, Unit
from stepwell.targets.history import History
from stepwell.targets.knobs import format_knobs
from stepwell.targets.record_files import read_records
from stepwell.targets.records import Record, Verdict
from stepwell.tuning import tuners
from stepwell.tuning.search import Listener, Search

Callback = Callable[["Tuner", Sequence[MeasureInput], Sequence[MeasureResult]], object]
_PREFIXES = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_logger = logging.getLogger("autotvm")


def check_prefix(si_prefix: str) -> None:
    if si_prefix not in _PREFIXES:
        raise StepwellError(f"unknown si_prefix '{si_prefix}'" + suggest(si_prefix, _PREFIXES))


def speed_text(outcome: Outcome, flop: float, si_prefix: str) -> str:
    if outcome.time is None:
        return "failed"
    if outcome.unit is Unit.CYCLES:
        text = f"{outcome.time:,.0f} cycles"
    elif flop:
        text = f"{flop / outcome.time / _PREFIXES[si_prefix]:.2f} {si_prefix}FLOPS"
    else:
        text = f"{outcome.time * 1e3:.4g} ms"
    return f"{text}, {1 / outcome.cost:.2f}x the default" if outcome.rival_time else text


class Follower(ABC):
    """A callback that hears of each record at once, verdicts too, and not only of batches."""

    def earlier(self) -> Sequence[Record]:
        """What to resume from."""
        return ()

    @abstractmethod
    def following(self, tuner: Tuner) -> contextlib.AbstractContextManager[Listener]:
        """Open for the length of a `tune`."""

    @abstractmethod
    def __call__(
        self, tuner: Tuner, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]
    ) -> None:
        """For when another callback passes a batch on."""


class Tuner:
    def __init__(self, task: Task, strategy: Callable[..., tuners.Tuner], seed: int) -> None:
        if not isinstance(task, Task):
            raise StepwellError(
                f"expected one task from autotvm.task.create or extract_from_program, not {task!r}"
            )
        self.task, self._search = task, Search(task._task, strategy(task._task.space, seed))
        self._history: list[Record] = []
        self._known: set[str] = set()
        """The lines of the search's records, since a file may be read more than once."""
        self._done = self._promised = 0
        """Trials that count towards `n_trial`, and how many of them earlier calls asked for."""
        self._is_confirmed = False

    def load_history(self, data_set: Iterable[Pair] | PathLike, min_seed_records: int = 0) -> None:
        """Learn from this task's trials among these. They do not count towards `n_trial`."""
        if isinstance(data_set, str | os.PathLike):
            self._history += read_records(data_set)
        else:
            self._history += map(record_from, data_set)

    def _own(self, records: Iterable[Record]) -> Sequence[Record]:
        task = self._search.task
        history = History(records, "the log")
        history.warn_if_foreign(task.target, while_tuning=True)
        own = history.of(task.workload, task.target)
        if task.has_default or all(record.knobs in task.space for record in own):
            return own
        warnings.warn(
            f"some records of {task.workload.name} no longer fit its template, and are passed over",
            StepwellWarning,
            stacklevel=4,
        )
        # Their verdicts may have gone to a configuration that is no more.
        return [record for record in own if record.knobs in task.space and not record.verdict]

    def _resume(self, logged: Iterable[Record]) -> None:
        search, before = self._search, len(self._search.trials)
        for record in self._own(logged):
            if (line := record.to_line()) not in self._known:
                self._known.add(line)
                search.resume([record])
        self._done += len(search.trials) - before
        for record in self._own(self._history):
            # As plain trials, so that a winner among them is confirmed into this run's log.
            if record.verdict is not Verdict.DROPPED and search.tuner.is_new(record.knobs):
                search.resume([dataclasses.replace(record, verdict=None)])
        self._history.clear()

    def tune(
        self,
        n_trial: int,
        measure_option: dict[str, Any],
        early_stopping: int | None = None,
        callbacks: Iterable[Callback] = (),
        si_prefix: str = "G",
    ) -> None:
        """Search until there are `n_trial` trials, with those in the log, and confirm the best."""
        check_prefix(si_prefix)
        if n_trial < 0 or (early_stopping is not None and early_stopping < 1):
            raise StepwellError(
                "n_trial must be at least 0, and early_stopping at least 1 or None, not "
                f"{n_trial} and {early_stopping}"
            )
        search, listed = self._search, list(callbacks)
        followers = [callback for callback in listed if isinstance(callback, Follower)]
        others = [callback for callback in listed if not isinstance(callback, Follower)]
        with contextlib.ExitStack() as stack:
            measurer = stack.enter_context(measurer_for(self.task, measure_option))
            self._resume(record for follower in followers for record in follower.earlier())
            _logger.info("Tuning %s, after %d earlier trials", self.task, self._done)
            listeners = [stack.enter_context(follower.following(self)) for follower in followers]
            search.listeners = [lambda record: self._hear(record, si_prefix), *listeners]
            self._is_confirmed, goal = False, self._promised + n_trial
            while self._done < goal and not search.has_ended(early_stopping):
                if made := search.step(measurer, int(min(goal - self._done, measurer.batch_size))):
                    pairs = [pair_from(record, self.task) for record in search.trials[-made:]]
                    for callback in others:
                        callback(self, [pair[0] for pair in pairs], [pair[1] for pair in pairs])
            search.confirm(measurer)
            self._is_confirmed = True
        self._promised = min(goal, self._done)
        if search.trials and all(record.outcome.error for record in search.trials):
            warnings.warn(
                f"all {len(search.trials)} trials of {self.task.workload.name} failed, most often "
                f"with: {statistics.mode(record.outcome.error for record in search.trials)}",
                StepwellWarning,
                stacklevel=2,
            )

    def _hear(self, record: Record, si_prefix: str) -> None:
        self._known.add(record.to_line())
        self._done += record.verdict is None
        result = record.outcome.error or speed_text(record.outcome, self.task.flop, si_prefix)
        level = logging.INFO if record.verdict else logging.DEBUG
        label = record.verdict or f"No. {self._done}"
        _logger.log(level, "%s: %s: %s", label, format_knobs(record.knobs), result)

    def _best(self) -> Record | None:
        """None while nothing works, or nothing beats the default schedule."""
        search, task = self._search, self._search.task
        if self._is_confirmed:
            history = History(search.records)
            lookup = history.winner if task.has_default else history.best
            return lookup(task.workload, task.target)
        cost = search.best_cost
        return next((r for r in search.trials if r.outcome.cost == cost and r.outcome.time), None)

    @property
    def best_config(self) -> ConfigEntity | None:
        """For a kernel that nothing has improved, its default. None if nothing has worked."""
        if (best := self._best()) is None and not self._search.task.has_default:
            return None
        return self.task.config_space._config(best.knobs if best else {})

    @property
    def best_measure_pair(self) -> Pair | None:
        return None if (best := self._best()) is None else pair_from(best, self.task)

    @property
    def best_flops(self) -> float:
        """Operations a second; on VTA, a cycle."""
        best, trials = self._best(), self._search.trials
        times = [best.outcome.time] if best else [trial.outcome.rival_time for trial in trials]
        return self.task.flop / statistics.median(filter(None, times)) if any(times) else 0.0
