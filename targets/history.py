"""Looking up the best schedule of a workload among tuning records."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence

from stepwell.support.errors import StepwellWarning
from stepwell.support.files import PathLike
from stepwell.targets.record_files import read_records
from stepwell.targets.records import Record, Verdict, Workload, machine_of
from stepwell.targets.target import CpuTarget


class History:
    def __init__(self, records: Iterable[Record] = (), source: str = "the records") -> None:
        self.source, self.records = source, list(records)
        self._groups: dict[tuple[Workload, str], list[Record]] = defaultdict(list)
        for record in self.records:
            self._groups[record.workload, record.machine].append(record)

    @staticmethod
    def read(*paths: PathLike) -> "History":
        records = [record for path in paths for record in read_records(path)]
        return History(records, " and ".join(f"'{path}'" for path in paths))

    def of(self, workload: Workload, target: CpuTarget) -> Sequence[Record]:
        """Its trials and verdicts, in order."""
        return self._groups.get((workload, machine_of(target)), ())

    def winner(self, workload: Workload, target: CpuTarget) -> Record | None:
        """The last schedule that was timed again and kept, and has not been dropped since."""
        return _winner(self.of(workload, target))

    def best(self, workload: Workload, target: CpuTarget) -> Record | None:
        """The winner; or for a workload with no default to fall back on, the fastest trial."""
        return _best(self.of(workload, target))

    def all_best(self) -> list[Record]:
        """The records that a compile would use, or for an unconfirmed workload its best trial."""
        found = (_best(records) for records in self._groups.values())
        return [record for record in found if record is not None]

    def warn_if_foreign(self, target: CpuTarget, *, while_tuning: bool = False) -> None:
        advice = "Use the target that they were tuned for, or tune for this one"
        advice = "Tuning goes on without them" if while_tuning else advice
        machines = dict.fromkeys(machine for _, machine in self._groups)
        if machines and (own := machine_of(target)) not in machines:
            warnings.warn(
                f"no record in {self.source} applies: they are for another target "
                f"({'; '.join(machines)}), and '{target.text}' is {own}. {advice}",
                StepwellWarning,
                stacklevel=2,
            )


def _standing(records: Sequence[Record]) -> list[Record]:
    """Those whose schedule was not dropped afterwards, newest first."""
    dropped, standing = [], []
    for record in reversed(records):
        if record.verdict is Verdict.DROPPED:
            dropped.append(record.knobs)
        elif record.outcome.error is None and record.knobs not in dropped:
            standing.append(record)
    return standing


def _winner(records: Sequence[Record]) -> Record | None:
    return next((r for r in _standing(records) if r.verdict is Verdict.KEPT), None)


def _best(records: Sequence[Record]) -> Record | None:
    return _winner(records) or min(_standing(records), key=lambda r: r.outcome.cost, default=None)
