"""Running code that drives VTA: one run at a time, with each fault traced to its kernel."""

import ctypes
import os
import threading
from collections.abc import Mapping
from typing import Any

from stepwell.runtime.library import Library
from stepwell.runtime.pool import Pool
from stepwell.support.errors import RunError
from stepwell.support.tables import abridged, printable


class VtaPool(Pool):
    _turn = threading.RLock()
    """The C API has one command queue for the whole process."""

    def __init__(
        self, owner: object, library: Library, manifest: Mapping[str, Any], threads: int | None
    ) -> None:
        super().__init__(owner, library, manifest, threads)
        assert library.accelerator is not None
        self._accelerator = library.accelerator
        self._graph, self._entry = manifest["graph"], manifest.get("name", "main")
        self._call: int | None = None

    def _enter(self, arguments: "ctypes.Array[ctypes.c_void_p]") -> int:
        with self._turn:
            self.streams = {}
            try:
                with (
                    self._accelerator.running(),
                    self.observed(lambda call, done, _: self._move_to(None if done else call)),
                ):
                    self._move_to(None)
                    return super()._enter(arguments)
            except RunError as error:
                raise RunError(f"{printable(self._place())}: {error}") from error

    def _move_to(self, call: int | None) -> None:
        if self._accelerator.failed:
            return  # stay at the call that failed
        self._call = call
        label = self._entry if call is None else f"{call:03}-{self._graph[call]['kernel']}"
        self._accelerator.begin(label, lambda s: self.streams.setdefault(call, []).append(s))

    def _place(self) -> str:
        if self._call is None:
            return f"function {self._entry}"
        call = self._graph[self._call]
        nodes = f" (nodes {abridged(call['nodes'])})" if call["nodes"] else ""
        return f"kernel {call['kernel']}{nodes}"


def _unlock_after_fork() -> None:
    VtaPool._turn = threading.RLock()


os.register_at_fork(after_in_child=_unlock_after_fork)
