"""Launching on the emulator, which runs the kernels' TIR on the CPU."""

import time
from collections.abc import Sequence
from typing import Protocol

from stepwell.runtime.gpu.launches import Launch, Step
from stepwell.support.drivers import LOADERS
from stepwell.support.errors import TargetError
from stepwell.support.gpu_abi import DeviceCode


class _Emulator(Protocol):
    def launch(self, name: str, arguments: Sequence[int]) -> str | None: ...


class EmulatedKernels:
    """The emulator keeps nothing between launches, so this is every instance's queue too."""

    def __init__(self, code: DeviceCode) -> None:
        try:
            self._emulator: _Emulator = LOADERS["emulate"]()(code.tir)
        except ModuleNotFoundError as error:
            raise TargetError(
                f"emulating a GPU needs the whole of Stepwell, and {error.name} is not installed"
            ) from None

    def queue(self) -> "EmulatedKernels":
        return self

    def run(self, launches: Sequence[Launch]) -> str | None:
        for launch in launches:
            if failure := self._emulator.launch(launch.kernel["name"], launch.arguments):
                return failure
        return None

    replay = run

    def time(self, steps: Sequence[Step]) -> list[float]:
        origin, stamps = time.perf_counter(), []
        for step in steps:
            if isinstance(step, Launch):
                self.run([step])
            else:
                stamps.append(time.perf_counter() - origin)
        return stamps

    def close(self) -> None:
        pass
