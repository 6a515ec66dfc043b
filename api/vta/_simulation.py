"""The simulator, as the runtime's driver for VTA."""

import contextlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stepwell.runtime.driver import Buffer
from stepwell.runtime.streams import SPAN, Stream
from stepwell.simulator.device import DRAM, Behaviour, Run, Simulator
from stepwell.simulator.run import COUNTERS
from stepwell.support.files import atomic_write, write_text
from stepwell.targets.vta.config import Queue, VtaConfig

_LONGEST_NAME = 200


class Switches(NamedTuple):
    behaviour: Behaviour = Behaviour.FSIM
    checks: bool = False
    dump: Path | None = None


def _stream(run: Run) -> Stream:
    spans = [(kind, queue - Queue.LOAD, start, end) for queue, kind, start, end in run.timeline]
    steps = run.counters["gemm_counter"]
    return Stream(run.cycles, run.seconds, steps, run.dram_bytes, np.array(spans, SPAN))


def _dump(run: Run, folder: Path, name: str) -> None:
    for suffix, content in (("insns", run.instructions), ("dram", run.dram_image())):
        with atomic_write(folder / f"{name}.{suffix}.bin") as file:
            file.write(content)
    # An earlier dump's configuration must not be taken for this one's.
    if (path := folder / "vta_config.json").exists() or run.config != VtaConfig():
        write_text(path, json.dumps(run.config.to_json(), indent=2) + "\n")


class _Accelerator(Simulator):
    counts_cycles = True

    def __init__(self, config: VtaConfig, driver: "SimulatorDriver") -> None:
        super().__init__(config)
        self._driver, self._switches, self._dumped = driver, Switches(), Counter[str]()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        self._switches = switches = self._driver.switches
        self.behaviour, self.checks = switches.behaviour, switches.checks
        self.capture_dram = switches.dump is not None
        self._dumped.clear()
        try:
            with self.native_call():
                yield
            self.require_synchronized()
        finally:
            self.on_run = None  # it would keep the caller's code loaded

    def begin(self, label: str, report: Callable[[Stream], None]) -> None:
        name = re.sub(r"[^\w-]", "_", label, flags=re.ASCII)[:_LONGEST_NAME]
        self.forget_srams()  # or another layer's leftovers would hide a missing load

        def record(run: Run) -> None:
            self._driver.totals.update(run.counters, cycles=run.cycles)
            report(_stream(run))
            if (folder := self._switches.dump) is not None:
                earlier = self._dumped[name]
                self._dumped[name] += 1
                _dump(run, folder, f"{name}.{earlier}" if earlier else name)

        self.on_run = record


class SimulatorDriver:
    """Keeps one simulator for each configuration, since loaded code holds its addresses."""

    def __init__(self) -> None:
        self.switches, self.totals = Switches(), Counter[str]()
        self._accelerators: dict[VtaConfig, _Accelerator] = {}

    @property
    def counters(self) -> dict[str, int]:
        return {name: self.totals[name] for name in COUNTERS}

    def allocate(self, size: int) -> Buffer:
        buffer = DRAM.allocate(size)
        return Buffer(buffer.handle, buffer.array)

    def connect(self, config: Mapping[str, Any]) -> _Accelerator:
        if (key := VtaConfig.from_json(config)) not in self._accelerators:
            self._accelerators.setdefault(key, _Accelerator(key, self))  # another thread may have
        return self._accelerators[key]


DRIVER = SimulatorDriver()
