"""Timing a function, as TVM's `time_evaluator` does."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

from stepwell.support.errors import StepwellError


@dataclass(frozen=True)
class BenchmarkResult:
    results: tuple[float, ...]
    """Seconds a call, for each repeat."""

    @property
    def mean(self) -> float:
        return statistics.fmean(self.results)

    @property
    def median(self) -> float:
        return statistics.median(self.results)

    @property
    def min(self) -> float:
        return min(self.results)

    @property
    def max(self) -> float:
        return max(self.results)

    @property
    def std(self) -> float:
        return statistics.pstdev(self.results)

    def __str__(self) -> str:
        names = ("mean", "median", "max", "min", "std")
        header = "".join(f"{name + ' (ms)':>13}" for name in names)
        row = "".join(f"{getattr(self, name) * 1000:13.4f}" for name in names)
        return f"Execution time summary:\n{header}\n{row}"


def measure(
    function: Callable[[], None], number: int, repeat: int, min_repeat_ms: float = 0
) -> BenchmarkResult:
    """After one warm-up, time `repeat` batches of `number` calls, or enough to fill the minimum."""
    if number < 1 or repeat < 1:
        raise StepwellError(f"number and repeat must be at least 1, not {number} and {repeat}")
    function()
    results = []
    for _ in range(repeat):
        start, calls = time.perf_counter(), 0
        while calls < number or (time.perf_counter() - start) * 1000 < min_repeat_ms:
            function()
            calls += 1
        results.append((time.perf_counter() - start) / calls)
    return BenchmarkResult(tuple(results))
