"""Sharing a list of jobs between this process and fresh interpreters.

`multiprocessing` will not do in a library: forking is unsafe in a host with threads, spawning runs
a script's top level again, and a daemon process may do neither. Workers here are plain
subprocesses that exchange bytes. They only ever help: this process works through the same list,
never waits for one to start, and takes over the job of one that dies.
"""

import contextlib
import os
import struct
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import IO

_LENGTH = struct.Struct("<Q")
_CALL_MAIN = """
import importlib, sys
module, *sys.path = sys.argv[1:]
importlib.import_module(module).main()
"""
_COMPILE = """
import importlib, sys
module, *sys.path = sys.argv[1:]
from stepwell.support.collector import collecting_rarely
with collecting_rarely():
    importlib.import_module(module).main()
"""


def send(stream: IO[bytes], message: bytes) -> None:
    stream.write(_LENGTH.pack(len(message)) + message)
    stream.flush()


def receive(stream: IO[bytes]) -> bytes:
    if len(header := stream.read(_LENGTH.size)) == _LENGTH.size:
        (length,) = _LENGTH.unpack(header)
        if len(message := stream.read(length)) == length:
            return message
    raise EOFError


def serve(identity: str, work: Callable[[bytes], bytes]) -> None:
    """The body of a worker's `main`. It returns when its parent has gone."""
    with open(os.dup(1), "wb") as replies, contextlib.suppress(EOFError, BrokenPipeError):
        os.dup2(2, 1)  # so that a stray print is not taken for a reply
        replies.write(f"{identity}\n".encode())
        replies.flush()
        while True:
            send(replies, work(receive(sys.stdin.buffer)))


def command_for(module: str, script: str = _CALL_MAIN) -> list[str]:
    """The command line of an interpreter that has this one's path, and calls `main` of `module`."""
    return [sys.executable, "-P", "-c", script, module, *map(os.path.abspath, sys.path)]


def start(module: str) -> subprocess.Popen[bytes] | None:
    """An interpreter that calls `main` of `module`; None if there can be none."""
    # In an embedded or frozen interpreter, the executable is the host application.
    name = os.path.basename(sys.executable or "").lower()
    if getattr(sys, "frozen", False) or not name.startswith("python"):
        return None
    try:
        return subprocess.Popen(
            command_for(module, _COMPILE),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for this process, which then ends its workers
        )
    except OSError:
        return None


class _Worker:
    """A process, and the thread that feeds it."""

    def __init__(self, process: subprocess.Popen[bytes], jobs: "Jobs") -> None:
        self._process, self._jobs = process, jobs
        self.busy = threading.Lock()
        self.thread = threading.Thread(target=self._feed, daemon=True)

    def _feed(self) -> None:
        requests, replies = self._process.stdin, self._process.stdout
        assert requests is not None and replies is not None
        with contextlib.suppress(EOFError, OSError):
            if replies.readline().strip() != self._jobs.identity.encode():
                return
            with self.busy:
                for position in self._jobs.take():
                    send(requests, self._jobs.requests[position])
                    self._jobs.finish(position, receive(replies))

    def end(self) -> None:
        with contextlib.suppress(OSError), self._process:
            self._process.kill()
            if self.thread.is_alive():
                self.thread.join()


class Jobs:
    """Requests, which are begun in order. `on_reply` hears of each reply, on any thread.

    Only a worker that serves under `identity` is given any.
    """

    def __init__(
        self, requests: Sequence[bytes], identity: str, on_reply: Callable[[int, bytes], None]
    ) -> None:
        self.requests, self.identity, self._on_reply = requests, identity, on_reply
        self._waiting = deque(range(len(requests)))
        self._done_by: dict[int, int] = {}

    def take(self) -> Iterator[int]:
        with contextlib.suppress(IndexError):
            while True:
                yield self._waiting.popleft()

    def finish(self, position: int, reply: bytes) -> None:
        self._on_reply(position, reply)
        self._done_by[position] = threading.get_ident()

    def run(self, work: Callable[[bytes], bytes], module: str, workers: int) -> int:
        """Do them all, with workers that call `main` of `module`. Returns how many took part."""
        with contextlib.ExitStack() as stack:
            started = []
            for process in filter(None, (start(module) for _ in range(workers))):
                started.append(worker := _Worker(process, self))
                stack.callback(worker.end)
                with contextlib.suppress(RuntimeError):  # no more threads can be had
                    worker.thread.start()
            for position in self.take():
                self.finish(position, work(self.requests[position]))
            for worker in started:
                with worker.busy:  # wait for the job in hand, but not for a start
                    pass
        for position, request in enumerate(self.requests):
            if position not in self._done_by:
                self.finish(position, work(request))
        return len(set(self._done_by.values()))
