"""The connections that a server has open, and which of them it makes room for."""

import contextlib
import socket
import threading
from collections import Counter
from collections.abc import Iterator

from stepwell.runtime.rpc.errors import RPCError
from stepwell.runtime.rpc.limits import MAX_HANDSHAKES


def _cut(sock: socket.socket) -> None:
    with contextlib.suppress(OSError):
        sock.shutdown(socket.SHUT_RDWR)


class Connections:
    """Each is known by a duplicate of its socket, through which any thread can end it."""

    def __init__(self, max_sessions: int) -> None:
        self._max_sessions, self._sessions = max_sessions, 0
        self._open, self._strangers = set[socket.socket](), dict[socket.socket, str]()
        self._changed = threading.Condition()

    def add(self, sock: socket.socket, host: str) -> socket.socket:
        """A stranger is never turned away, or silent ones could keep everyone out.

        Instead the oldest goes, of the host that has the most.
        """
        handle = sock.dup()
        with self._changed:
            if len(self._strangers) >= MAX_HANDSHAKES:
                ((busiest, _),) = Counter(self._strangers.values()).most_common(1)
                oldest = next(s for s, origin in self._strangers.items() if origin == busiest)
                del self._strangers[oldest]
                _cut(oldest)
            self._open.add(handle)
            self._strangers[handle] = host
        return handle

    @contextlib.contextmanager
    def session(self, handle: socket.socket) -> Iterator[None]:
        """For one that has proved that it has the key."""
        with self._changed:
            if self._sessions >= self._max_sessions:
                raise RPCError(
                    f"the server is busy, with its limit of {self._max_sessions} session(s); "
                    "close one, or raise --max-sessions"
                )
            self._strangers.pop(handle, None)
            self._sessions += 1
        try:
            yield
        finally:
            with self._changed:
                self._sessions -= 1

    def remove(self, handle: socket.socket) -> None:
        with self._changed, handle:
            self._open.remove(handle)
            self._strangers.pop(handle, None)
            self._changed.notify_all()

    def end_all(self, patience: float) -> None:
        """Cut each, and wait for its thread to clean up."""
        with self._changed:
            for handle in self._open:
                _cut(handle)
            self._changed.wait_for(lambda: not self._open, patience)
