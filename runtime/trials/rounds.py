"""How often a candidate is called, and what its times come to."""

import itertools
import math
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from stepwell.support.errors import StepwellError
from stepwell.support.outcomes import Outcome

_HOPELESS_RATIO = 1.25


def median_and_spread(ratios: Sequence[float]) -> tuple[float, float]:
    """The second is how far above it the true median may be, by the sign test at 95%."""
    ordered, count = sorted(ratios), len(ratios)
    bound = ordered[min(math.ceil(count / 2 + 0.82 * math.sqrt(count)), count - 1)]
    return (median := statistics.median(ordered)), bound - median


@dataclass(frozen=True)
class Timing:
    """A timing has `repeat` rounds, each of at least `number` calls and `min_repeat_ms`."""

    number: int = 3
    repeat: int = 3
    min_repeat_ms: float = 20
    timeout: float = 10
    """In seconds, for a build and again for a run."""

    def __post_init__(self) -> None:
        if self.number < 1 or self.repeat < 1:
            raise StepwellError(
                f"number and repeat must be at least 1, not {self.number} and {self.repeat}"
            )
        if not (0 <= self.min_repeat_ms < math.inf and 0 < self.timeout < 1e8):
            raise StepwellError(
                "the time-out must be above 0, and min_repeat_ms at least 0, not "
                f"{self.timeout:g} and {self.min_repeat_ms:g}"
            )

    @property
    def least_seconds(self) -> float:
        return self.repeat * self.min_repeat_ms / 1000

    def _rounds(self) -> Iterator[Iterator[int]]:
        """Slow code gets fewer calls than were asked for, sooner than a time-out."""
        stop = time.perf_counter() + self.timeout / 3 + self.least_seconds

        def turns() -> Iterator[int]:
            end = time.perf_counter() + self.min_repeat_ms / 1000
            for turn in itertools.count(1):
                yield turn
                now = time.perf_counter()
                if now > stop or (turn >= self.number and now >= end):
                    return

        for _ in range(self.repeat):
            yield turns()
            if time.perf_counter() > stop:
                return

    def alone(self, call: Callable[[int], float]) -> Outcome:
        return Outcome(min(statistics.median(call(0) for _ in own) for own in self._rounds()))

    def race(self, call: Callable[[int], float]) -> Outcome:
        """`call(0)` runs the candidate and `call(1)` its rival, and each returns its seconds."""
        call(1)
        own, ratios = list[float](), list[float]()
        for turns in self._rounds():
            for _ in turns:
                order = (0, 1) if len(own) % 2 else (1, 0)
                seconds = {which: call(which) for which in order}
                own.append(seconds[0])
                ratios.append(seconds[0] / seconds[1])
            if statistics.median(ratios) > _HOPELESS_RATIO:
                break
        ratio, spread = median_and_spread(ratios)
        return Outcome(statistics.median(own), statistics.median(own) / ratio, spread)
