"""What a tuning record says, and its line of JSON."""

import enum
import json
from dataclasses import dataclass, field
from typing import Any

from stepwell.support.outcomes import Outcome, Unit
from stepwell.targets.knobs import Knobs, Value
from stepwell.targets.target import CpuTarget, vta_target

RECORD_FORMAT = 1
FORMAT_KEY = "stepwell_tuning"
"""Each line starts with it, which is how a torn one is told from foreign text."""


def machine_of(target: CpuTarget) -> str:
    """What a record must share with a target to apply to it, however the target is spelt."""
    if target.vta is not None:
        return vta_target(target.vta)
    if (gpu := target.gpu) is not None:
        return f"{gpu.kind} {gpu.architecture}, {gpu.multiprocessors} multiprocessors"
    cores = f"{target.cores} core" + "s" * (target.cores != 1)
    return f"{target.architecture} {target.cpu}, {8 * target.vector_bytes}-bit vectors, {cores}"


@dataclass(frozen=True)
class Workload:
    key: str
    """A digest of the computation."""
    name: str = field(compare=False)
    """For people to read."""


class Verdict(enum.StrEnum):
    """The result of timing a search's winner again. A plain trial has none."""

    KEPT = enum.auto()
    DROPPED = enum.auto()


@dataclass(frozen=True)
class Record:
    workload: Workload
    machine: str
    knobs: Knobs
    outcome: Outcome
    verdict: Verdict | None = None

    def to_line(self) -> str:
        outcome = self.outcome
        fields = {
            FORMAT_KEY: RECORD_FORMAT,
            "workload": {"key": self.workload.key, "name": self.workload.name},
            "target": self.machine,
            "schedule": dict(self.knobs),
            "time": _rounded(outcome.time),
            "default_time": _rounded(outcome.rival_time),
            "spread": round(outcome.spread, 4) or None,
            "unit": None if outcome.time is None else outcome.unit,
            "error": outcome.error,
            "verdict": self.verdict,
        }
        return json.dumps({name: value for name, value in fields.items() if value is not None})

    @staticmethod
    def from_json(fields: dict[str, Any]) -> "Record":
        """Raises ValueError, with what is wrong."""
        workload = _field(fields, "workload", dict)
        outcome = Outcome(
            _time(fields, "time"),
            _time(fields, "default_time"),
            _time(fields, "spread") or 0,
            Unit(_field(fields, "unit", str)) if "time" in fields else Unit.SECONDS,
            _field(fields, "error", str) if "error" in fields or "time" not in fields else None,
        )
        verdict = Verdict(_field(fields, "verdict", str)) if "verdict" in fields else None
        if outcome.error is not None and (outcome.time is not None or verdict is Verdict.KEPT):
            raise ValueError("a schedule that failed can have no time, and cannot be kept")
        return Record(
            Workload(_field(workload, "key", str), _field(workload, "name", str)),
            _field(fields, "target", str),
            {name: _value(name, v) for name, v in _field(fields, "schedule", dict).items()},
            outcome,
            verdict,
        )


def _rounded(time: float | None) -> float | None:
    return time if time is None or isinstance(time, int) else float(f"{time:.6g}")


def _field(fields: dict[str, Any], name: str, kind: type) -> Any:
    if not isinstance(value := fields.get(name), kind):
        raise ValueError(f"'{name}' must be {'an object' if kind is dict else 'a string'}")
    return value


def _time(fields: dict[str, Any], name: str) -> float | None:
    if name not in fields:
        return None
    if type(value := fields[name]) not in (int, float) or not 0 <= value < 1e300:
        raise ValueError(f"'{name}' must be a number from 0 up")
    return float(value) if isinstance(value, float) else int(value)


def _value(name: str, value: Any) -> Value:
    if isinstance(value, list) and all(type(item) is int for item in value):
        return tuple(value)
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise ValueError(f"knob '{name}' must be a whole number, a list of them, or a string")
    return value
