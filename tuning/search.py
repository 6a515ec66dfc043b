"""The search for one task's schedule: ask the tuner, measure, record, and in the end confirm."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from stepwell.support.errors import StepwellError
from stepwell.support.outcomes import Outcome, Unit
from stepwell.targets.history import History
from stepwell.targets.knobs import Knobs, format_knobs
from stepwell.targets.records import Record, Verdict, machine_of
from stepwell.tuning.measurer import Measurer
from stepwell.tuning.programs import Program
from stepwell.tuning.tasks import Task
from stepwell.tuning.tuners import Tuner

Listener = Callable[[Record], None]
_FINALISTS, _CARE = 3, 4
_LEAST_GAIN = 0.01
"""Less than this can come from where the code and its buffers happen to lie."""
_HOPELESS_FACTOR, _LEAST_HOPELESS_SECONDS = 3, 0.005
_MOST_DUPLICATES = 50
"""If so many schedules in a row are ones already tried under other knobs, the rest will be too."""


def wins(outcome: Outcome) -> bool:
    """Whether it beat its rival beyond doubt."""
    gain = 0 if outcome.unit is Unit.CYCLES else _LEAST_GAIN
    return bool(outcome.rival_time) and outcome.cost + max(outcome.spread, gain) < 1


Entry = tuple[Knobs, Outcome]


class Playoff(NamedTuple):
    best: Entry | None
    """None if nothing beat the default, or the winner that stands."""
    losers: list[Entry]

    def lost(self, outcome: Outcome) -> "Playoff":
        """After its best has failed a later test."""
        return Playoff(None, self.losers + ([(self.best[0], outcome)] if self.best else []))


class Search:
    """Listeners hear of each record as it is made, but not of those that it resumes from."""

    def __init__(self, task: Task, tuner: Tuner, listeners: Sequence[Listener] = ()) -> None:
        self.task, self.tuner, self.listeners = task, tuner, listeners
        self.records: list[Record] = []
        self.trials: list[Record] = []
        """Those of the records that are measurements of this space, and not verdicts."""
        self.is_exhausted = False
        self._costs: dict[str, float] = {}
        """By the digest of the program, since several knobs can give one."""
        if task.has_default and {} in task.space:
            tuner.tell({}, 1.0)

    def resume(self, records: Iterable[Record]) -> None:
        """Go on from earlier records. Those of other workloads and targets are passed over."""
        own = self.task.workload, machine_of(self.task.target)
        for record in records:
            if (record.workload, record.machine) == own:
                self._learn(record)

    def _learn(self, record: Record) -> None:
        self.records.append(record)
        if record.knobs in self.task.space:
            self.tuner.tell(record.knobs, record.outcome.cost)
            if record.verdict is None:
                self.trials.append(record)

    def record(self, knobs: Knobs, outcome: Outcome, verdict: Verdict | None = None) -> Record:
        machine = machine_of(self.task.target)
        self._learn(record := Record(self.task.workload, machine, knobs, outcome, verdict))
        for listener in self.listeners:
            listener(record)
        return record

    @property
    def best_cost(self) -> float:
        costs = (record.outcome.cost for record in self.trials)
        return min([1.0 if self.task.has_default else math.inf, *costs])

    @property
    def trials_since_best(self) -> int:
        costs = [record.outcome.cost for record in self.trials]
        return (
            len(costs) - 1 - costs.index(self.best_cost) if self.best_cost in costs else len(costs)
        )

    def step(self, measurer: Measurer, count: int) -> int:
        """Make up to `count` trials. Returns how many, which is fewer once the space is used up."""
        before, batch = len(self.trials), self._new_programs(count)
        hopeless = max(_HOPELESS_FACTOR * self.best_cost, _LEAST_HOPELESS_SECONDS)
        programs = [program for program, _ in batch]
        for position, outcome in measurer.measure(self.task, programs, hopeless_seconds=hopeless):
            program, (knobs, *aliases) = batch[position]
            self._costs[program.digest] = outcome.cost
            self.record(knobs, outcome)
            for alias in aliases:
                self.tuner.tell(alias, outcome.cost)
        return len(self.trials) - before

    def _new_programs(self, count: int) -> list[tuple[Program, list[Knobs]]]:
        """Each with all the knobs that gave it. Illegal ones are recorded at once."""
        if self.task.has_default and not self._costs:
            self._costs[self.task.reference().digest] = 1.0
        batch: dict[str, tuple[Program, list[Knobs]]] = {}
        duplicates = 0
        while len(batch) < count and not self.is_exhausted:
            offered = self.tuner.ask(wanted := count - len(batch))
            for knobs in offered:
                try:
                    program = self.task.program(knobs)
                except StepwellError as error:
                    self.record(knobs, Outcome(error=f"scheduling: {error}"))
                    count -= 1
                    continue
                duplicates = duplicates + 1 if program.digest in self._costs else 0
                if program.digest in self._costs:
                    self.tuner.tell(knobs, self._costs[program.digest])
                else:
                    batch.setdefault(program.digest, (program, []))[1].append(knobs)
            self.is_exhausted = len(offered) < wanted or duplicates > _MOST_DUPLICATES
        return list(batch.values())

    def run(self, measurer: Measurer, trials: int, early_stopping: int | None = None) -> None:
        """Until there are `trials` in all, or the last `early_stopping` have found nothing."""
        while (left := trials - len(self.trials)) > 0 and not self.has_ended(early_stopping):
            self.step(measurer, min(left, measurer.batch_size))

    def has_ended(self, early_stopping: int | None) -> bool:
        stalled = early_stopping is not None and self.trials_since_best >= early_stopping
        return self.is_exhausted or stalled

    def _finalists(self) -> list[Knobs]:
        """The fastest of the trials since the last verdict."""
        newest = itertools.takewhile(lambda record: not record.verdict, reversed(self.records))
        limit = 1.0 if self.task.has_default else math.inf
        hopeful = sorted(
            (r for r in newest if r.outcome.cost < limit), key=lambda r: r.outcome.cost
        )
        distinct = {format_knobs(record.knobs): record.knobs for record in hopeful}
        return list(itertools.islice(filter(self._is_legal, distinct.values()), _FINALISTS))

    def _is_legal(self, knobs: Knobs) -> bool:
        """A kernel's trials may be of another space: sketches, or the built-in knobs."""
        if not self.task.has_default:
            return knobs in self.task.space
        try:
            self.task.program(knobs)
        except StepwellError:
            return False
        return True

    def playoff(self, measurer: Measurer) -> Playoff:
        """Time the finalists again and for longer, since the fastest trials were also lucky."""
        if not (finalists := self._finalists()):
            return Playoff(None, [])
        if winner := History(self.records).winner(self.task.workload, self.task.target):
            finalists = [winner.knobs, *(knobs for knobs in finalists if knobs != winner.knobs)]
        programs = list(map(self.task.program, finalists))
        rival = None if self.task.has_default else programs[0]
        outcomes = dict(measurer.measure(self.task, programs, rival=rival, care=_CARE))
        best = min(sorted(outcomes), key=lambda position: outcomes[position].cost)
        won = wins(outcomes[best]) if self.task.has_default else outcomes[best].error is None
        if not self.task.has_default:  # a ratio to another finalist would mislead
            outcomes = {k: Outcome(o.time, unit=o.unit, error=o.error) for k, o in outcomes.items()}
        entries = {k: (finalists[k], outcomes[k]) for k in sorted(outcomes)}
        if winner and outcomes[0].error is None:
            del entries[0]  # it has its verdict
        return Playoff(entries.pop(best, None) if won else None, list(entries.values()))

    def judge(self, playoff: Playoff, outcome: Outcome | None = None) -> None:
        """Record the verdicts. `outcome` is the best one's, if it has been timed once more."""
        if playoff.best is not None:
            self.record(playoff.best[0], outcome or playoff.best[1], Verdict.KEPT)
        for loser in playoff.losers:
            self.record(*loser, Verdict.DROPPED)

    def confirm(self, measurer: Measurer) -> Record | None:
        """Hold the playoff, and return the winner that then stands."""
        self.judge(self.playoff(measurer))
        return History(self.records).winner(self.task.workload, self.task.target)
