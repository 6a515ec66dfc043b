"""Devices and arrays on a server."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from stepwell.runtime.ndarray import Device, DistantArray
from stepwell.runtime.rpc.errors import RPCError
from stepwell.runtime.rpc.limits import PIECE_BYTES
from stepwell.runtime.rpc.link import Link
from stepwell.runtime.tensors import Array
from stepwell.support.errors import TargetError


@dataclass(frozen=True, repr=False)
class RemoteDevice(Device):
    link: Link = field(kw_only=True)
    is_remote = True

    def __repr__(self) -> str:
        return f"remote[{self.link.address}]:{super().__repr__()}"

    def _require(self) -> None:
        if self.kind != "cuda":
            super()._require()
        elif self.index or not self.link.ask("call_global", name="cuda.exists"):
            raise TargetError(f"there is no {self}; a session can use its server's first GPU")

    def _empty(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "RemoteArray":
        require_own_device(self.link, self)
        handle = self.link.ask("empty", shape=shape, dtype=dtype.name, device=self.kind)
        return RemoteArray(self, handle, shape, dtype.name)


def require_own_device(link: Link, device: object) -> RemoteDevice:
    if not isinstance(device, RemoteDevice) or device.link is not link:
        other = " of another session" * isinstance(device, RemoteDevice)
        raise TargetError(
            f"expected a device of the session with {link.address}, such as remote.cpu(), "
            f"not {device!r}{other}"
        )
    if not device.exist:
        raise TargetError(f"expected a device that exists, such as remote.cpu(), not {device!r}")
    return device


class RemoteArray(DistantArray):
    """Its elements are on the server, until it is collected or the session ends."""

    def __init__(
        self, device: RemoteDevice, handle: int, shape: tuple[int, ...], dtype: str
    ) -> None:
        super().__init__(device, device.link.own(self, handle), shape, dtype)
        self._link = device.link

    def _read(self) -> Array:
        array = np.empty(self.shape, self.dtype)
        content = array.reshape(-1).view(np.uint8).data
        with self._link.lock:
            for offset in range(0, len(content), PIECE_BYTES):
                place = content[offset : offset + PIECE_BYTES]
                piece = self._link.ask_for_bytes("read", array=self._handle, offset=offset)
                if len(piece) != len(place):
                    raise RPCError("the server sent a piece of an array with the wrong size")
                place[:] = piece
        return array

    def _write(self, source: Array) -> None:
        content = np.asarray(source, self.dtype, order="C").reshape(-1).view(np.uint8).data
        with self._link.lock:
            for offset in range(0, len(content), PIECE_BYTES):
                piece = content[offset : offset + PIECE_BYTES]
                self._link.ask("write", piece, array=self._handle, offset=offset)
