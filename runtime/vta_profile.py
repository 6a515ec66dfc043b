"""A profile of a model on VTA, as text and as a trace.

How long the simulator takes says nothing of a board, so the accelerator's layers get their modelled
time, and only the CPU's keep their measured one.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from stepwell.runtime.streams import MODULES, Stream, joined
from stepwell.support.tables import abridged, format_table

_WIDTH = 72
_SHADES = " .:+#"


class Layer(NamedTuple):
    kernel: str
    nodes: list[str]
    host_seconds: float
    stream: Stream | None
    """None for a layer that is on the CPU."""

    @property
    def seconds(self) -> float:
        return self.host_seconds if self.stream is None else self.stream.seconds


def _figures(stream: Stream | None) -> list[str]:
    if stream is None:
        return [""] * (4 + len(MODULES))
    shares = [f"{share:.0%}" for share in (stream.utilisation, *stream.busy)]
    return [f"{stream.cycles:,}", f"{stream.seconds * 1e3:.3f}", *shares, f"{stream.dram_bytes:,}"]


def table(layers: Sequence[Layer]) -> str:
    """A row for each layer in order, the totals, and a timeline of the three modules."""
    total = joined(layer.stream for layer in layers if layer.stream is not None)
    on_cpu = sum(layer.seconds for layer in layers if layer.stream is None)
    header = ["call", "device", "cycles", "model ms", "GEMM", *MODULES, "DRAM bytes", "CPU ms"]
    rows = [
        [
            position,
            "cpu" if layer.stream is None else "vta",
            *_figures(layer.stream),
            f"{layer.seconds * 1e3:.3f}" if layer.stream is None else "",
            abridged(layer.nodes, 3) or layer.kernel,
        ]
        for position, layer in enumerate(layers)
    ]
    totals = ["total", "", *_figures(total), f"{on_cpu * 1e3:.3f}", ""]
    return "\n".join(
        [
            format_table([[*header, "nodes"], *rows, totals], "><>>>>>>>><"),
            "Cycles are modelled, and CPU times are measured on this machine. GEMM is the share of",
            "the peak rate; load, compute and store are the shares of the time that each is busy.",
            "",
            *_timeline(layers, total),
        ]
    )


def _timeline(layers: Sequence[Layer], total: Stream) -> Iterator[str]:
    yield f"VTA's {total.cycles:,} cycles, from idle to busy as '{_SHADES}':"
    starts, cycles = "", 0
    for position, layer in enumerate(layers):
        if layer.stream is not None:
            column = cycles * _WIDTH // max(total.cycles, 1)
            if column > len(starts) or not starts:
                starts = starts.ljust(column) + str(position)
            cycles += layer.stream.cycles
    yield f"{'call':8} {starts}"
    for name, shares in zip(MODULES, total.occupancy(_WIDTH), strict=True):
        shades = "".join(_SHADES[round(share * (len(_SHADES) - 1))] for share in shares)
        yield f"{name:8}|{shades}| {shares.mean():4.0%}"


def trace_events(layers: Sequence[Layer]) -> Iterator[dict[str, Any]]:
    """One run, with a track for the layers and one for each module's instructions."""

    def event(name: str, track: int, start: float, seconds: float, **args: object) -> Any:
        times = {"ts": start * 1e6, "dur": seconds * 1e6}
        return {"name": name, "ph": "X", **times, "pid": 0, "tid": track, "args": args}

    for track, name in enumerate(("layers", *MODULES)):
        yield {"name": "thread_name", "ph": "M", "pid": 0, "tid": track, "args": {"name": name}}
    origin = 0.0
    for layer in layers:
        device = "cpu" if (stream := layer.stream) is None else "vta"
        yield event(layer.kernel, 0, origin, layer.seconds, nodes=layer.nodes, device=device)
        if stream is not None:
            period = stream.seconds / max(stream.cycles, 1)
            for number, (kind, module, begin, end) in enumerate(stream.spans.tolist()):
                start, seconds = origin + begin * period, (end - begin) * period
                yield event(kind.decode(), 1 + module, start, seconds, instruction=number)
        origin += layer.seconds
