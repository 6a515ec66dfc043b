"""Sessions, through which a script uploads code to a device and runs it there."""

import os
from pathlib import Path
from typing import Any

from stepwell.contrib.utils import tempdir
from stepwell.runtime import load_module, ndarray
from stepwell.runtime.ndarray import Device
from stepwell.support.errors import StepwellError, suggest
from stepwell.support.files import PathLike, atomic_write, read_bytes

__all__ = ["LocalSession"]


class LocalSession:
    """A session with this process. Its files are in a folder that is removed with it."""

    def __init__(self) -> None:
        self._folder = tempdir()

    def upload(self, data: PathLike | bytes | bytearray, target: str | None = None) -> None:
        """Copy in a file, by default under its own name, or bytes under the name `target`."""
        if not isinstance(data, bytes | bytearray):
            target = Path(data).name if target is None else target
            data = read_bytes(data)
        if target is None:
            raise StepwellError("bytes have no name of their own; pass one as `target`")
        with atomic_write(self._path(target)) as stream:
            stream.write(data)

    def download(self, path: PathLike) -> bytearray:
        return bytearray(read_bytes(self._uploaded(path)))

    def remove(self, path: PathLike) -> None:
        os.remove(self._uploaded(path))

    def load_module(self, path: PathLike) -> Any:
        """As `runtime.load_module`, for a file that was uploaded."""
        return load_module(self._uploaded(path))

    def device(self, dev_type: object, dev_id: int = 0) -> Device:
        return ndarray.device(dev_type, dev_id)

    def cpu(self, dev_id: int = 0) -> Device:
        return ndarray.cpu(dev_id)

    def ext_dev(self, dev_id: int = 0) -> Device:
        return ndarray.ext_dev(dev_id)

    def _path(self, name: PathLike) -> str:
        name = os.fspath(name)
        if name in ("", "..") or "\0" in name or Path(name).name != name:
            raise StepwellError(
                f"a file of a session has a plain name, such as 'f.o', not {name!r}"
            )
        return self._folder.relpath(name)

    def _uploaded(self, name: PathLike) -> str:
        if not os.path.exists(path := self._path(name)):
            hint = suggest(os.fspath(name), self._folder.listdir()) or "; upload it first"
            raise StepwellError(f"the session has no file '{name}'{hint}")
        return path
