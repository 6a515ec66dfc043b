"""The memory of an instance's inputs and outputs."""

import ctypes
import math

import numpy as np

from stepwell.runtime.driver import Memory
from stepwell.runtime.ndarray import Device
from stepwell.runtime.tensors import Array, TensorInfo
from stepwell.support.errors import RunError
from stepwell.support.formats import SLOT_WORDS


class Argument:
    """The memory of an input or output, which grows with its shape."""

    def __init__(self, tensor: TensorInfo, device: Device) -> None:
        self.tensor, self._device = tensor, device
        self.buffer: Memory = device._memory(0 if tensor.symbols else tensor.nbytes)
        self.resize((0,) if tensor.symbols else tensor.dims)

    def resize(self, shape: tuple[int, ...]) -> None:
        if (size := math.prod(shape) * self.tensor.dtype.itemsize) > self.buffer.nbytes:
            self.buffer = self._device._memory(max(size, self.buffer.nbytes * 3 // 2))
        self.shape = shape

    def write(self, array: Array) -> None:
        with np.errstate(over="ignore"):
            self.buffer.write(np.asarray(array, self.tensor.dtype, order="C"))

    def read(self) -> Array:
        self.buffer.read(array := np.empty(self.shape, self.tensor.dtype))
        return array


class SizedOutput:
    """One whose size depends on data. The code fills a slot, and writes the shape after it."""

    def __init__(self, tensor: TensorInfo, device: Device) -> None:
        self.tensor, self.buffer = tensor, device._allocate(8 * (SLOT_WORDS + len(tensor.shape)))
        self.slot, self._shape = np.split(self.buffer.array.view(np.int64), [SLOT_WORDS])

    def read(self) -> Array:
        try:
            array = np.empty(self._shape, self.tensor.dtype)
        except ValueError:  # it is empty, but its other sizes are beyond NumPy
            shape = self._shape.tolist()
            raise RunError(f"output '{self.tensor.name}' cannot have the shape {shape}") from None
        ctypes.memmove(array.ctypes.data, int(self.slot[0]), array.nbytes)
        return array


def free_slots(tables: list[Array]) -> None:
    free = ctypes.CDLL(None).free
    for addresses in (table[::SLOT_WORDS] for table in tables):
        for address in addresses[addresses != 0]:
            free(ctypes.c_void_p(int(address)))


def shape_for(output: TensorInfo, sizes: dict[str, int]) -> tuple[int, ...]:
    try:
        shape = output.with_sizes(sizes).dims
    except ValueError:  # a size that divides is zero
        shape = (-1,)
    if min(shape) < 0:
        listed = ", ".join(f"{symbol} = {sizes[symbol]}" for symbol in output.symbols)
        raise RunError(f"the inputs are too small: with {listed}, '{output.name}' has no shape")
    return shape
