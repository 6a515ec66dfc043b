"""The jobs that run a candidate in a worker: check its output, and then time it."""

import ctypes
import functools
import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from stepwell.runtime.executable import Array, Executable, Instance
from stepwell.runtime.library import Library, load_objects, load_shared_library
from stepwell.runtime.machine import check_can_run, thread_count
from stepwell.runtime.memory import allocate
from stepwell.runtime.pool import Pool
from stepwell.runtime.trials.arguments import (
    FILLS,
    Fill,
    Formal,
    WinogradWeights,
    formals_of,
    information,
    inputs_for,
    mismatch,
    poison,
)
from stepwell.runtime.trials.rounds import Timing
from stepwell.support.errors import RunError
from stepwell.support.linker import Linker
from stepwell.support.memory import align
from stepwell.support.outcomes import Outcome, Unit

_ENOUGH_INFORMATION = 0.25
_MOST_COLD_BYTES = 96 << 20
"""More than a last-level cache gives one process."""


class Code(NamedTuple):
    interface: dict[str, Any]
    objects: list[bytes]


def load(code: Code) -> Library:
    check_can_run(target := code.interface["target"])
    if (flags := code.interface.get("libraries")) is None:
        return load_objects(code.objects, target)
    linked = Linker().link_objects(code.objects, target["architecture"], target["system"], flags)
    return load_shared_library(linked, needs=code.interface["needs"])


def threads_for(cores: int) -> int:
    """As many as the target has, if the machine that runs the job has them."""
    return min(cores, thread_count())


class Candidate(NamedTuple):
    code: Code
    winograd: WinogradWeights | None

    def inputs(self, fill: Fill) -> list[Array]:
        return inputs_for(formals_of(self.code.interface["inputs"]), fill, self.winograd)

    def instance(self, cores: int) -> Instance:
        interface = self.code.interface
        params = allocate(interface["memory"]["params"])
        return Instance(Executable(interface, load(self.code), params), threads_for(cores))


class Expected(NamedTuple):
    """What the reference gives."""

    fill: Fill
    outputs: list[Array]
    cycles: int
    """Zero unless it drives VTA."""


def run_once(instance: Instance, inputs: Sequence[Array]) -> tuple[list[Array], int]:
    for position, array in enumerate(inputs):
        instance.set_input(position, array)
    instance.run()
    cycles = sum(stream.cycles for own in instance.pool.streams.values() for stream in own)
    return list(map(instance.output, range(len(instance.executable.outputs)))), cycles


def counts_cycles(instance: Instance) -> bool:
    accelerator = instance.executable.library.accelerator
    return accelerator is not None and accelerator.counts_cycles


@dataclass(frozen=True)
class RunReference:
    reference: Candidate
    cores: int

    def __call__(self) -> Expected:
        instance, tried, errors = self.reference.instance(self.cores), [], []
        for fill in FILLS:
            try:
                tried.append(Expected(fill, *run_once(instance, self.reference.inputs(fill))))
            except RunError as error:
                errors.append(error)
                continue
            if information(tried[-1].outputs) >= _ENOUGH_INFORMATION:
                break
        if not tried:
            raise errors[0]
        return max(tried, key=lambda expected: information(expected.outputs))


@dataclass(frozen=True)
class RunOnVta:
    """The simulator's cycles never vary, so one run is a complete measurement. A board is timed."""

    candidate: Candidate
    rival: Candidate | None
    expected: Expected
    timing: Timing

    def __call__(self) -> Outcome:
        instance, outputs, cycles = self._first_run(self.candidate)
        if (error := mismatch(outputs, self.expected.outputs, 0)) is not None:
            return Outcome(error=error)
        if not counts_cycles(instance):
            return self._time(instance)
        if not cycles:
            return Outcome(error="the schedule gives VTA nothing to do")
        return Outcome(cycles, self.expected.cycles or None, unit=Unit.CYCLES)

    def _first_run(self, entrant: Candidate) -> tuple[Instance, list[Array], int]:
        instance = entrant.instance(1)
        return instance, *run_once(instance, entrant.inputs(self.expected.fill))

    def _time(self, instance: Instance) -> Outcome:
        instances = [instance, *([self._first_run(self.rival)[0]] if self.rival else [])]

        def call(which: int) -> float:
            start = time.perf_counter()
            instances[which].run()
            return time.perf_counter() - start

        return self.timing.race(call) if self.rival else self.timing.alone(call)


def aligned(array: Array) -> Array:
    copy = allocate(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


class _Inputs:
    """In a model, other layers' weights push a kernel's own out of the caches between its calls.

    So there are as many bytes of copies of them as the model has, and each call gets the next.
    """

    def __init__(self, arrays: Sequence[Array], weights: Sequence[int], cold_bytes: int) -> None:
        self._arrays = [None if k in weights else aligned(a) for k, a in enumerate(arrays)]
        sizes = [align(array.nbytes) if k in weights else 0 for k, array in enumerate(arrays)]
        *self._offsets, self._stride = itertools.accumulate(sizes, initial=0)
        copies = max(min(cold_bytes, _MOST_COLD_BYTES) // self._stride, 1) if self._stride else 1
        self._copies = allocate(copies * self._stride).reshape(copies, self._stride)
        for k in weights:
            content = arrays[k].reshape(-1).view(np.uint8)
            self._copies[:, self._offsets[k] : self._offsets[k] + len(content)] = content
        self._turns = itertools.cycle(range(copies))
        self._base = self._copies.ctypes.data
        self._fixed = [None if array is None else array.ctypes.data for array in self._arrays]

    def addresses(self) -> list[int]:
        start = self._base + next(self._turns) * self._stride
        return [fixed or start + at for fixed, at in zip(self._fixed, self._offsets, strict=True)]


@functools.lru_cache(3)
def _placed(
    formals: tuple[Formal, ...],
    fill: Fill,
    winograd: WinogradWeights | None,
    weights: tuple[int, ...],
    cold_bytes: int,
) -> _Inputs:
    return _Inputs(inputs_for(formals, fill, winograd), weights, cold_bytes)


@dataclass(frozen=True)
class Time:
    """With a rival, the two take turns call by call, on the same threads and buffers."""

    candidate: Candidate
    rival: Candidate | None
    expected: Expected
    tolerance: float
    timing: Timing
    cores: int
    weights: tuple[int, ...]
    cold_bytes: int
    hopeless_seconds: float = math.inf
    """A candidate this slow is not timed with any care."""

    def __call__(self) -> Outcome:
        entrants = [self.candidate, *filter(None, [self.rival])]
        libraries = [load(entrant.code) for entrant in entrants]
        memory = {
            kind: max(entrant.code.interface["memory"][kind] for entrant in entrants)
            for kind in ("workspace", "scratch")
        }
        outputs = list(map(aligned, self.expected.outputs))
        workspace, inputs = allocate(memory["workspace"]), list(map(self._inputs, entrants))
        rest = [*(output.ctypes.data for output in outputs), 0, workspace.ctypes.data]
        manifest = self.candidate.code.interface | {"memory": memory}
        pool = Pool(outputs[0], libraries[0], manifest, threads_for(self.cores))

        def call(which: int) -> float:
            addresses = inputs[which].addresses() + rest
            arguments = (ctypes.c_void_p * len(addresses))(*addresses)
            start = time.perf_counter()
            pool.run_other(libraries[which], arguments)
            return time.perf_counter() - start

        try:
            for output, wanted in zip(outputs, self.expected.outputs, strict=True):
                poison(output, wanted)
            first = call(0)
            if error := mismatch(outputs, self.expected.outputs, self.tolerance):
                return Outcome(error=error)
            if self.rival is not None:
                return self.timing.race(call)
            if first > self.hopeless_seconds and (second := call(0)) > self.hopeless_seconds:
                return Outcome(min(first, second))
            return self.timing.alone(call)
        finally:
            pool.close()

    def _inputs(self, entrant: Candidate) -> _Inputs:
        formals = formals_of(entrant.code.interface["inputs"])
        return _placed(formals, self.expected.fill, entrant.winograd, self.weights, self.cold_bytes)
