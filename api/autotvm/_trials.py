"""A record as scripts see it: what was measured, and what came of it."""

import enum
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from stepwell.autotvm._config import ConfigEntity
from stepwell.autotvm._task import Task
from stepwell.support.errors import RecordError
from stepwell.targets.records import Record, Workload


class MeasureErrorNo(enum.IntEnum):
    NO_ERROR = 0
    INSTANTIATION_ERROR = 1
    COMPILE_HOST = 2
    RUNTIME_DEVICE = 4
    WRONG_ANSWER = 5
    BUILD_TIMEOUT = 6
    RUN_TIMEOUT = 7


_ERROR_STARTS = {
    "scheduling": MeasureErrorNo.INSTANTIATION_ERROR,
    "building: timed out": MeasureErrorNo.BUILD_TIMEOUT,
    "building": MeasureErrorNo.COMPILE_HOST,
    "running: timed out": MeasureErrorNo.RUN_TIMEOUT,
    "wrong result": MeasureErrorNo.WRONG_ANSWER,
}


class RecordedTask(NamedTuple):
    """All that a file tells of a task."""

    name: str
    workload: Workload


class MeasureInput(NamedTuple):
    target: Any
    task: Task | RecordedTask
    config: ConfigEntity


@dataclass(frozen=True)
class MeasureResult:
    costs: tuple[Any, ...]
    """The seconds, or VTA's cycles; or after an error, its message."""
    error_no: MeasureErrorNo
    _record: Record = field(repr=False)


Pair = tuple[MeasureInput, MeasureResult]


def pair_from(record: Record, task: Task | None = None) -> Pair:
    if task is None:
        recorded = RecordedTask(record.workload.name.partition("(")[0], record.workload)
        given = MeasureInput(record.machine, recorded, ConfigEntity(record.knobs))
    else:
        given = MeasureInput(task.target, task, task.config_space._config(record.knobs))
    if (error := record.outcome.error) is None:
        return given, MeasureResult((record.outcome.time,), MeasureErrorNo.NO_ERROR, record)
    kinds = (kind for start, kind in _ERROR_STARTS.items() if error.startswith(start))
    return given, MeasureResult((error,), next(kinds, MeasureErrorNo.RUNTIME_DEVICE), record)


def record_from(pair: object) -> Record:
    match pair:
        case (MeasureInput(), MeasureResult() as result):
            return result._record
    raise RecordError(f"expected the pairs that record.load_from_file gives, not {pair!r}")
