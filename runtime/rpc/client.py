"""A session with a server."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from stepwell.runtime import ndarray
from stepwell.runtime.archive import opened
from stepwell.runtime.module import ExecutorModule
from stepwell.runtime.rpc.arrays import RemoteDevice
from stepwell.runtime.rpc.facts import Facts, global_function
from stepwell.runtime.rpc.files import named_content
from stepwell.runtime.rpc.keys import client_key
from stepwell.runtime.rpc.limits import PIECE_BYTES
from stepwell.runtime.rpc.link import Link, Remote
from stepwell.runtime.rpc.modules import RemoteFunction, RemoteModel
from stepwell.runtime.rpc.session import Session
from stepwell.support.files import PathLike


class RPCSession(Session):
    """It lasts until it is closed, or it and all that came from it are collected."""

    def __init__(
        self, remote: Remote, session_timeout: float | None = 0, call_timeout: float | None = 0
    ) -> None:
        self._link = Link(remote, session_timeout, call_timeout)

    def upload(self, data: PathLike | bytes | bytearray, target: str | None = None) -> None:
        name, content = named_content(data, target)
        view = memoryview(content)
        with self._link.lock:
            self._link.ask("upload", view[:PIECE_BYTES], name=name, size=len(view))
            for offset in range(PIECE_BYTES, len(view), PIECE_BYTES):
                self._link.ask("upload_more", view[offset : offset + PIECE_BYTES])

    def download(self, path: PathLike) -> bytearray:
        name, content = os.fspath(path), bytearray()
        with self._link.lock:
            while piece := self._link.ask_for_bytes("download", name=name, offset=len(content)):
                content += piece
        return content

    def remove(self, path: PathLike) -> None:
        self._link.ask("remove", name=os.fspath(path))

    def load_module(self, path: PathLike) -> Any:
        handle, manifest = self._link.ask("load", name=os.fspath(path), as_model=False)
        kind = RemoteFunction if "arguments" in manifest else RemoteModel
        return kind(self._link, handle, manifest)

    def _executor_of(self, archive: PathLike, device: str | None) -> ExecutorModule:
        """Upload a model, or a function of fixed shapes to run as one, and make an instance."""
        with opened(archive):  # so that a wrong file is not sent
            self.upload(archive)
        handle, manifest = self._link.ask("load", name=Path(archive).name, as_model=True)
        devices = [self.device(device)] if device else []
        return RemoteModel(self._link, handle, manifest)["default"](*devices)

    def device(self, dev_type: object, dev_id: int = 0) -> RemoteDevice:
        return RemoteDevice(ndarray.device(dev_type).kind, dev_id, link=self._link)

    def facts(self) -> Facts:
        return Facts(**self._link.ask("facts"))

    def get_function(self, name: str) -> Callable[[], Any]:
        global_function(name)
        return lambda: self._link.ask("call_global", name=name)

    def close(self) -> None:
        self._link.close()


def connect(
    url: str,
    port: int,
    key: str | None = None,
    session_timeout: float | None = 0,
    *,
    call_timeout: float | None = 0,
    tls_certificate: PathLike | None = None,
) -> RPCSession:
    """A session with the server at the host `url`, whose key is by default in STEPWELL_RPC_KEY.

    The server ends it after `session_timeout` seconds, or when one call takes `call_timeout`; 0
    leaves only the server's own limits. With `tls_certificate`, the server must present that
    certificate or one that it signed.
    """
    certificate = None if tls_certificate is None else os.fspath(tls_certificate)
    remote = Remote(url, port, client_key(key), certificate)
    return RPCSession(remote, session_timeout, call_timeout)
