"""Devices and arrays, under the names that TVM's scripts use."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from numpy.typing import NDArray as NumpyArray

from stepwell.runtime.driver import Buffer, Memory, vta_driver
from stepwell.runtime.gpu.cuda_driver import CudaMemory, context_of
from stepwell.runtime.memory import allocate
from stepwell.support.errors import InputError, TargetError, suggest

DEVICE_KINDS = {
    **dict.fromkeys(("cpu", "llvm"), "cpu"),
    **dict.fromkeys(("ext_dev", "vta"), "ext_dev"),
    **dict.fromkeys(("cuda", "nvptx", "gpu"), "cuda"),
    "rocm": "rocm",
    "emulate": "emulate",
}
"""For each name of a device or of a kind of target."""


@dataclass(frozen=True)
class Device:
    """Where a model runs."""

    kind: str = "cpu"
    index: int = 0
    is_remote: ClassVar[bool] = False

    def __repr__(self) -> str:
        return f"{self.kind}({self.index})"

    @property
    def is_gpu(self) -> bool:
        """Or the emulator of one."""
        return self.kind in ("cuda", "rocm", "emulate")

    @property
    def exist(self) -> bool:
        try:
            self._require()
        except TargetError:
            return False
        return True

    def _require(self) -> None:
        if self.kind == "cuda":
            context_of(self.index)
        elif self.kind == "rocm":
            raise TargetError(
                "Stepwell generates code for AMD's GPUs, but cannot launch it; to run the kernels "
                "on the CPU, use the device emulate (--device emulate)"
            )
        elif self.kind != "cpu" and (self.index or self.kind not in ("ext_dev", "emulate")):
            raise TargetError(f"expected a device that exists, such as stepwell.cpu(), not {self}")

    def sync(self) -> None:
        """Nothing to wait for: a call returns when it is done."""

    def _allocate(self, size: int) -> Buffer:
        """Not for CUDA, whose memory the CPU cannot reach."""
        if self.kind == "ext_dev":
            return vta_driver().allocate(size)
        return Buffer.on_host(allocate(size))

    def _memory(self, size: int) -> Memory:
        return CudaMemory(self.index, size) if self.kind == "cuda" else self._allocate(size)

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "NDArray":
        memory = require_device(self)._memory(math.prod(shape) * dtype.itemsize)
        if isinstance(memory, Buffer):
            return NDArray(memory.array.view(dtype).reshape(shape), self, memory.handle)
        return CudaArray(memory, self, shape, dtype.name)


def cpu(dev_id: int = 0) -> Device:
    return Device("cpu", dev_id)


def cuda(dev_id: int = 0) -> Device:
    """An NVIDIA GPU. `exist` says whether this machine has it, with a driver."""
    return Device("cuda", dev_id)


def ext_dev(dev_id: int = 0) -> Device:
    """The VTA accelerator, of which there is one."""
    return Device("ext_dev", dev_id)


def require_device(device: Device | None) -> Device:
    """One on this machine."""
    if isinstance(device, Device) and device.is_remote:
        raise TargetError(
            f"the code is on this machine, so it cannot run on {device}; upload it, and load it "
            "with the session's load_module"
        )
    if device is None:
        return cpu()
    if not isinstance(device, Device):
        raise TargetError(f"expected a device that exists, such as stepwell.cpu(), not {device!r}")
    device._require()
    return device


def device(dev_type: object, dev_id: int = 0) -> Device:
    """The device for a device name or a target."""
    if (name := str(dev_type).strip().partition(" ")[0]) not in DEVICE_KINDS:
        known = ["cpu", "cuda", "emulate", "vta", "ext_dev"]
        raise TargetError(f"unknown device '{dev_type}'" + suggest(name, known))
    return Device(DEVICE_KINDS[name], dev_id)


class NDArray:
    """A tensor. NumPy takes it wherever it takes an array."""

    def __init__(
        self, array: NumpyArray[Any], device: Device | None = None, handle: int = 0
    ) -> None:
        """On an accelerator, `array` is the whole of the buffer that has this `handle`."""
        self._array, self.device, self._handle = array, device or cpu(), handle
        if self.device.kind != "cpu" and not handle:
            raise InputError(f"an array on {device} comes from nd.array or nd.empty")

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> str:
        return self._array.dtype.name

    def numpy(self) -> NumpyArray[Any]:
        """A copy as a NumPy array."""
        return self._read()

    asnumpy = numpy

    def copyfrom(self, source_array: ArrayLike) -> Self:
        source = np.asarray(source_array)
        if source.shape != self.shape or not np.can_cast(source.dtype, self.dtype, "same_kind"):
            raise InputError(
                f"cannot copy {source.dtype} {list(source.shape)} "
                f"into {self.dtype} {list(self.shape)}"
            )
        self._write(source)
        return self

    def copyto(self, target: "NDArray | Device") -> "NDArray":
        """Copy into that array, or into a new one on that device."""
        return target.copyfrom(self) if isinstance(target, NDArray) else array(self, target)

    @property
    def _memory(self) -> Memory:
        """Only for an array that `empty` made, or another that is contiguous."""
        return Buffer(self._handle, self._array.reshape(-1).view(np.uint8))

    def _read(self) -> NumpyArray[Any]:
        return self._array.copy()

    def _write(self, source: NumpyArray[Any]) -> None:
        np.copyto(self._array, source)

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy, or one that is unpickled, gets memory and a handle of its own."""
        return array, (self.numpy(), self.device)

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NumpyArray[Any]:
        return np.array(self._array, dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __repr__(self) -> str:
        return f"<stepwell.nd.NDArray shape={self.shape}, {self.device}>\n{self._array!r}"


class DistantArray(NDArray):
    """One whose elements this process can only copy."""

    def __init__(self, device: Device, handle: int, shape: tuple[int, ...], dtype: str) -> None:
        self.device, self._handle, self._shape, self._dtype = device, handle, shape, dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> str:
        return self._dtype

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NumpyArray[Any]:
        if copy is False:
            raise ValueError(f"an array on {self.device} cannot be read without a copy")
        return np.asarray(self._read(), dtype)

    def __dlpack__(self, **options: Any) -> NoReturn:
        raise InputError(f"an array on {self.device} cannot be shared; copy it with .numpy()")

    def __dlpack_device__(self) -> NoReturn:
        self.__dlpack__()

    def __repr__(self) -> str:
        return f"<stepwell.nd.NDArray shape={self.shape}, {self.dtype}, {self.device}>"


class CudaArray(DistantArray):
    def __init__(self, memory: Memory, device: Device, shape: tuple[int, ...], dtype: str) -> None:
        super().__init__(device, memory.handle, shape, dtype)
        self._device_memory = memory

    @property
    def _memory(self) -> Memory:
        return self._device_memory

    def _read(self) -> NumpyArray[Any]:
        self._memory.read(array := np.empty(self.shape, self.dtype))
        return array

    def _write(self, source: NumpyArray[Any]) -> None:
        self._memory.write(np.asarray(source, self.dtype, order="C"))


def array(arr: ArrayLike, device: Device | None = None) -> NDArray:
    """A copy of `arr`."""
    source = np.asarray(arr)
    return empty(source.shape, source.dtype, device).copyfrom(source)


def empty(
    shape: Iterable[int], dtype: DTypeLike = "float32", device: Device | None = None
) -> NDArray:
    sizes, kind = tuple(map(int, shape)), np.dtype(dtype)
    if kind.kind not in "biuf":
        raise InputError(f"an array must hold numbers, not {kind}")
    if min(sizes, default=0) < 0:
        raise InputError(f"an array cannot have the shape {list(sizes)}")
    return (device if isinstance(device, Device) else require_device(device))._empty(sizes, kind)


def from_dlpack(dltensor: Any) -> NDArray:
    """An array that shares the memory of any object with `__dlpack__`."""
    return NDArray(np.from_dlpack(dltensor))
