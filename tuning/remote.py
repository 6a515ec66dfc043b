"""Running trials on a device, through the server there."""

import os
import signal
import warnings
from collections.abc import Callable
from typing import Self, TypeVar

from stepwell.runtime.rpc.address import DEFAULT_PORT
from stepwell.runtime.rpc.client import RPCSession
from stepwell.runtime.rpc.errors import RPCError, SessionCrashError, SessionTimeoutError
from stepwell.runtime.rpc.keys import client_key
from stepwell.runtime.rpc.link import Remote
from stepwell.runtime.trials.codec import decode, encode
from stepwell.support.errors import StepwellError, StepwellWarning
from stepwell.support.files import PathLike
from stepwell.targets.target import CpuTarget
from stepwell.tuning.isolation import JOBS_PER_WORKER, Failure

Result = TypeVar("Result")
_FILE = "trial"


def required_remote(
    host: str | None, port: int | None, key: str | None, tls_certificate: PathLike | None
) -> Remote:
    """From the arguments that TVM's scripts give for a tracker."""
    if not host:
        raise StepwellError(
            "there is no RPC tracker to find a device by its key; give the host and port of "
            "`stepwell serve` on the device"
        )
    certificate = None if tls_certificate is None else os.fspath(tls_certificate)
    return Remote(host, port or DEFAULT_PORT, client_key(key), certificate)


class Device:
    """Use it in a `with` block. A job that crashes or hangs costs only its session.

    A lost connection is an error and not a failed trial, which the records would hold against it.
    """

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._session, self._jobs, self._is_interrupted = RPCSession(remote), 0, False
        self._facts, self._has_warned = self._session.facts(), False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._session.close()

    def __str__(self) -> str:
        return f"the device at {self._remote}"

    def check_target(self, target: CpuTarget) -> None:
        facts, where = self._facts, str(self)
        facts.check_can_run(vars(target), where, f"code for '{target.text}'")
        if not (target.vta or target.gpu) and target.cores > facts.cores and not self._has_warned:
            self._has_warned = True
            warnings.warn(
                f"the code is for {target.cores} cores, but {where} has {facts.cores}; add "
                f"-num-cores={facts.cores} to the target, both to tune and to compile",
                StepwellWarning,
                stacklevel=2,
            )

    def interrupt(self) -> None:
        """From any thread: stop the job in flight, and any that follow."""
        self._is_interrupted = True
        self._session._link.interrupt()

    def _reconnect(self) -> None:
        self._session.close()
        if not self._is_interrupted:
            self._session, self._jobs = RPCSession(self._remote), 0
        if self._is_interrupted:  # perhaps while it was connecting
            raise RPCError(f"tuning on {self._remote} was interrupted")

    def _send(self, job: bytes) -> None:
        """An earlier job may have ended the session, or the server may have, while builds ran."""
        if self._jobs >= JOBS_PER_WORKER:
            self._reconnect()
        try:
            self._session.upload(job, _FILE)
        except RPCError:
            if not self._session._link.is_over:
                raise
            self._reconnect()
            self._session.upload(job, _FILE)
        self._jobs += 1

    def run(self, job: Callable[[], Result], timeout: float) -> Result | Failure:
        """One at a time."""
        self._send(encode(job))
        try:
            self._session._link.ask("trial", name=_FILE, seconds=timeout)
        except SessionTimeoutError:
            return Failure("timed out at the server's --call-timeout")
        except SessionCrashError as error:
            if signal.SIGALRM.name in str(error):
                return Failure(f"timed out after {timeout:g} s")
            return Failure(f"crashed: {str(error).removeprefix(f'{self._remote}: ')}")
        except RPCError:
            raise
        except StepwellError as error:
            self._jobs = JOBS_PER_WORKER  # after a kernel's fault, a process cannot use its GPU
            return Failure.of(error)
        result: Result = decode(bytes(self._session.download(_FILE)))
        return result
