"""Messages on a socket: JSON and raw bytes, framed and authenticated.

A frame is a length, a body and a tag. A deadline is a value of `time.monotonic`, and bounds a
whole operation, so that a peer gains nothing by sending a byte at a time.
"""

import contextlib
import hmac
import json
import socket
import struct
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from stepwell.runtime.rpc.errors import RPCError
from stepwell.runtime.rpc.limits import MAX_SECONDS

Bytes = bytes | bytearray | memoryview
TAG_BYTES = 32
_LENGTH = struct.Struct("<I")


class Message(NamedTuple):
    fields: dict[str, Any]
    payload: memoryview


def encode(fields: Mapping[str, Any], payload: Bytes = b"") -> bytes:
    text = json.dumps(fields).encode()
    return b"".join([_LENGTH.pack(len(text)), text, payload])


def decode(body: Bytes) -> Message:
    with contextlib.suppress(ValueError, RecursionError, struct.error):
        end = _LENGTH.size + _LENGTH.unpack_from(body)[0]
        fields = json.loads(bytes(body[_LENGTH.size : end]))
        if end <= len(body) and isinstance(fields, dict):
            return Message(fields, memoryview(body)[end:])
    raise RPCError("malformed message: it does not start with a JSON object and its length")


def after(seconds: float) -> float:
    return time.monotonic() + seconds


def seconds_left(deadline: float) -> float:
    if (seconds := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return min(seconds, MAX_SECONDS)


def read_exactly(sock: socket.socket, size: int, deadline: float) -> bytearray:
    rest = memoryview(content := bytearray(size))
    while rest:
        sock.settimeout(seconds_left(deadline))
        if not (count := sock.recv_into(rest)):
            raise EOFError
        rest = rest[count:]
    return content


def write_all(sock: socket.socket, content: Bytes, deadline: float) -> None:
    rest = memoryview(content)
    while rest:
        sock.settimeout(seconds_left(deadline))
        rest = rest[sock.send(rest) :]


def hang_up(sock: socket.socket, deadline: float) -> None:
    """Close once the peer has. Closing with unread input would discard what was last sent."""
    with sock, contextlib.suppress(OSError, EOFError):
        sock.shutdown(socket.SHUT_WR)
        while True:
            read_exactly(sock, 1 << 16, deadline)


def keep_lively(sock: socket.socket) -> None:
    """Send at once, and notice within about two minutes a peer that went without a word."""
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in (("TCP_KEEPIDLE", 60), ("TCP_KEEPINTVL", 10), ("TCP_KEEPCNT", 6)):
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


class Tags:
    """For one direction. Each covers its frame's number, so none can be replayed or dropped."""

    def __init__(self, key: bytes) -> None:
        self._key, self._count = key, 0

    def next(self, body: Bytes) -> bytes:
        tag = hmac.new(self._key, self._count.to_bytes(8, "little"), "sha256")
        tag.update(body)
        self._count += 1
        return tag.digest()


class Channel:
    """Frames of at most `limit` bytes come in. They have no tags between a server's processes."""

    def __init__(
        self,
        sock: socket.socket,
        limit: int,
        outgoing: Tags | None = None,
        incoming: Tags | None = None,
    ) -> None:
        self.socket, self._limit, self._outgoing, self._incoming = sock, limit, outgoing, incoming

    def frame(self, body: Bytes) -> bytes:
        tag = self._outgoing.next(body) if self._outgoing else b""
        return b"".join([_LENGTH.pack(len(body)), body, tag])

    def send(self, body: Bytes, deadline: float) -> None:
        write_all(self.socket, self.frame(body), deadline)

    def receive(self, deadline: float) -> bytearray:
        (size,) = _LENGTH.unpack(read_exactly(self.socket, _LENGTH.size, deadline))
        if size > self._limit:
            raise RPCError(f"a message of {size:,} bytes is over the limit of {self._limit:,}")
        try:
            body = read_exactly(self.socket, size, deadline)
            tag = read_exactly(self.socket, TAG_BYTES if self._incoming else 0, deadline)
        except EOFError:
            raise ConnectionError("the peer left in the midst of a message") from None
        if self._incoming:
            if not hmac.compare_digest(tag, self._incoming.next(body)):
                raise RPCError(
                    "a message failed authentication: it was damaged, forged or replayed"
                )
        return body
