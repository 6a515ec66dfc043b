"""What every session offers, be it with this process or with a server."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

from stepwell.runtime.ndarray import Device
from stepwell.runtime.rpc.facts import Facts
from stepwell.support.files import PathLike


class Session(ABC):
    @abstractmethod
    def upload(self, data: PathLike | bytes | bytearray, target: str | None = None) -> None:
        """Copy in a file, by default under its own name, or bytes under the name `target`."""

    @abstractmethod
    def download(self, path: PathLike) -> bytearray: ...

    @abstractmethod
    def remove(self, path: PathLike) -> None: ...

    @abstractmethod
    def load_module(self, path: PathLike) -> Any:
        """As `runtime.load_module`, for a file that was uploaded."""

    @abstractmethod
    def device(self, dev_type: object, dev_id: int = 0) -> Device: ...

    @abstractmethod
    def facts(self) -> Facts:
        """The machine's architecture, system, CPU features and cores."""

    @abstractmethod
    def get_function(self, name: str) -> Callable[[], Any]:
        """One of the few that TVM's scripts ask for, such as "vta.simulator.profiler_status"."""

    @abstractmethod
    def close(self) -> None:
        """End the session, and remove its files."""

    def cpu(self, dev_id: int = 0) -> Device:
        return self.device("cpu", dev_id)

    def ext_dev(self, dev_id: int = 0) -> Device:
        return self.device("ext_dev", dev_id)

    def cuda(self, dev_id: int = 0) -> Device:
        return self.device("cuda", dev_id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
