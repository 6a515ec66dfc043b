"""A session that needs no server."""

import shutil
import tempfile
import weakref
from collections.abc import Callable
from typing import Any

from stepwell.runtime import ndarray
from stepwell.runtime.module import load_module
from stepwell.runtime.rpc.facts import Facts, facts_here, global_function
from stepwell.runtime.rpc.files import Files, named_content
from stepwell.runtime.rpc.session import Session
from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike, read_bytes


class LocalSession(Session):
    """A session with this process. Its files are in a folder that is removed with it."""

    def __init__(self) -> None:
        folder = tempfile.mkdtemp(prefix="stepwell-")
        self._remove = weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self._open_files = Files(folder)

    @property
    def _files(self) -> Files:
        if not self._remove.alive:
            raise StepwellError("the session was closed; make another")
        return self._open_files

    def upload(self, data: PathLike | bytes | bytearray, target: str | None = None) -> None:
        name, content = named_content(data, target)
        try:
            self._files.begin(name, len(content))
            self._files.append(content)
        except OSError as error:
            raise StepwellError(f"cannot store '{name}': {error.strerror}") from None

    def download(self, path: PathLike) -> bytearray:
        return bytearray(read_bytes(self._files.find(path)))

    def remove(self, path: PathLike) -> None:
        self._files.remove(path)

    def load_module(self, path: PathLike) -> Any:
        return load_module(self._files.find(path))

    def device(self, dev_type: object, dev_id: int = 0) -> ndarray.Device:
        return ndarray.device(dev_type, dev_id)

    def facts(self) -> Facts:
        return facts_here()

    def get_function(self, name: str) -> Callable[[], Any]:
        return global_function(name)

    def close(self) -> None:
        self._remove()
