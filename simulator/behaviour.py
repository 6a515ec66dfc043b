"""The two machines that the simulator can be, and how either reports a faulty stream."""

import enum

from stepwell.support.errors import RunError


class Behaviour(enum.StrEnum):
    """Upstream's functional simulator and its hardware design differ; see docs/simulator.md."""

    FSIM = "fsim"
    HARDWARE = "hardware"


class FaultKind(enum.StrEnum):
    ILLEGAL = "illegal instruction"
    FINISH = "bad ending"
    DEADLOCK = "deadlock"
    LEFTOVER = "leftover token"
    RANGE = "out of range"
    RACE = "race"
    UNDEFINED = "undefined read"
    HAZARD = "accumulator hazard"
    SHIFT = "undefined shift"


class Fault(RunError):
    """What is wrong with a stream, and at which instruction, counting from 0."""

    def __init__(self, kind: FaultKind, number: int, detail: str) -> None:
        super().__init__(kind, number, detail)
        self.kind, self.number, self.detail = kind, number, detail

    def __str__(self) -> str:
        return f"VTA instruction {self.number}: {self.kind}: {self.detail}"


class MisuseError(RunError):
    """A call of the runtime API breaks its rules."""
