"""Encrypting a connection."""

import socket
import ssl

from stepwell.runtime.rpc.errors import RPCError
from stepwell.runtime.rpc.wire import seconds_left
from stepwell.support.errors import StepwellError

_HANDSHAKE_RECORD = b"\x16"


def is_encrypted(sock: socket.socket) -> bool:
    return isinstance(sock, ssl.SSLSocket)


def server_context(certificate: str, private_key: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    try:
        context.load_cert_chain(certificate, private_key, password="")  # never prompt for one
    except OSError as error:
        raise StepwellError(
            f"cannot use the certificate '{certificate}' with the private key in "
            f"'{private_key or certificate}': {error.strerror}; both must be unencrypted PEM"
        ) from None
    return context


def client_context(certificate: str) -> ssl.SSLContext:
    """It trusts only this certificate: the server's own, or that of whoever signed it."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    try:
        context.load_verify_locations(certificate)
    except OSError as error:
        raise StepwellError(
            f"cannot read '{certificate}' as a PEM certificate: {error.strerror}"
        ) from None
    return context


def accept(sock: socket.socket, context: ssl.SSLContext, deadline: float) -> socket.socket:
    """`sock` itself if the client does not begin TLS, so that it can be told to."""
    sock.settimeout(seconds_left(deadline))
    if sock.recv(1, socket.MSG_PEEK) != _HANDSHAKE_RECORD:
        return sock
    sock.settimeout(seconds_left(deadline))
    return context.wrap_socket(sock, server_side=True)


def begin(sock: socket.socket, context: ssl.SSLContext, host: str) -> socket.socket:
    try:
        return context.wrap_socket(sock, server_hostname=host)
    except ssl.SSLCertVerificationError as error:
        raise RPCError(f"its certificate is not trusted: {error.verify_message}") from None
    except ssl.SSLError as error:
        raise RPCError(
            f"TLS failed ({error.reason}); was the server started with --tls-certificate?"
        ) from None
