"""The server: it authenticates clients, and passes their requests to their sessions' processes.

It runs no uploaded code itself, and has a thread for each connection.
"""

import contextlib
import ipaddress
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from typing import NoReturn

from stepwell.runtime.rpc import handshake, tls
from stepwell.runtime.rpc.address import format_address
from stepwell.runtime.rpc.connections import Connections
from stepwell.runtime.rpc.errors import RPCError, SessionTimeoutError, error_reply
from stepwell.runtime.rpc.limits import optional_seconds
from stepwell.runtime.rpc.session_process import SessionProcess
from stepwell.runtime.rpc.settings import Settings
from stepwell.runtime.rpc.wire import Channel, after, decode, encode, hang_up, keep_lively
from stepwell.support.errors import StepwellError
from stepwell.support.tables import printable

_FAREWELL_SECONDS, _STOP_SECONDS = 2, 10
_SHORT_KEY = 16


def log_to_stderr(line: str) -> None:
    with contextlib.suppress(OSError):
        sys.stderr.write(f"stepwell serve: {printable(line)}\n")


def _stop(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # another would cut short the cleaning up
    sys.exit(0)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        return socket.create_server(address, family=family, backlog=512)
    except (OSError, UnicodeError) as error:
        raise RPCError(f"cannot listen on {format_address(host, port)}: {error}") from None


def risks(settings: Settings, address: str) -> list[str]:
    """What to warn of, for a server that listens on this numeric address."""
    found = []
    if not ipaddress.ip_address(address).is_loopback:
        if settings.tls_certificate is None:
            found.append(
                f"listening on {address} without TLS: anyone on the network can read the models "
                "and data that pass, though not change them; use --tls-certificate"
            )
        if len(settings.key) < _SHORT_KEY:
            found.append(
                f"the key has under {_SHORT_KEY} characters, and whoever guesses it can run any "
                "code here; use a long, random one"
            )
    return found


class Listener:
    """Everything that can be checked is, before it listens."""

    def __init__(self, settings: Settings, log: Callable[[str], None]) -> None:
        self._settings, self._log = settings, log
        self._tls = None
        if settings.tls_certificate is not None:
            self._tls = tls.server_context(settings.tls_certificate, settings.tls_private_key)
        if settings.vta_runtime is not None:
            with SessionProcess(settings):
                pass
        self._connections = Connections(settings.limits.max_sessions)
        self._socket = _listen(settings.host, settings.port)
        self.host: str = self._socket.getsockname()[0]
        self.port: int = self._socket.getsockname()[1]
        self.risks = risks(settings, self.host)

    def serve_forever(self) -> NoReturn:
        """On the main thread. A signal to stop ends every session, and then the process."""
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, _stop)
        try:
            self._socket.settimeout(1)  # a signal that another thread takes does not wake `accept`
            while True:
                try:
                    self._accept()
                except TimeoutError:
                    pass
                except (OSError, RuntimeError) as error:  # no descriptors or threads, for now
                    self._log(f"cannot accept a connection: {error}")
                    time.sleep(0.1)
        finally:
            self._socket.close()
            self._connections.end_all(_STOP_SECONDS)

    def _accept(self) -> None:
        sock, (host, port, *_) = self._socket.accept()
        with contextlib.ExitStack() as undo:
            handle = self._connections.add(undo.enter_context(sock), host)
            undo.callback(self._connections.remove, handle)
            arguments = sock, handle, format_address(host, port)
            threading.Thread(target=self._attend, args=arguments, daemon=True).start()
            undo.pop_all()

    def _attend(self, sock: socket.socket, handle: socket.socket, peer: str) -> None:
        client, deadline = None, after(self._settings.limits.handshake_timeout)
        try:
            keep_lively(sock)
            sock = tls.accept(sock, self._tls, deadline) if self._tls else sock
            client = handshake.as_server(sock, self._settings.key, bool(self._tls), deadline)
            wishes = decode(client.receive(deadline)).fields
            call, session = (
                optional_seconds(name, wishes.get(name))
                for name in ("call_timeout", "session_timeout")
            )
            with self._connections.session(handle), SessionProcess(self._settings) as process:
                self._log(f"{peer}: session began")
                self._converse(client, process, call, session)
            self._log(f"{peer}: session ended")
        except StepwellError as error:
            self._log(f"{peer}: {error}")
            if client is not None:
                with contextlib.suppress(OSError):
                    client.send(encode(error_reply(error, final=True)), after(_FAREWELL_SECONDS))
        except TimeoutError:
            self._log(f"{peer}: dropped, as it was too slow")
        except (EOFError, OSError) as error:
            self._log(f"{peer}: the connection was lost ({str(error) or 'it closed'})")
        finally:
            hang_up(sock, after(_FAREWELL_SECONDS))
            self._connections.remove(handle)

    def _converse(
        self, client: Channel, process: SessionProcess, call_seconds: float, session_seconds: float
    ) -> None:
        """Returns when the client closes between calls."""
        limits, end = self._settings.limits, after(session_seconds)
        call_seconds = min(call_seconds, limits.call_timeout)

        def overdue(otherwise: str) -> SessionTimeoutError:
            expired = f"the session reached its session_timeout of {session_seconds:g} s"
            return SessionTimeoutError(expired if time.monotonic() >= end else otherwise)

        reply: bytes | bytearray = encode({"result": {"call_timeout": call_seconds}})
        while True:
            client.send(reply, after(limits.idle_timeout))
            try:
                request = client.receive(min(after(limits.idle_timeout), end))
            except EOFError:
                return
            except TimeoutError:
                raise overdue(
                    f"the session was idle for {limits.idle_timeout:g} s, the server's limit"
                ) from None
            try:
                reply = process.call(request, client.socket, min(after(call_seconds), end))
            except EOFError:
                raise RPCError("the client left during a call, or spoke out of turn") from None
            except TimeoutError:
                raise overdue(
                    f"the call ran past its limit of {call_seconds:g} s, and was stopped"
                ) from None
