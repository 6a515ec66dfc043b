"""Devices and arrays, under the names that TVM's scripts use."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from numpy.typing import NDArray as NumpyArray

from stepwell.runtime.driver import Buffer, vta_driver
from stepwell.runtime.memory import allocate
from stepwell.support.errors import InputError, TargetError, suggest

DEVICE_KINDS = {"cpu": "cpu", "llvm": "cpu", "ext_dev": "ext_dev", "vta": "ext_dev", "cuda": "cuda"}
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
    def exist(self) -> bool:
        return self.kind == "cpu" or (self.kind, self.index) == ("ext_dev", 0)

    def sync(self) -> None:
        """Nothing to wait for: a call returns when it is done."""

    def _allocate(self, size: int) -> Buffer:
        return Buffer.on_host(allocate(size)) if self.kind == "cpu" else vta_driver().allocate(size)

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "NDArray":
        buffer = require_device(self)._allocate(math.prod(shape) * dtype.itemsize)
        return NDArray(buffer.array.view(dtype).reshape(shape), self, buffer.handle)


def cpu(dev_id: int = 0) -> Device:
    return Device("cpu", dev_id)


def cuda(dev_id: int = 0) -> Device:
    """A device that does not `exist`, so that scripts can test for it."""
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
    if device is not None and not (isinstance(device, Device) and device.exist):
        raise TargetError(f"expected a device that exists, such as stepwell.cpu(), not {device!r}")
    return device or cpu()


def device(dev_type: object, dev_id: int = 0) -> Device:
    """The device for a device name or a target."""
    if (name := str(dev_type).strip().partition(" ")[0]) not in DEVICE_KINDS:
        raise TargetError(f"unknown device '{dev_type}'" + suggest(name, ["cpu", "vta", "ext_dev"]))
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

    def _read(self) -> NumpyArray[Any]:
        return self._array.copy()

    def _write(self, source: NumpyArray[Any]) -> None:
        np.copyto(self._array, source)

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
