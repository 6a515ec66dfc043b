"""Timing several functions in alternation, and printing the figures as a Markdown table."""

import statistics
import time
from collections.abc import Callable, Sequence

import numpy as np

TURN_SECONDS = 0.15


def take_turn(run: Callable[[], object], settle_seconds: float) -> float:
    """The median seconds of a burst of runs, after one that warms the caches."""
    time.sleep(settle_seconds)  # for the last runtime's threads to stop spinning
    run()
    times: list[float] = []
    while sum(times) < TURN_SECONDS or len(times) < 3:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def alternate(
    runners: Sequence[Callable[[], object]], rounds: int, settle_seconds: float = 0.06
) -> list[float]:
    """Each runner's milliseconds, and then the ratio of the first to each of the others."""
    turns = np.array([[take_turn(run, settle_seconds) for run in runners] for _ in range(rounds)])
    # Neighbouring turns share the machine's noise, so ratios are taken within a round.
    return [*np.median(turns, 0) * 1000, *np.median(turns[:, :1] / turns[:, 1:], 0)]


def row(*cells: object) -> str:
    return "| " + " | ".join(map(str, cells)) + " |"


def header(*cells: str) -> str:
    return "\n" + row(*cells) + "\n" + row(*["---"] * len(cells))
