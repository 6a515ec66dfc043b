"""What the runtime needs of a VTA device, be it the simulator or a board's own library."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from stepwell.runtime.streams import Stream
from stepwell.support.drivers import LOADERS


class Buffer(NamedTuple):
    """A device's memory, which lasts as long as any view of its array."""

    handle: int
    """What compiled code is given. For a CPU it is the address."""
    array: NDArray[np.uint8]

    @classmethod
    def on_host(cls, memory: NDArray[np.uint8]) -> "Buffer":
        return cls(memory.ctypes.data, memory)


class Accelerator(Protocol):
    """A device of one configuration."""

    @property
    def symbols(self) -> Mapping[str, int]:
        """The address of each function of the C API."""

    def begin(self, label: str) -> None:
        """Compiled code is about to run. `label` names that part of it, and suits a file name."""

    def finish(self) -> Sequence[Stream]:
        """Raise any fault since `begin`, or give what ran, if the device can tell."""


class Driver(Protocol):
    def allocate(self, size: int) -> Buffer:
        """Zeroed bytes."""

    def connect(self, config: Mapping[str, Any]) -> Accelerator:
        """`config` is as in `vta_config.json`."""


def vta_driver() -> Driver:
    driver: Driver = LOADERS["ext_dev"]()
    return driver
