"""Devices and arrays on a server."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike

from stepwell.runtime.ndarray import Device, NDArray
from stepwell.runtime.rpc.errors import RPCError
from stepwell.runtime.rpc.limits import PIECE_BYTES
from stepwell.runtime.rpc.link import Link
from stepwell.runtime.tensors import Array
from stepwell.support.errors import InputError, TargetError


@dataclass(frozen=True, repr=False)
class RemoteDevice(Device):
    link: Link = field(kw_only=True)
    is_remote = True

    def __repr__(self) -> str:
        return f"remote[{self.link.address}]:{super().__repr__()}"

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


class RemoteArray(NDArray):
    """Its elements are on the server, until it is collected or the session ends."""

    def __init__(
        self, device: RemoteDevice, handle: int, shape: tuple[int, ...], dtype: str
    ) -> None:
        self.device, self._link, self._handle = device, device.link, device.link.own(self, handle)
        self._shape, self._dtype = shape, dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> str:
        return self._dtype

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

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a remote array cannot be read without a copy")
        return np.asarray(self._read(), dtype)

    def __dlpack__(self, **options: Any) -> NoReturn:
        raise InputError(f"an array on {self.device} cannot be shared; copy it with .numpy()")

    def __dlpack_device__(self) -> NoReturn:
        self.__dlpack__()

    def __repr__(self) -> str:
        return f"<stepwell.nd.NDArray shape={self.shape}, {self.dtype}, {self.device}>"
