"""Timing each kernel call of a model, where it stands in the run."""

import time
from typing import NamedTuple

from stepwell.runtime.executable import Instance


class KernelCall(NamedTuple):
    kernel: str
    nodes: list[str]
    start: float
    """Seconds from the start of the run."""
    seconds: float


def trace_run(instance: Instance) -> list[KernelCall]:
    """Run once. Each time includes about a microsecond for the observer."""
    graph, stamps = instance.executable.manifest["graph"], list[tuple[int, float]]()
    with instance.pool.observed(lambda call, *_: stamps.append((call, time.perf_counter()))):
        origin = time.perf_counter()
        instance.run_unchecked()
    return [
        KernelCall(graph[call]["kernel"], graph[call]["nodes"], begin - origin, end - begin)
        for (call, begin), (_, end) in zip(stamps[::2], stamps[1::2], strict=True)
    ]
