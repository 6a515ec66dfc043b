"""A client's connection to its session: one request and its reply at a time."""

import contextlib
import os
import socket
import threading
import weakref
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from stepwell.runtime.rpc import handshake, tls
from stepwell.runtime.rpc.address import check_port, format_address
from stepwell.runtime.rpc.errors import RPCError, error_from
from stepwell.runtime.rpc.limits import MAX_OBJECTS, optional_seconds
from stepwell.runtime.rpc.session_process import START_SECONDS
from stepwell.runtime.rpc.wire import (
    Bytes,
    Channel,
    Message,
    after,
    decode,
    encode,
    hang_up,
    keep_lively,
)
from stepwell.support.errors import StepwellError

_PATIENCE = 30
"""Seconds for a server to answer, beyond any that it may spend on the work."""


@dataclass(frozen=True)
class Remote:
    """All that is needed to connect to a server, as plain data that another process can use."""

    host: str
    port: int
    key: str = field(repr=False)
    tls_certificate: str | None = None

    def __post_init__(self) -> None:
        check_port(self.port)
        if not isinstance(self.host, str) or not self.host:
            raise StepwellError(f"expected a host's name or address, not {self.host!r}")

    def __str__(self) -> str:
        return format_address(self.host, self.port)


def _reason(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return "the server did not answer in time"
    if isinstance(error, EOFError):
        return "the server closed the connection"
    if isinstance(error, ConnectionRefusedError):
        return "nothing listens there; start `stepwell serve` on the device"
    return str(getattr(error, "strerror", None) or error)


def authenticate(remote: Remote) -> Channel:
    certificate = remote.tls_certificate
    context = None if certificate is None else tls.client_context(certificate)
    with contextlib.ExitStack() as undo:
        try:
            sock = socket.create_connection((remote.host, remote.port), _PATIENCE)
            keep_lively(undo.enter_context(sock))
            if context is not None:
                sock = undo.enter_context(tls.begin(sock, context, remote.host))
            channel = handshake.as_client(sock, remote.key, after(_PATIENCE))
        except (RPCError, OSError, EOFError, UnicodeError) as error:
            raise RPCError(f"cannot connect to {remote}: {_reason(error)}") from None
        undo.pop_all()
    return channel


class Link:
    """Threads take turns. The session ends when this is closed or collected."""

    def __init__(
        self, remote: Remote, session_timeout: float | None, call_timeout: float | None
    ) -> None:
        wishes = {"session_timeout": session_timeout, "call_timeout": call_timeout}
        for name, seconds in wishes.items():
            optional_seconds(name, seconds)
        self.address, self._channel = str(remote), authenticate(remote)
        weakref.finalize(self, self._channel.socket.close)
        self.lock, self._process = threading.RLock(), os.getpid()
        self._ended: str | None = None
        self._dropped = deque[int]()
        welcome = self._exchange(encode(wishes), START_SECONDS)
        self._call_seconds: float = welcome.fields["result"]["call_timeout"]

    def own(self, owner: object, handle: int) -> int:
        """Free `handle` once `owner` is collected.

        That may be in the midst of an exchange, so word of it goes with the next request.
        """
        weakref.finalize(owner, self._dropped.append, handle)
        return handle

    def ask(self, op: str, payload: Bytes = b"", /, **fields: object) -> Any:
        return self._request(op, payload, fields).fields.get("result")

    def ask_for_bytes(self, op: str, /, **fields: object) -> memoryview:
        return self._request(op, b"", fields).payload

    def _request(self, op: str, payload: Bytes, fields: dict[str, object]) -> Message:
        if os.getpid() != self._process:
            raise RPCError("a forked process cannot use its parent's session; connect again")
        with self.lock:
            if self._ended is not None:
                raise RPCError(
                    f"the session with {self.address} is over ({self._ended}); connect again"
                )
            free = [self._dropped.popleft() for _ in range(min(len(self._dropped), MAX_OBJECTS))]
            try:
                request = encode({"op": op, "free": free, **fields}, payload)
            except TypeError as error:
                self._dropped.extend(free)
                raise StepwellError(f"an argument cannot be sent to the server: {error}") from None
            return self._exchange(request, self._call_seconds)

    def _exchange(self, request: bytes, seconds: float) -> Message:
        deadline = after(seconds + _PATIENCE)
        try:
            try:
                self._channel.send(request, deadline)
            except OSError:  # a server that has hung up may have said why
                deadline = after(1)
            reply = decode(self._channel.receive(deadline))
        except (RPCError, OSError, EOFError) as error:
            self._end(_reason(error))
            raise RPCError(f"lost the session with {self.address}: {_reason(error)}") from None
        except BaseException:  # the reply to this request would be taken for the next one's
            self._end("a call was interrupted")
            raise
        if "error" in reply.fields:
            failure = error_from(reply.fields)
            if not reply.fields.get("final"):
                raise failure
            self._end(str(failure))
            raise type(failure)(f"{self.address}: {failure}")
        return reply

    def _end(self, reason: str) -> None:
        self._ended = reason
        self._channel.socket.close()

    @property
    def is_over(self) -> bool:
        return self._ended is not None

    def interrupt(self) -> None:
        """End the session without waiting for another thread's call, which then fails."""
        with contextlib.suppress(OSError):
            # Not TLS's own method, which would change its state under that thread.
            socket.socket.shutdown(self._channel.socket, socket.SHUT_RDWR)

    def close(self) -> None:
        """Returns when the server has cleaned up, so has room for another session."""
        if os.getpid() == self._process:
            with self.lock:
                if self._ended is None:
                    self._ended = "it was closed"
                    hang_up(self._channel.socket, after(_PATIENCE))
