"""The arrays, modules and instances that a session holds for its client."""

import itertools
from collections.abc import Callable
from typing import TypeVar

from stepwell.runtime.rpc.errors import RPCError
from stepwell.runtime.rpc.limits import MAX_OBJECTS

T = TypeVar("T")


class Objects:
    """Each has a handle, and counts against a limit of memory."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._used_bytes = max_bytes, 0
        self._held: dict[int, tuple[object, int]] = {}
        self._handles = itertools.count(1)

    def add(self, size: int, make: Callable[[], object]) -> int:
        """`make` is called only if there is room for `size` more bytes."""
        if len(self._held) >= MAX_OBJECTS:
            raise RPCError(f"a session may hold {MAX_OBJECTS:,} arrays and modules; drop some")
        if self._used_bytes + size > self._max_bytes:
            raise RPCError(
                f"the session holds {self._used_bytes:,} bytes, so {size:,} more are over the "
                f"server's limit of {self._max_bytes:,}; drop some arrays, or raise "
                "--max-array-bytes"
            )
        self._held[handle := next(self._handles)] = make(), size
        self._used_bytes += size
        return handle

    def get(self, handle: int, kind: type[T]) -> T:
        if not isinstance(found := self._held.get(handle, (None, 0))[0], kind):
            raise RPCError(f"malformed request: the session has no {kind.__name__} {handle}")
        return found

    def free(self, handle: int) -> None:
        self._used_bytes -= self._held.pop(handle, (None, 0))[1]
