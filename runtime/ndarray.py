"""Devices and arrays, under the names that TVM's scripts use."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from numpy.typing import NDArray as NumpyArray

from stepwell.support.errors import InputError, TargetError


@dataclass(frozen=True)
class Device:
    """Where a model runs."""

    kind: str = "cpu"
    index: int = 0

    def __repr__(self) -> str:
        return f"{self.kind}({self.index})"


def cpu(dev_id: int = 0) -> Device:
    return Device("cpu", dev_id)


def device(dev_type: object, dev_id: int = 0) -> Device:
    """The device for a device name or a target."""
    if str(dev_type).split()[:1] not in (["cpu"], ["llvm"]):
        raise TargetError(f"unknown device '{dev_type}'; the only one is cpu")
    return cpu(dev_id)


class NDArray:
    """A tensor. NumPy takes it wherever it takes an array."""

    def __init__(self, array: NumpyArray[Any], device: Device | None = None) -> None:
        self._array = array
        self.device = device or cpu()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def dtype(self) -> str:
        return self._array.dtype.name

    def numpy(self) -> NumpyArray[Any]:
        """A copy as a NumPy array."""
        return self._array.copy()

    asnumpy = numpy

    def copyfrom(self, source_array: ArrayLike) -> Self:
        source = np.asarray(source_array)
        if source.shape != self.shape or not np.can_cast(source.dtype, self.dtype, "same_kind"):
            raise InputError(
                f"cannot copy {source.dtype} {list(source.shape)} "
                f"into {self.dtype} {list(self.shape)}"
            )
        np.copyto(self._array, source)
        return self

    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NumpyArray[Any]:
        return np.array(self._array, dtype, copy=copy)

    def __repr__(self) -> str:
        return f"<stepwell.nd.NDArray shape={self.shape}, {self.device}>\n{self._array!r}"


def array(arr: ArrayLike, device: Device | None = None) -> NDArray:
    """A copy of `arr`."""
    return NDArray(np.array(arr, order="C"), device)


def empty(
    shape: tuple[int, ...], dtype: DTypeLike = "float32", device: Device | None = None
) -> NDArray:
    return NDArray(np.zeros(shape, dtype), device)
