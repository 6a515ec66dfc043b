"""Running a job in a worker process, so that a crash or a hang costs only that job.

`run_isolated` is what executors are given, on this machine or another. Its workers outlive a job,
since one takes a second to start. Jobs are pickled, but only ever between the user's own processes.
"""

import atexit
import contextlib
import enum
import fcntl
import os
import pickle
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, TypeVar

from stepwell.support import workers
from stepwell.support.errors import StepwellError

Result = TypeVar("Result")
_GREETING = "ready"
JOBS_PER_WORKER = 250
"""LLVM never frees some of its memory."""
_LONGEST_MESSAGE = 300


class Role(enum.Enum):
    BUILDING = fcntl.LOCK_SH
    TIMING = fcntl.LOCK_EX
    """It has the machine to itself, among all the tuners and cluster workers of this user."""


@dataclass(frozen=True)
class Failure:
    reason: str

    @staticmethod
    def of(error: Exception) -> "Failure":
        kind = "" if isinstance(error, StepwellError) else f"{type(error).__name__}: "
        return Failure(f"{kind}{error}"[:_LONGEST_MESSAGE])


@contextlib.contextmanager
def _turn(role: Role) -> Iterator[None]:
    stem = os.path.join(tempfile.gettempdir(), f"stepwell-tuning-{os.getuid()}")

    def opened(suffix: str) -> IO[bytes]:
        return open(stem + suffix, "ab", opener=lambda p, f: os.open(p, f | os.O_NOFOLLOW, 0o600))

    with opened(".lock") as lock:
        with opened(".queue") as queue:  # or else overlapping builds could starve a timing
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(lock, role.value)
        yield


def _work(request: bytes) -> bytes:
    job, role, timeout = pickle.loads(request)
    try:
        with _turn(role):
            # The signal's default action ends the process, even in native code.
            signal.setitimer(signal.ITIMER_REAL, timeout)
            result = job()
    except Exception as error:
        result = Failure.of(error)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return pickle.dumps(result)


def main() -> None:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    workers.serve(_GREETING, _work)


class _Worker:
    def __init__(self) -> None:
        if (process := workers.start(__name__)) is None:
            raise StepwellError("tuning needs worker processes, and no Python can be started here")
        assert process.stdin is not None and process.stdout is not None
        self.process, self._requests, self._replies = process, process.stdin, process.stdout
        self.jobs, self.is_greeted = 0, False

    def exchange(self, request: bytes) -> bytes:
        self.is_greeted = self.is_greeted or bool(self._replies.readline())
        self.jobs += 1
        workers.send(self._requests, request)
        return workers.receive(self._replies)

    def end(self) -> int:
        with contextlib.suppress(OSError), self.process:
            self.process.kill()
        return self.process.wait()


_lock = threading.Lock()
_idle: dict[Role, list[_Worker]] = {role: [] for role in Role}
_busy: set[_Worker] = set()


def _take(role: Role) -> _Worker:
    with _lock:
        while _idle[role] and _idle[role][-1].process.poll() is not None:
            _idle[role].pop().end()
        _busy.add(worker := _idle[role].pop() if _idle[role] else _Worker())
        return worker


def run_isolated(job: Callable[[], Result], role: Role, timeout: float) -> Result | Failure:
    request, worker = pickle.dumps((job, role, timeout)), _take(role)
    try:
        result: Result | Failure = pickle.loads(worker.exchange(request))
    except (EOFError, OSError):
        if (status := worker.end()) == -signal.SIGALRM:
            return Failure(f"timed out after {timeout:g} s")
        if status >= 0 and not worker.is_greeted:
            raise StepwellError("a worker process for tuning could not import Stepwell") from None
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return Failure(f"crashed: {cause}")
    except BaseException:
        worker.end()
        raise
    finally:
        with _lock:
            _busy.discard(worker)
    # After a kernel's fault, a process cannot use its GPU.
    if worker.jobs >= JOBS_PER_WORKER or (role is Role.TIMING and isinstance(result, Failure)):
        worker.end()
    else:
        with _lock:
            _idle[role].append(worker)
    return result


@atexit.register
def end_workers() -> None:
    """Jobs in flight come back as crashed."""
    with _lock:
        for worker in _busy:
            worker.process.kill()
        for idle in _idle.values():
            while idle:
                idle.pop().end()
