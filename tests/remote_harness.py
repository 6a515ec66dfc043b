"""Servers for tests. Each is on loopback, at a port that the system chose."""

import contextlib
import os
import re
import subprocess
import sys
import time
from typing import NamedTuple

from stepwell import rpc
from stepwell.runtime.rpc.keys import KEY_VARIABLE, environment_without_key


class Served(NamedTuple):
    host: str
    port: int
    key: str
    process: subprocess.Popen


@contextlib.contextmanager
def serve(folder, *flags, key=None, **environment):
    """`stepwell serve`, with its sessions' folders in `folder`/tmp and its log in `folder`/log."""
    (folder / "tmp").mkdir()
    environment |= {"TMPDIR": str(folder / "tmp")} | ({KEY_VARIABLE: key} if key else {})
    command = [sys.executable, "-m", "stepwell.tools.cli", "serve", "--port", "0", *map(str, flags)]
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen(
            command,
            env=environment_without_key() | environment,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        ) as process,
    ):
        try:
            if (line := process.stdout.readline()).startswith(f"{KEY_VARIABLE}="):
                assert key is None, "a key that was given must not be printed"
                key, line = line.strip().partition("=")[2], process.stdout.readline()
            match = re.match(r"listening on (127\.0\.0\.1):(\d+)", line)
            assert match, (folder / "log").read_text()
            yield Served(match[1], int(match[2]), key, process)
        finally:
            process.terminate()


def connect(server, **options):
    return rpc.connect(server.host, server.port, **{"key": server.key, **options})


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True
