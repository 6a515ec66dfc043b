"""What a trial of a schedule gives, which the runtime measures and the compiler reads."""

import enum
import math
from dataclasses import dataclass


class Unit(enum.StrEnum):
    SECONDS = "seconds"
    CYCLES = "cycles"


@dataclass(frozen=True)
class Outcome:
    """A candidate's time, or else why it has none."""

    time: float | None = None
    rival_time: float | None = None
    """That of the default schedule, if the two took turns."""
    spread: float = 0
    """With 95% confidence, `time` over `rival_time` is at most this much higher."""
    unit: Unit = Unit.SECONDS
    error: str | None = None

    @property
    def cost(self) -> float:
        """What a search minimises. A ratio, where there is one, is free of the machine's drift."""
        if self.time is None:
            return math.inf
        return self.time / self.rival_time if self.rival_time else self.time
