"""Starting a server from Python, in a process that lasts no longer than its parent."""

import dataclasses
import json
import os
import signal
import subprocess
import sys
import threading
import warnings
import weakref
from typing import Any, Self

from stepwell.runtime.rpc.address import LOOPBACK
from stepwell.runtime.rpc.errors import RPCError, error_from, error_reply
from stepwell.runtime.rpc.keys import environment_without_key, given_key, new_key
from stepwell.runtime.rpc.limits import Limits
from stepwell.runtime.rpc.server import Listener, log_to_stderr
from stepwell.runtime.rpc.settings import Settings
from stepwell.support.errors import StepwellError, StepwellWarning, suggest
from stepwell.support.files import PathLike
from stepwell.support.workers import command_for


def _stop(process: subprocess.Popen[bytes], parent: int) -> None:
    if os.getpid() == parent:  # not in a forked child
        with process:
            process.terminate()


class Server:
    """A server in another process, at `host` and `port`, which demands `key`.

    The key is by default that in STEPWELL_RPC_KEY, or else a new one. With port 0 the system
    chooses. `limits` are those of `stepwell serve`, such as `call_timeout=60`.
    """

    def __init__(
        self,
        host: str = LOOPBACK,
        port: int = 0,
        *,
        key: str | None = None,
        tls_certificate: PathLike | None = None,
        tls_private_key: PathLike | None = None,
        vta_runtime: PathLike | None = None,
        silent: bool = True,
        **limits: Any,
    ) -> None:
        known = [field.name for field in dataclasses.fields(Limits)]
        if unknown := sorted(limits.keys() - known):
            raise StepwellError(f"Server has no option '{unknown[0]}'" + suggest(unknown[0], known))
        self.key = given_key(key) or new_key()
        certificate, private_key, library = (
            None if path is None else os.fspath(path)
            for path in (tls_certificate, tls_private_key, vta_runtime)
        )
        settings = Settings(
            self.key, host, port, certificate, private_key, library, Limits(**limits)
        )
        self._process = process = subprocess.Popen(
            command_for(__name__),
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment_without_key(),
            start_new_session=True,
        )
        self._stop = weakref.finalize(self, _stop, process, os.getpid())
        assert process.stdin is not None and process.stdout is not None
        process.stdin.write(json.dumps([dataclasses.asdict(settings), silent]).encode() + b"\n")
        failure = error_reply(RPCError("the server's process ended before it could listen"))
        if "error" in (reply := json.loads(process.stdout.readline() or json.dumps(failure))):
            self.terminate()
            raise error_from(reply)
        self.host: str = reply["host"]
        self.port: int = reply["port"]
        for risk in reply["risks"]:
            warnings.warn(risk, StepwellWarning, stacklevel=2)

    def terminate(self) -> None:
        """End every session, and stop."""
        self._stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.terminate()


def _stop_with_parent() -> None:
    while os.read(0, 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    fields, silent = json.loads(sys.stdin.buffer.readline())
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # even if the parent ignores it
    with open(os.dup(1), "w") as parent:
        os.dup2(2, 1)  # what a kernel prints must not fill a pipe that nobody reads
        try:
            settings = Settings(**{**fields, "limits": Limits(**fields["limits"])})
            listener = Listener(settings, (lambda _: None) if silent else log_to_stderr)
        except StepwellError as error:
            print(json.dumps(error_reply(error)), file=parent)
            return
        reply = {"host": listener.host, "port": listener.port, "risks": listener.risks}
        print(json.dumps(reply), file=parent)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    listener.serve_forever()
