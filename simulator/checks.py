"""The optional checks: races, undefined reads, the accumulator hazard and shift amounts.

Two accesses race if one writes and no chain of tokens orders them. That is decided from vector
clocks, so it does not depend on how long the cycle model says that anything takes.
"""

import bisect
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from stepwell.simulator.behaviour import Behaviour, Fault, FaultKind
from stepwell.simulator.lanes import Values
from stepwell.simulator.steps import Indices, Steps
from stepwell.simulator.timing import Timing
from stepwell.targets.vta.config import Memory, Queue, VtaConfig
from stepwell.targets.vta.encoding import HAZARD_DISTANCE

Elements: TypeAlias = Indices | slice

# Each SRAM is written by one module, and read by at most one other.
_WRITER = {Memory.INP: Queue.LOAD, Memory.WGT: Queue.LOAD}
_OTHER_READER = {Memory.INP: Queue.COMPUTE, Memory.WGT: Queue.COMPUTE}
_SRAMS = (Memory.UOP, Memory.WGT, Memory.INP, Memory.ACC, Memory.OUT)
_EARLIER_RUN = -1
_UNDEFINED = np.iinfo(np.int32).max


class DramAccess(NamedTuple):
    """`rows` runs of `length` bytes, `stride` apart."""

    number: int
    start: int
    rows: int
    length: int
    stride: int

    @property
    def end(self) -> int:
        return self.start + (self.rows - 1) * self.stride + self.length

    def common_byte(self, other: "DramAccess") -> int | None:
        ours, theirs = (a.start + np.arange(a.rows) * a.stride for a in (self, other))
        nearest = np.searchsorted(theirs + other.length, ours, side="right").clip(
            max=other.rows - 1
        )
        starts = np.maximum(ours, theirs[nearest])
        common = starts[starts < np.minimum(ours + self.length, theirs[nearest] + other.length)]
        return int(common[0]) if len(common) else None


class Unchecked:
    """Is told of every access in one run, and finds nothing wrong."""

    def read(self, number: int, memory: Memory, elements: Elements) -> None:
        pass

    def write(self, number: int, memory: Memory, elements: Elements, defined: bool = True) -> None:
        pass

    def transfer(self, access: DramAccess) -> None:
        pass

    def kernel(self, number: int, steps: Steps) -> None:
        pass

    def shift(self, number: int, amounts: Values) -> None:
        pass

    def finish(self) -> None:
        pass

    def root_cause(self, fault: Fault) -> Fault:
        return fault


class Definedness:
    """Which SRAM elements hold a value. Like the values, this lasts from run to run."""

    def __init__(self, config: VtaConfig) -> None:
        self.defined = {memory: np.zeros(config.depth(memory), bool) for memory in _SRAMS}

    def assume_all(self, defined: bool) -> None:
        for elements in self.defined.values():
            elements[:] = defined


class Checker(Unchecked):
    def __init__(
        self, config: VtaConfig, behaviour: Behaviour, timing: Timing, state: Definedness
    ) -> None:
        self._timing, self._state, self._behaviour = timing, state, behaviour
        bits = config.lane_bits(Memory.ACC)
        self._shifts = (1 - bits, bits - 1)
        if behaviour is Behaviour.HARDWARE:
            self._shifts = (-bits // 2, bits // 2 - 1)
        self._writers = {
            memory: np.where(defined, _EARLIER_RUN, _UNDEFINED)
            for memory, defined in state.defined.items()
        }
        self._readers = {m: np.full_like(w, _EARLIER_RUN) for m, w in self._writers.items()}
        self._transfers: dict[Queue, list[DramAccess]] = {queue: [] for queue in Queue}
        self._undefined_read: Fault | None = None
        """Held back until the end, since it is a race if the write turns up later."""

    def read(self, number: int, memory: Memory, elements: Elements) -> None:
        writers, module = self._writers[memory], _WRITER.get(memory, Queue.COMPUTE)
        if self._timing.queues[number] is not module:
            self._readers[memory][elements] = number
        if (writer := int(writers[elements].max())) <= self._timing.clocks[number][module]:
            return
        element = f"{memory.name}[{_first(writers, elements, writer)}]"
        if writer != _UNDEFINED:
            raise self._race(number, writer, element)
        reason = "nothing has written"
        if memory is Memory.OUT:
            reason = "holds no result: in hardware a LOAD, a reset and a MUL give it none"
        fault = Fault(FaultKind.UNDEFINED, number, f"it reads {element}, which {reason}")
        self._undefined_read = self._undefined_read or fault

    def write(self, number: int, memory: Memory, elements: Elements, defined: bool = True) -> None:
        readers, module = self._readers[memory], _OTHER_READER.get(memory, Queue.STORE)
        if (reader := int(readers[elements].max())) > self._timing.clocks[number][module]:
            raise self._race(reader, number, f"{memory.name}[{_first(readers, elements, reader)}]")
        self._writers[memory][elements] = number if defined else _UNDEFINED
        self._state.defined[memory][elements] = defined

    def transfer(self, access: DramAccess) -> None:
        self._transfers[self._timing.queues[access.number]].append(access)

    def kernel(self, number: int, steps: Steps) -> None:
        if steps.hazard is not None:
            first, second = steps.hazard
            raise Fault(
                FaultKind.HAZARD,
                number,
                f"its steps {first} and {second} both write ACC[{steps.dst[first]}]; the hardware "
                f"needs {HAZARD_DISTANCE} other steps between them",
            )

    def shift(self, number: int, amounts: Values) -> None:
        low, high = self._shifts
        if len(wrong := amounts[(amounts < low) | (amounts > high)]):
            detail = f"it shifts by {wrong[0]}, and {self._behaviour} takes {low} to {high}"
            raise Fault(FaultKind.SHIFT, number, detail)

    def finish(self) -> None:
        if self._undefined_read:
            raise self._undefined_read
        for queue in (Queue.LOAD, Queue.COMPUTE):
            self._check_dram(self._transfers[Queue.STORE], self._transfers[queue], queue)

    def root_cause(self, fault: Fault) -> Fault:
        """An earlier undefined read may have caused `fault`, unless that is the race behind it."""
        return fault if fault.kind is FaultKind.RACE else self._undefined_read or fault

    def _check_dram(
        self, stores: Sequence[DramAccess], loads: Sequence[DramAccess], module: Queue
    ) -> None:
        clocks = self._timing.clocks
        numbers = [load.number for load in loads]
        stores_done = [clocks[number][Queue.STORE] for number in numbers]
        starts, ends = np.array([a.start for a in loads]), np.array([a.end for a in loads])
        for store in stores:
            # Clocks only advance, so the loads that are unordered with a store are consecutive.
            first = bisect.bisect_right(numbers, clocks[store.number][module])
            last = bisect.bisect_left(stores_done, store.number)
            near = (starts[first:last] < store.end) & (ends[first:last] > store.start)
            for position in (first + np.flatnonzero(near)).tolist():
                if (address := store.common_byte(loads[position])) is not None:
                    raise self._race(numbers[position], store.number, f"DRAM at {address:#x}")

    def _race(self, reader: int, writer: int, place: str) -> Fault:
        reading, writing = (self._timing.queues[n].name.lower() for n in (reader, writer))
        return Fault(
            FaultKind.RACE,
            max(reader, writer),
            f"instruction {reader} ({reading}) reads {place}, instruction {writer} ({writing}) "
            "writes it, and no token orders the two",
        )


def _first(marks: Indices, elements: Elements, mark: int) -> int:
    """The first of these elements that has this mark."""
    return int(np.arange(len(marks))[elements][np.argmax(marks[elements] == mark)])
