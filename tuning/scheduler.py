"""Sharing trials among the tasks of a model, so that they go where time can be won."""

import math
import time
import warnings
from collections.abc import Sequence

from stepwell.support.errors import StepwellWarning
from stepwell.tuning.measurer import Measurer, UntunableError
from stepwell.tuning.search import Search

_PRIOR_TRIALS = 8
_PRIOR_GAIN = 0.1
"""A task is expected to lose this share of its time whenever its trials are multiplied by e."""
_RECENT_TRIALS = 16


class TaskScheduler:
    """A task's time in the model is its weight times its cost.

    So with a default schedule, which costs 1, its weight is that schedule's time for all the calls;
    with none, it is the number of calls.
    """

    def __init__(self, searches: Sequence[Search], weights: Sequence[float]) -> None:
        self.weights = dict(zip(searches, weights, strict=True))

    @property
    def trials(self) -> int:
        return sum(len(search.trials) for search in self.weights)

    @property
    def total(self) -> float:
        """The time of all the tasks, by their best trials."""
        return sum(weight * search.best_cost for search, weight in self.weights.items())

    def _promise(self, search: Search) -> float:
        """The time that one more trial should win: from its recent progress, and from hope."""
        count, best = len(search.trials), search.best_cost
        if best == math.inf:  # nothing works yet, so nothing tells how much it matters
            return math.inf if count < _RECENT_TRIALS else 0
        start = 1.0 if search.task.has_default else math.inf
        earlier = min([start, *(trial.outcome.cost for trial in search.trials[:-_RECENT_TRIALS])])
        progress = min(1 - best / earlier, 0.5) / _RECENT_TRIALS
        hope = _PRIOR_GAIN / (count + _PRIOR_TRIALS)
        return self.weights[search] * best * (hope + 0.3 * progress)

    def run(
        self,
        measurer: Measurer,
        trials: float = math.inf,
        early_stopping: int | None = None,
        deadline: float = math.inf,
    ) -> None:
        """Until there are `trials` in all, or `time.monotonic()` is about to pass `deadline`."""
        seconds_per_trial = 0.0
        while (left := trials - self.trials) > 0:
            going = [search for search in self.weights if not search.has_ended(early_stopping)]
            if not going or (start := time.monotonic()) >= deadline:
                return
            affordable = (deadline - start) / seconds_per_trial if seconds_per_trial else math.inf
            # With few trials, smaller batches let more of the tasks have some.
            fair = max(trials / len(self.weights), measurer.parallel)
            if (count := int(min(left, affordable, fair, measurer.batch_size))) < 1:
                return
            search = max(going, key=self._promise)
            try:
                if made := search.step(measurer, count):
                    seconds_per_trial = (time.monotonic() - start) / made
            except UntunableError as error:
                if len(self.weights) == 1:
                    raise
                warnings.warn(str(error), StepwellWarning, stacklevel=2)
                search.is_exhausted = True
