"""A session's process and folder, as the server sees them."""

import contextlib
import json
import os
import selectors
import shutil
import signal
import socket
import subprocess
import tempfile
from typing import Self

from stepwell.runtime.rpc.errors import RPCError, SessionCrashError, error_from
from stepwell.runtime.rpc.keys import environment_without_key
from stepwell.runtime.rpc.limits import MAX_REPLY_BYTES
from stepwell.runtime.rpc.settings import Settings
from stepwell.runtime.rpc.wire import Bytes, Channel, after, decode, seconds_left
from stepwell.support.workers import command_for

START_SECONDS = 120
"""A small board takes many seconds to import NumPy."""


class SessionProcess:
    """It is given neither the key nor the connection, which the server keeps to report a crash."""

    def __init__(self, settings: Settings) -> None:
        with contextlib.ExitStack() as stack:
            try:
                self._start(settings, stack)
                ready = decode(self._reply(None, after(START_SECONDS))).fields
            except OSError as error:
                reason = error.strerror or "it took too long"
                raise RPCError(f"the server cannot start a session: {reason}") from None
            if "error" in ready:
                raise error_from(ready)
            self._cleanup = stack.pop_all()

    def _start(self, settings: Settings, stack: contextlib.ExitStack) -> None:
        folder = tempfile.mkdtemp(prefix="stepwell-session-")
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        ours, theirs = socket.socketpair()
        self._channel = Channel(stack.enter_context(ours), MAX_REPLY_BYTES)
        with theirs:
            self._process = subprocess.Popen(
                command_for("stepwell.runtime.rpc.worker"),
                bufsize=0,
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**environment_without_key(), "TMPDIR": folder},
                start_new_session=True,
            )
            stack.enter_context(self._process)
            stack.callback(self._kill)
            setup = {
                "socket": theirs.fileno(),
                "folder": folder,
                "vta_runtime": settings.vta_runtime,
                "max_file_bytes": settings.limits.max_file_bytes,
                "max_array_bytes": settings.limits.max_array_bytes,
            }
        assert self._process.stdin is not None
        self._process.stdin.write(json.dumps(setup).encode() + b"\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def call(self, request: Bytes, client: socket.socket, deadline: float) -> bytearray:
        """The reply. Raises TimeoutError at the deadline, and EOFError if the client goes."""
        try:
            self._channel.send(request, deadline)
        except ConnectionError:
            raise self._crash() from None
        return self._reply(client, deadline)

    def _reply(self, client: socket.socket | None, deadline: float) -> bytearray:
        with selectors.DefaultSelector() as selector:
            for sock in filter(None, (self._channel.socket, client)):
                selector.register(sock, selectors.EVENT_READ)
            while not (ready := selector.select(seconds_left(deadline))):
                pass
        if all(key.fileobj is client for key, _ in ready):
            raise EOFError  # a client that waits for a reply sends nothing
        try:
            return self._channel.receive(deadline)
        except (EOFError, ConnectionError):
            raise self._crash() from None

    def _kill(self) -> int:
        if self._process.returncode is None:  # once it is reaped, its number may be another's
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        return self._process.wait()

    def _crash(self) -> SessionCrashError:
        if (status := self._kill()) >= 0:
            return SessionCrashError(f"the session's process exited with status {status}")
        name = {s.value: s.name for s in signal.Signals}.get(-status, f"signal {-status}")
        return SessionCrashError(
            f"the session's process was killed by {name} ({signal.strsignal(-status)})"
        )
