"""The jobs that find a worker's GPU, and check and time a candidate there."""

import contextlib
import ctypes
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stepwell.runtime.driver import Memory
from stepwell.runtime.executable import Array, device_of
from stepwell.runtime.gpu.cuda_driver import context_of
from stepwell.runtime.gpu.launches import Mark
from stepwell.runtime.gpu.pool import GpuPool
from stepwell.runtime.ndarray import Device
from stepwell.runtime.trials.arguments import mismatch, poison
from stepwell.runtime.trials.kernels import Candidate, Expected, load
from stepwell.runtime.trials.rounds import Timing
from stepwell.support.errors import TargetError
from stepwell.support.outcomes import Outcome

CARD_TIMEOUT = 120
"""In seconds. A driver that was idle can be slow to start."""
_BURST_SECONDS = 2e-4
"""Long beside the few microseconds that reading the device's clock takes."""
_LONGEST_BURST = 32


class Card(NamedTuple):
    name: str
    capability: int
    multiprocessors: int


@dataclass(frozen=True)
class FindCard:
    """The first GPU, which is the one that trials use."""

    def __call__(self) -> Card:
        try:
            context = context_of(0)
        except TargetError as error:  # its advice is to emulate, which cannot time anything
            raise TargetError(str(error).partition("; ")[0]) from None
        return Card(context.name, context.capability, context.multiprocessors)


def _placed(array: Array, device: Device) -> Memory:
    (memory := device._memory(array.nbytes)).write(np.asarray(array, order="C"))
    return memory


class _Entrant(GpuPool):
    """A candidate with its memory, which lasts as long as the job."""

    def __init__(self, job: "TimeOnGpu", candidate: Candidate, outputs: Sequence[Memory]) -> None:
        interface = candidate.code.interface
        device = device_of(interface)
        self._buffers = [
            *(_placed(array, device) for array in candidate.inputs(job.expected.fill)),
            *outputs,
            *(device._memory(interface["memory"][kind]) for kind in ("params", "workspace")),
        ]
        super().__init__(job, load(candidate.code), interface, device)

    def run_once(self) -> None:
        handles = [buffer.handle for buffer in self._buffers]
        self.run((ctypes.c_void_p * len(handles))(*handles))

    def seconds(self, burst: int) -> float:
        """For one of so many repeats of the last run, with no gap for the host between them."""
        assert self._recording is not None
        start, end = self._queue.time([Mark(0, ()), *self._recording.launches * burst, Mark(1, ())])
        return (end - start) / burst


@dataclass(frozen=True)
class TimeOnGpu:
    """By the device's clock. With a rival, the two take turns, a burst of calls each."""

    candidate: Candidate
    rival: Candidate | None
    expected: Expected
    tolerance: float
    timing: Timing

    def __call__(self) -> Outcome:
        device, wanted = device_of(self.candidate.code.interface), self.expected.outputs
        found = [np.empty(array.shape, array.dtype) for array in wanted]
        for array, right in zip(found, wanted, strict=True):
            poison(array, right)
        outputs = [_placed(array, device) for array in found]
        with contextlib.ExitStack() as exits:

            def started(candidate: Candidate) -> _Entrant:
                entrant = _Entrant(self, candidate, outputs)
                exits.callback(entrant.close)
                entrant.run_once()
                return entrant

            entrants = [started(self.candidate)]
            for memory, array in zip(outputs, found, strict=True):
                memory.read(array)
            if error := mismatch(found, wanted, self.tolerance):
                return Outcome(error=error)
            entrants += [started(self.rival)] if self.rival else []
            once = max(entrants[-1].seconds(1), _BURST_SECONDS / _LONGEST_BURST)
            burst = math.ceil(_BURST_SECONDS / once)
            measure = self.timing.race if self.rival else self.timing.alone
            return measure(lambda which: entrants[which].seconds(burst))
