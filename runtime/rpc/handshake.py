"""Each side proves that it has the key, without sending it, and derives keys for its messages.

The client proves first, so a stranger learns nothing from a server to test guesses against.
"""

import hmac
import secrets
import socket
import struct

from stepwell.runtime.rpc.errors import RPCError
from stepwell.runtime.rpc.keys import KEY_VARIABLE
from stepwell.runtime.rpc.limits import MAX_REPLY_BYTES, MAX_REQUEST_BYTES
from stepwell.runtime.rpc.tls import is_encrypted
from stepwell.runtime.rpc.wire import TAG_BYTES, Channel, Tags, read_exactly, write_all

VERSION = 1
MAGIC = b"stepwell-rpc"
_GREETING = struct.Struct(f"<{len(MAGIC)}sH?32s")
"""Magic, version, whether the sender uses TLS, and a nonce. Every version must keep this."""
_REFUSAL = bytes(TAG_BYTES)


def _greeting(tls: bool) -> bytes:
    return _GREETING.pack(MAGIC, VERSION, tls, secrets.token_bytes(32))


def _read_greeting(sock: socket.socket, deadline: float) -> bytes:
    if (magic := read_exactly(sock, len(MAGIC), deadline)) != MAGIC:
        raise RPCError("the peer does not speak Stepwell's protocol")
    return bytes(magic + read_exactly(sock, _GREETING.size - len(MAGIC), deadline))


def _agree(client: bytes, server: bytes) -> None:
    (_, client_version, client_tls, _), (_, server_version, server_tls, _) = map(
        _GREETING.unpack, (client, server)
    )
    if client_version != server_version:
        raise RPCError(
            f"the client speaks version {client_version} of the protocol, and the server version "
            f"{server_version}; install the same Stepwell on both"
        )
    if server_tls and not client_tls:
        raise RPCError(
            "the server demands TLS; give its certificate, as tls_certificate or --tls-certificate"
        )


def _derive(key: str, purpose: str, greetings: bytes) -> bytes:
    secret = key.encode(errors="surrogateescape")
    return hmac.digest(secret, purpose.encode() + b"\0" + greetings, "sha256")


def _tags(key: str, sender: str, greetings: bytes) -> Tags:
    return Tags(_derive(key, f"{sender} messages", greetings))


def as_client(sock: socket.socket, key: str, deadline: float) -> Channel:
    write_all(sock, ours := _greeting(is_encrypted(sock)), deadline)
    _agree(ours, theirs := _read_greeting(sock, deadline))
    write_all(sock, _derive(key, "client proof", both := ours + theirs), deadline)
    if (proof := read_exactly(sock, TAG_BYTES, deadline)) == _REFUSAL:
        raise RPCError(f"the key is wrong; give the server's, as `key` or in {KEY_VARIABLE}")
    if not hmac.compare_digest(proof, _derive(key, "server proof", both)):
        raise RPCError("the server could not prove that it has the key")
    return Channel(sock, MAX_REPLY_BYTES, _tags(key, "client", both), _tags(key, "server", both))


def as_server(sock: socket.socket, key: str, tls: bool, deadline: float) -> Channel:
    """With `tls`, a client that does not use it is told so."""
    try:
        theirs = _read_greeting(sock, deadline)
    except RPCError:
        write_all(sock, _greeting(tls), deadline)  # a client that began TLS sees that this is not
        raise
    write_all(sock, ours := _greeting(tls), deadline)
    _agree(theirs, ours)
    if tls and not is_encrypted(sock):
        raise RPCError("the client claims to use TLS, but does not")
    proof = read_exactly(sock, TAG_BYTES, deadline)
    if not hmac.compare_digest(proof, _derive(key, "client proof", both := theirs + ours)):
        write_all(sock, _REFUSAL, deadline)
        raise RPCError("the key is wrong")
    write_all(sock, _derive(key, "server proof", both), deadline)
    return Channel(sock, MAX_REQUEST_BYTES, _tags(key, "server", both), _tags(key, "client", both))
