"""Reading, condensing and applying files of records."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from stepwell._history import HistoryScope
from stepwell.autotvm._config import ConfigEntity
from stepwell.autotvm._trials import Pair, pair_from, record_from
from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike
from stepwell.target import Target
from stepwell.targets.history import History
from stepwell.targets.record_files import read_records, write_records
from stepwell.targets.records import Record, Verdict, Workload
from stepwell.targets.target import parse_target

__all__ = ["ApplyHistoryBest", "load_from_file", "pick_best"]


def load_from_file(filepath: PathLike) -> Iterator[Pair]:
    """A `(MeasureInput, MeasureResult)` for each record, verdicts included."""
    return map(pair_from, read_records(filepath))


def pick_best(in_file: PathLike, out_file: PathLike) -> None:
    """Leave in `out_file` the best record of each workload and target, from it or `in_file`."""
    old, new = read_records(out_file) if os.path.isfile(out_file) else [], read_records(in_file)
    dropped = [(r.workload, r.machine, r.knobs) for r in new if r.verdict is Verdict.DROPPED]
    standing = [
        r for r in History(old).all_best() if (r.workload, r.machine, r.knobs) not in dropped
    ]
    # The two files' winners may never have met, so the later one does not simply prevail.
    entrants: dict[tuple[Workload, str], list[Record]] = {}
    for record in (*History(new).all_best(), *standing):
        entrants.setdefault((record.workload, record.machine), []).append(record)
    best = (min(own, key=lambda r: (not r.verdict, r.outcome.cost)) for own in entrants.values())
    write_records(out_file, best)


class ApplyHistoryBest(HistoryScope):
    """Inside it, templates and `relay.build` follow the best of these records."""

    def __init__(self, records: PathLike | Iterable[Any] | None) -> None:
        if isinstance(records, Iterable) and not isinstance(records, str):
            records = [record_from(item) if isinstance(item, tuple) else item for item in records]
        super().__init__(records)

    def query(self, target: str | Target, workload: Workload) -> ConfigEntity:
        """The configuration that would be used. If there is none, its `is_fallback` is true."""
        if not isinstance(workload, Workload):
            raise StepwellError(f"query takes a task's `workload`, not {workload!r}")
        record = self._history.best(workload, parse_target(str(Target(target))))
        # A trial that had a default schedule for its rival is not applied until it is confirmed.
        if record is None or (record.outcome.rival_time and not record.verdict):
            return ConfigEntity({}, is_fallback=True)
        return ConfigEntity(record.knobs)
