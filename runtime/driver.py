"""What the runtime needs of a device's memory, and of VTA: the simulator or a board's library."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stepwell.runtime.streams import Stream
from stepwell.support.drivers import LOADERS
from stepwell.support.errors import TargetError


class Memory(Protocol):
    """Bytes on any device. The arrays that are copied are contiguous."""

    @property
    def handle(self) -> int:
        """What compiled code is given."""

    @property
    def nbytes(self) -> int: ...

    def write(self, source: NDArray[Any], offset: int = 0) -> None: ...

    def read(self, into: NDArray[Any], offset: int = 0) -> None: ...


class Buffer(NamedTuple):
    """Memory that the CPU can reach, which lasts as long as any view of its array."""

    handle: int
    """For a CPU it is the address."""
    array: NDArray[np.uint8]

    @classmethod
    def on_host(cls, memory: NDArray[np.uint8]) -> "Buffer":
        return cls(memory.ctypes.data, memory)

    @property
    def nbytes(self) -> int:
        return self.array.size

    def write(self, source: NDArray[Any], offset: int = 0) -> None:
        self.array[offset : offset + source.nbytes] = source.reshape(-1).view(np.uint8)

    def read(self, into: NDArray[Any], offset: int = 0) -> None:
        into.reshape(-1).view(np.uint8)[:] = self.array[offset : offset + into.nbytes]


class Accelerator(Protocol):
    """A device of one configuration."""

    @property
    def symbols(self) -> Mapping[str, int]:
        """The address of each function of the C API."""

    @property
    def counts_cycles(self) -> bool:
        """Whether it reports its streams. If not, only the clock can time it."""

    @property
    def failed(self) -> bool:
        """Whether this run has met a fault. The device then ignores the rest of it."""

    def running(self) -> AbstractContextManager[None]:
        """Surrounds a run. A fault cannot unwind through native code, so this raises it."""

    def begin(self, label: str, report: Callable[[Stream], None]) -> None:
        """This part of the run starts. A device that can time its streams reports each."""


class Driver(Protocol):
    def allocate(self, size: int) -> Buffer:
        """Zeroed bytes."""

    def connect(self, config: Mapping[str, Any]) -> Accelerator:
        """`config` is as in `vta_config.json`."""


def vta_driver() -> Driver:
    try:
        driver: Driver = LOADERS["ext_dev"]()
    except ModuleNotFoundError as error:
        raise TargetError(
            f"the VTA simulator needs the whole of Stepwell, and {error.name} is not installed; "
            "install that, or serve a board with `stepwell serve --vta-runtime LIB`"
        ) from None
    return driver
