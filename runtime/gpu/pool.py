"""Running code for a GPU: the host's part once for each set of arguments, and then its launches."""

import ctypes
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from stepwell.runtime import ndarray
from stepwell.runtime.gpu.cuda_driver import context_of, copy_to_host
from stepwell.runtime.gpu.cuda_queue import CudaKernels, check_suits
from stepwell.runtime.gpu.emulated import EmulatedKernels
from stepwell.runtime.gpu.launches import Launch, Mark, Queue, Step, place_of
from stepwell.runtime.library import Library
from stepwell.runtime.ndarray import Device, require_device
from stepwell.runtime.pool import Addresses, Pool
from stepwell.runtime.tensors import Array
from stepwell.support.errors import RunError
from stepwell.support.gpu_abi import LONGEST_GRID

_Kernels = CudaKernels | EmulatedKernels
_LOADED: weakref.WeakKeyDictionary[Library, dict[Device, _Kernels]] = weakref.WeakKeyDictionary()


def _kernels_on(device: Device, library: Library, manifest: Mapping[str, Any]) -> _Kernels:
    if device not in (loaded := _LOADED.setdefault(library, {})):
        code = library.device_code()
        on_cuda = device.kind == "cuda"
        loaded[device] = (
            CudaKernels(code, manifest, device.index) if on_cuda else EmulatedKernels(code)
        )
    return loaded[device]


class _Recording(NamedTuple):
    arguments: bytes
    steps: list[Step]
    launches: list[Launch]


class GpuPool(Pool):
    def __init__(
        self, owner: object, library: Library, manifest: Mapping[str, Any], device: Device
    ) -> None:
        self._queue: Queue = _kernels_on(device, library, manifest).queue()
        self._device, self._manifest = device, manifest
        self._recording: _Recording | None = None
        self._stamps: list[tuple[int, float]] | None = None
        super().__init__(owner, library, manifest, threads=1)

    def _enter(self, arguments: "ctypes.Array[ctypes.c_void_p]") -> int:
        recording = self._recording
        if recording is not None and recording.arguments == bytes(arguments):
            run = self._queue.replay
        else:  # a graph pays for itself only if the same arguments come again
            steps: list[Step] = []
            if status := self._record(arguments, steps):
                return status
            launches = [_checked(step) for step in steps if isinstance(step, Launch)]
            recording = self._recording = _Recording(bytes(arguments), steps, launches)
            run = self._queue.run
        watched = self._observer is not None
        if failure := self._run_watched(recording.steps) if watched else run(recording.launches):
            raise RunError(failure)
        if self._stamps is not None:
            calls = [step.event // 2 for step in recording.steps if isinstance(step, Mark)]
            self._stamps += zip(calls, self._queue.time(recording.steps), strict=True)
        return 0

    def _record(self, arguments: "ctypes.Array[ctypes.c_void_p]", steps: list[Step]) -> int:
        def hear(event: int, record: Addresses) -> None:
            words = ctypes.cast(record, ctypes.POINTER(ctypes.c_int64))  # type: ignore[arg-type]
            if event >= 0:
                count = self._manifest["graph"][event // 2]["arguments"]
                steps.append(Mark(event, tuple(words[:count])))
            elif min(grid := tuple(words[:3])) > 0:
                kernel = self._manifest["gpu_kernels"][~event]
                steps.append(Launch(kernel, grid, tuple(words[3 : 3 + kernel["arguments"]])))

        with self._listening(hear):
            return super()._enter(arguments)

    def _run_watched(self, steps: list[Step]) -> str | None:
        for step in steps:
            if isinstance(step, Mark):
                self._observer(step.event, (ctypes.c_void_p * len(step.record))(*step.record))
            elif failure := self._queue.run([step]):
                return failure
        return None

    @contextmanager
    def stamped(self) -> Iterator[list[tuple[int, float]]]:
        """By the device's clock, in a second run."""
        with self.lock:
            self._stamps = []
            try:
                yield self._stamps
            finally:
                self._stamps = None

    def read(self, address: int, into: Array) -> None:
        if self._device.kind == "cuda":
            copy_to_host(context_of(self._device.index), address, into)
        else:
            super().read(address, into)

    def close(self) -> None:
        with self.lock:
            self._queue.close()
            super().close()


def _checked(launch: Launch) -> Launch:
    """The compiler has checked the sizes that it knew."""
    for (axis, most), size in zip(LONGEST_GRID.items(), launch.grid, strict=True):
        if size > most:
            raise RunError(
                f"{place_of(launch)}: {size:,} iterations are bound to {axis}, which can take "
                f"{most:,}; split the loop, or use another axis"
            )
    return launch


def require_gpu(gpu: Mapping[str, Any]) -> None:
    """Refuse unless this machine's first GPU can run code for the target's."""
    check_suits(context_of(require_device(ndarray.device(gpu["kind"])).index), gpu)
