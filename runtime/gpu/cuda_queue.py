"""Launching on an NVIDIA GPU: one kernel at a time, or all of a run's as a CUDA graph."""

import ctypes
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

from stepwell.runtime.gpu.cuda_driver import Context, CudaError, context_of
from stepwell.runtime.gpu.launches import Launch, Step, place_of
from stepwell.support.errors import RunError, TargetError
from stepwell.support.gpu_abi import DeviceCode


def check_suits(context: Context, gpu: Mapping[str, Any]) -> None:
    if int(gpu["architecture"].removeprefix("sm_")) > context.capability:
        option = "arch" if gpu["kind"] == "cuda" else "mcpu"
        raise TargetError(
            f"the code is for {gpu['architecture']}, which is newer than this {context.name}; "
            f"compile it for '{gpu['kind']} -{option}=sm_{context.capability}'"
        )


class CudaKernels:
    """A module's device code, loaded on one GPU."""

    def __init__(self, code: DeviceCode, manifest: Mapping[str, Any], index: int) -> None:
        self.context, self.failures = (context := context_of(index)), manifest["failures"]
        check_suits(context, manifest["target"]["gpu"])
        with context:
            try:
                module = context.call("cuModuleLoadData", code.image + b"\0")
            except CudaError as error:
                raise TargetError(
                    f"cannot load the kernels on this {context.name}: {error}; if the driver is "
                    "older than the compiler, update it"
                ) from None
            context.release_with(self, "cuModuleUnload", module)
            self.functions = {
                symbol: context.call("cuModuleGetFunction", module, symbol.encode())
                for symbol in (kernel["symbol"] for kernel in manifest["gpu_kernels"])
            }

    def queue(self) -> "CudaQueue":
        return CudaQueue(self)


class _Parameters:
    """A launch's arguments as the driver takes them: an array of their addresses."""

    def __init__(self, words: Sequence[int]) -> None:
        self._words = (ctypes.c_int64 * len(words))(*words)
        start = ctypes.addressof(self._words)
        self._addresses = (ctypes.c_void_p * len(words))(*range(start, start + 8 * len(words), 8))
        self.address = ctypes.addressof(self._addresses)


class CudaQueue:
    """Its stream waits for no other, since a copy is done when its call returns."""

    def __init__(self, kernels: CudaKernels) -> None:
        self._kernels, self._context = kernels, (context := kernels.context)
        self._replayed: Sequence[Launch] | None = None
        self._graph: Any = None
        self._owned, self._owned_by_graph = ExitStack(), ExitStack()
        with context:
            alone = int(context.driver.CUstream_flags.CU_STREAM_NON_BLOCKING)
            self._stream = self._create(self._owned, "cuStreamDestroy", "cuStreamCreate", alone)
            # The status is in the host's memory, so a run that succeeds copies nothing back.
            mapped = context.driver.CU_MEMHOSTALLOC_DEVICEMAP
            status = self._create(self._owned, "cuMemFreeHost", "cuMemHostAlloc", 4, mapped)
            self._status = ctypes.c_int32.from_address(status)
            self._status_address = int(context.call("cuMemHostGetDevicePointer", status, 0))
        self._status.value = 0

    def _create(self, owner: ExitStack, destroy: str, create: str, *arguments: object) -> Any:
        handle = self._context.call(create, *arguments)
        owner.callback(self._context.release, destroy, handle)
        return handle

    def _function(self, launch: Launch) -> Any:
        return self._kernels.functions[launch.kernel["symbol"]]

    def _parameters(self, launch: Launch) -> _Parameters:
        return _Parameters([*launch.arguments, self._status_address])

    def run(self, launches: Sequence[Launch]) -> str | None:
        """It waits for each kernel, so that a fault can name one."""
        with self._context:
            for launch in launches:
                shape = (*launch.grid, *launch.kernel["block"])
                parameters = self._parameters(launch)
                try:
                    self._context.call(
                        "cuLaunchKernel",
                        *(self._function(launch), *shape, 0, self._stream, parameters.address, 0),
                    )
                    if failure := self._finish():
                        return failure
                except CudaError as error:
                    raise RunError(
                        f"{place_of(launch)}: {error}; the device emulate may tell why"
                    ) from None
        return None

    def replay(self, launches: Sequence[Launch]) -> str | None:
        with self._context:
            if launches is not self._replayed:
                self._replayed = None
                self._owned_by_graph.close()
                self._graph, _ = self._instantiate(launches, self._owned_by_graph)
                self._replayed = launches
            self._context.call("cuGraphLaunch", self._graph, self._stream)
            return self._finish()

    def time(self, steps: Sequence[Step]) -> list[float]:
        with self._context, ExitStack() as owner:
            graph, events = self._instantiate(steps, owner)
            for _ in range(2):  # a graph's first launch also uploads it
                self._context.call("cuGraphLaunch", graph, self._stream)
                self._finish()
            elapsed = (self._context.call("cuEventElapsedTime", events[0], e) for e in events)
            return [milliseconds / 1000 for milliseconds in elapsed]

    def _finish(self) -> str | None:
        self._context.call("cuStreamSynchronize", self._stream)
        if not (status := self._status.value):
            return None
        self._status.value = 0
        return str(self._kernels.failures[status - 1])

    def _instantiate(self, steps: Sequence[Step], owner: ExitStack) -> tuple[Any, list[Any]]:
        """A chain of nodes, and the event that it records at each mark."""
        call, events, last = self._context.call, [], list[Any]()
        graph = self._create(owner, "cuGraphDestroy", "cuGraphCreate", 0)
        for step in steps:
            if isinstance(step, Launch):
                node = self._context.driver.CUDA_KERNEL_NODE_PARAMS()
                parameters = self._parameters(step)
                node.func, node.kernelParams = self._function(step), parameters.address
                node.gridDimX, node.gridDimY, node.gridDimZ = step.grid
                node.blockDimX, node.blockDimY, node.blockDimZ = step.kernel["block"]
                last = [call("cuGraphAddKernelNode", graph, last, len(last), node)]
            else:
                events.append(self._create(owner, "cuEventDestroy", "cuEventCreate", 0))
                last = [call("cuGraphAddEventRecordNode", graph, last, len(last), events[-1])]
        return self._create(owner, "cuGraphExecDestroy", "cuGraphInstantiate", graph, 0), events

    def close(self) -> None:
        self._owned_by_graph.close()
        self._owned.close()
