"""NVIDIA's driver API, through cuda-bindings: a device's context, and its memory."""

import contextlib
import functools
import os
import weakref
from typing import Any

from stepwell.runtime.tensors import Array
from stepwell.support.errors import RunError, StepwellError, TargetError

_EMULATE = "to run the kernels on the CPU, use the device emulate (--device emulate)"


@functools.cache
def _driver() -> tuple[Any, int]:
    """The bindings, and the process that initialised them."""
    try:
        from cuda.bindings import driver
    except ImportError:
        raise TargetError(
            "launching on a GPU needs NVIDIA's cuda-bindings, which Stepwell's extra `gpu` "
            f"installs; {_EMULATE}"
        ) from None
    try:
        (status,) = driver.cuInit(0)
    except RuntimeError:
        raise TargetError(
            f"there is no NVIDIA driver on this machine (libcuda.so.1 was not found); {_EMULATE}"
        ) from None
    if status:
        raise TargetError(f"the NVIDIA driver finds no usable GPU ({status.name}); {_EMULATE}")
    return driver, os.getpid()


def _refuse_forked(process: int) -> None:
    if os.getpid() != process:
        raise TargetError(
            "CUDA cannot be used in a child that was forked after its parent used it; start the "
            "process with multiprocessing's spawn or forkserver"
        )


class CudaError(RunError):
    pass


class Context:
    """A device's primary context, which PyTorch and CuPy use too. Calls need it entered."""

    def __init__(self, index: int) -> None:
        self.driver, self._process = _driver()
        _refuse_forked(self._process)
        if index not in range(count := self.call("cuDeviceGetCount")):
            raise TargetError(f"there is no cuda({index!r}): this machine has {count} GPU(s)")
        device = self.call("cuDeviceGet", index)
        try:
            self._context = self.call("cuDevicePrimaryCtxRetain", device)
        except CudaError as error:  # it is full, or another process has it to itself
            raise TargetError(f"cuda({index}) cannot be used: {error}; {_EMULATE}") from None
        self.name = self.call("cuDeviceGetName", 256, device).partition(b"\0")[0].decode()

        def attribute(name: str) -> int:
            key = getattr(self.driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(self.call("cuDeviceGetAttribute", key, device))

        major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.capability = 10 * major + minor
        self.multiprocessors = attribute("MULTIPROCESSOR_COUNT")

    def call(self, function: str, *arguments: object) -> Any:
        """Its one result, if it has any."""
        try:
            status, *results = getattr(self.driver, function)(*arguments)
        except RuntimeError as error:  # the bindings want a later version of the function
            raise TargetError(
                f"the NVIDIA driver is too old for the installed cuda-bindings ({error}); update it"
            ) from None
        if status:
            raise CudaError(f"the GPU's driver reports {status.name} from {function}")
        return results[0] if results else None

    def complete(self, function: str, *arguments: object) -> None:
        """Call one that may return with its work still queued on the default stream, and wait."""
        self.call(function, *arguments)
        self.call("cuStreamSynchronize", 0)

    def __enter__(self) -> None:
        _refuse_forked(self._process)
        self.call("cuCtxPushCurrent", self._context)

    def __exit__(self, *_: object) -> None:
        self.driver.cuCtxPopCurrent()

    def release(self, function: str, handle: object) -> None:
        """In a forked child or after a kernel's fault, nothing can be freed, or needs to be."""
        with contextlib.suppress(StepwellError), self:
            self.call(function, handle)

    def release_with(self, owner: object, function: str, handle: object) -> None:
        weakref.finalize(owner, self.release, function, handle).atexit = False


context_of = functools.cache(Context)


class CudaMemory:
    """Zeroed bytes on a GPU."""

    def __init__(self, index: int, size: int) -> None:
        self._context, self.nbytes = (context := context_of(index)), size
        with context:
            try:
                self.handle = int(context.call("cuMemAlloc", max(size, 1)))
            except CudaError as error:
                raise RunError(f"cannot allocate {size:,} bytes on the GPU: {error}") from None
            context.release_with(self, "cuMemFree", self.handle)
            context.complete("cuMemsetD8", self.handle, 0, size)

    def write(self, source: Array, offset: int = 0) -> None:
        with self._context:
            self._context.complete("cuMemcpyHtoD", self.handle + offset, *_extent(source))

    def read(self, into: Array, offset: int = 0) -> None:
        copy_to_host(self._context, self.handle + offset, into)


def _extent(array: Array) -> tuple[int, int]:
    assert array.flags.c_contiguous
    return array.ctypes.data, array.nbytes


def copy_to_host(context: Context, address: int, into: Array) -> None:
    start, size = _extent(into)
    with context:
        context.call("cuMemcpyDtoH", start, address, size)
