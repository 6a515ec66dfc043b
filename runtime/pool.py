"""The native state behind one instance of a model or function: threads, scratch and status."""

import ctypes
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from stepwell.runtime.library import Library
from stepwell.runtime.machine import thread_count
from stepwell.runtime.memory import allocate
from stepwell.runtime.streams import Stream
from stepwell.runtime.tensors import Array
from stepwell.support.errors import RunError, StepwellError
from stepwell.support.memory import align

Addresses = Sequence[int]
_OBSERVER = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.POINTER(ctypes.c_void_p))


class Pool:
    """It holds the library, so that workers never outlive their code, and closes with `owner`."""

    def __init__(
        self, owner: object, library: Library, manifest: Mapping[str, Any], threads: int | None
    ) -> None:
        self.threads, self.lock = threads or thread_count(), threading.RLock()
        self._library, self._failures = library, manifest["failures"]
        self._observer: Any = None
        self.streams: dict[int | None, list[Stream]] = {}
        """What the last run gave VTA to do, by kernel call. The entry's own are under None."""
        scratch_bytes = align(manifest["memory"]["scratch"])
        self._scratch = allocate(self.threads * scratch_bytes)
        self._handle = library.create_pool(self.threads, self._scratch.ctypes.data, scratch_bytes)
        if not self._handle:
            raise MemoryError("cannot allocate the thread pool")
        _POOLS.add(self)
        weakref.finalize(owner, self.close)

    def run(self, arguments: "ctypes.Array[ctypes.c_void_p]") -> None:
        with self.lock:
            if self._handle is None:
                raise StepwellError("nothing can run while the interpreter exits")
            if status := self._enter(arguments):
                raise RunError(self._failures[status - 1])

    def run_other(self, library: Library, arguments: "ctypes.Array[ctypes.c_void_p]") -> None:
        """Lend these threads to code from the same compiler that needs no more scratch."""
        with self.lock:
            if library.run(arguments, self._handle):
                raise RunError("the code reported a fault")

    def _enter(self, arguments: "ctypes.Array[ctypes.c_void_p]") -> int:
        status: int = self._library.run(arguments, self._handle)
        return status

    @contextmanager
    def observed(self, observer: Callable[[int, bool, Addresses], None]) -> Iterator[None]:
        """Have runs call `observer(k, done, addresses)` before and after their `k`th kernel call.

        `addresses[i]` is where the call's `i`th buffer is: its inputs come first, then its result.
        Of nested observers, the innermost hears first.
        """

        def hear(event: int, addresses: Addresses) -> None:
            try:
                observer(event // 2, bool(event % 2), addresses)
            finally:
                if outer is not None:
                    outer(event, addresses)

        with self.lock:
            outer = self._observer
            with self._listening(hear):
                yield

    @contextmanager
    def _listening(self, hear: Callable[[int, Addresses], None]) -> Iterator[None]:
        """In place of any other observer."""
        raised: list[BaseException] = []

        def notify(event: int, addresses: Addresses) -> None:
            try:
                hear(event, addresses)
            except BaseException as error:  # it cannot unwind through native code
                raised.append(error)

        outer, self._observer = self._observer, _OBSERVER(notify)
        self._library.observe(self._handle, self._observer)
        try:
            yield
        finally:
            self._library.observe(self._handle, outer)
            self._observer = outer
        if raised:
            raise raised[0]

    @contextmanager
    def stamped(self) -> Iterator[list[tuple[int, float]]]:
        """A list that gets the call and the seconds so far at each call's start and end."""
        stamps: list[tuple[int, float]] = []
        with self.observed(lambda call, *_: stamps.append((call, time.perf_counter() - origin))):
            origin = time.perf_counter()
            yield stamps

    def read(self, address: int, into: Array) -> None:
        """Copy from an address that an observer was given."""
        ctypes.memmove(into.ctypes.data, address, into.nbytes)

    def close(self) -> None:
        with self.lock:
            if self._handle is not None:
                self._library.destroy_pool(self._handle)
            self._handle = None


_POOLS: weakref.WeakSet[Pool] = weakref.WeakSet()


def _unlock_after_fork() -> None:
    """A thread that held a lock does not exist in the child."""
    for pool in _POOLS:
        pool.lock = threading.RLock()


os.register_at_fork(after_in_child=_unlock_after_fork)
