"""Watching each kernel call of a model where it stands in the run: its time, and its results."""

import json
import statistics
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from stepwell.runtime import vta_profile
from stepwell.runtime.executable import Array, Instance
from stepwell.runtime.pool import Addresses
from stepwell.runtime.streams import Stream, joined
from stepwell.support.errors import StepwellError
from stepwell.support.tables import abridged, format_table


class KernelCall(NamedTuple):
    kernel: str
    nodes: list[str]
    start: float
    """Seconds from the start of the run."""
    seconds: float
    position: int = 0
    """Among the calls in the entry's text."""


def trace_run(instance: Instance) -> list[KernelCall]:
    """Run once. Each time includes about a microsecond for the observer."""
    graph = instance.executable.manifest["graph"]
    with instance.pool.stamped() as stamps:
        instance.run_unchecked()
    return [
        KernelCall(graph[call]["kernel"], graph[call]["nodes"], begin, end - begin, call)
        for (call, begin), (_, end) in zip(stamps[::2], stamps[1::2], strict=True)
    ]


@dataclass(frozen=True)
class Profile:
    runs: list[list[KernelCall]]
    streams: Mapping[int | None, Stream] = field(default_factory=dict)
    """What each call gave VTA to do, and under None what the entry itself did."""

    @property
    def calls(self) -> list[KernelCall]:
        """Each call in order, with its median time over the runs."""
        return [
            same[0]._replace(
                start=statistics.median(call.start for call in same),
                seconds=statistics.median(call.seconds for call in same),
            )
            for same in zip(*self.runs, strict=True)
        ]

    @property
    def layers(self) -> list[vta_profile.Layer]:
        layers = [
            vta_profile.Layer(call.kernel, call.nodes, call.seconds, self.streams.get(position))
            for position, call in enumerate(self.calls)
        ]
        if None in self.streams:
            layers.append(vta_profile.Layer("main", [], 0, self.streams[None]))
        return layers

    def table(self) -> str:
        """A row for each kernel, slowest first; with VTA, for each call in order."""
        if self.streams:
            return vta_profile.table(self.layers)
        kernels: dict[str, list[KernelCall]] = {}
        for call in (calls := self.calls):
            kernels.setdefault(call.kernel, []).append(call)
        total = _seconds(calls)

        def row(name: str, calls: list[KernelCall], nodes: list[str]) -> tuple[object, ...]:
            share = _seconds(calls) / (total or 1)
            return f"{_seconds(calls) * 1e6:.1f}", f"{share:.1%}", len(calls), name, abridged(nodes)

        rows = [
            row(name, own, list(dict.fromkeys(node for call in own for node in call.nodes)))
            for name, own in sorted(kernels.items(), key=lambda item: -_seconds(item[1]))
        ]
        header = ("time (us)", "share", "calls", "kernel", "nodes")
        return format_table([header, *rows, row("total", calls, [])], ">>><<")

    __str__ = table

    def chrome_trace(self) -> str:
        """The runs end to end, in the JSON that Perfetto and chrome://tracing open."""
        events = vta_profile.trace_events(self.layers) if self.streams else self._events()
        return json.dumps({"traceEvents": list(events), "displayTimeUnit": "ms"})

    def _events(self) -> Iterator[dict[str, Any]]:
        origin = 0.0
        for number, run in enumerate(self.runs):
            yield from [
                {
                    "name": call.kernel,
                    "ph": "X",
                    "ts": (origin + call.start) * 1e6,
                    "dur": call.seconds * 1e6,
                    "pid": 0,
                    "tid": 0,
                    "args": {"run": number, "nodes": call.nodes},
                }
                for call in run
            ]
            origin += max((call.start + call.seconds for call in run), default=0)


def _seconds(calls: list[KernelCall]) -> float:
    return sum(call.seconds for call in calls)


def default_repeats(instance: Instance) -> int:
    """A simulation is slow, and its cycles never vary."""
    return 5 if instance.executable.library.accelerator is None else 1


def profile(instance: Instance, runs: int) -> Profile:
    """Time `runs` runs, after one to warm up."""
    if runs < 1:
        raise StepwellError(f"a profile needs at least 1 run, not {runs}")
    trace_run(instance)
    with instance.pool.lock:
        timed = [trace_run(instance) for _ in range(runs)]
        return Profile(timed, {call: joined(own) for call, own in instance.pool.streams.items()})


def capture_results(instance: Instance) -> list[list[Array]]:
    """Run once, and copy each call's results before their memory is used again."""
    if (layouts := instance.executable.manifest.get("results")) is None:
        raise StepwellError(
            "the model does not record its kernels' results; for that, compile it from TE or "
            "above, with fixed shapes and no branch or loop"
        )
    captured: list[list[Array]] = []

    def copy(call: int, done: bool, addresses: Addresses) -> None:
        if done:
            captured.append([np.empty(r["shape"], r["dtype"]) for r in layouts[call]])
            for result, array in zip(layouts[call], captured[-1], strict=True):
                instance.pool.read(addresses[result["argument"]], array)

    with instance.pool.observed(copy):
        instance.run()
    return captured
