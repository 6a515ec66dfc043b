"""The main loop of a session's process, where uploaded code runs."""

import contextlib
import json
import math
import os
import resource
import shutil
import signal
import socket
import sys
import threading
import traceback

from stepwell.runtime.rpc.errors import RPCError, error_reply
from stepwell.runtime.rpc.files import Files
from stepwell.runtime.rpc.limits import MAX_REPLY_BYTES, MAX_REQUEST_BYTES
from stepwell.runtime.rpc.objects import Objects
from stepwell.runtime.rpc.operations import Operations
from stepwell.runtime.rpc.wire import Bytes, Channel, decode, encode
from stepwell.support.errors import InternalError, StepwellError


def _die_with_server(folder: str) -> None:
    """Native code does not hold the interpreter's lock, so this works even during a run."""
    while os.read(0, 1):
        pass
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _explained(error: Exception) -> StepwellError:
    if isinstance(error, StepwellError):
        return error
    if isinstance(error, MemoryError):
        return RPCError("the server is out of memory")
    if isinstance(error, ImportError):
        return RPCError(f"the server needs a package for this that it lacks: {error}")
    if isinstance(error, OSError):
        return RPCError(f"on the server: {error.strerror or error}")
    traceback.print_exception(error)
    return InternalError(f"on the server: {type(error).__name__}: {error}")


def _answer(operations: Operations, request: Bytes) -> bytes:
    try:
        result = operations.perform(decode(request))
        reply = encode({}, result) if isinstance(result, bytes) else encode({"result": result})
        if len(reply) > MAX_REPLY_BYTES:
            raise RPCError(f"a reply of {len(reply):,} bytes is over the limit")
    except Exception as error:
        return encode(error_reply(_explained(error)))
    return reply


def main() -> None:
    setup = json.loads(sys.stdin.buffer.readline())
    threading.Thread(target=_die_with_server, args=[setup["folder"]], daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    server = Channel(socket.socket(fileno=setup["socket"]), MAX_REQUEST_BYTES)
    with contextlib.suppress(EOFError, OSError):
        try:
            if setup["vta_runtime"] is not None:
                from stepwell.runtime.vta_board import use_board

                use_board(setup["vta_runtime"])
            files = Files(setup["folder"], setup["max_file_bytes"])
            os.chdir(files.folder)
        except Exception as error:
            server.send(encode(error_reply(_explained(error))), math.inf)
        else:
            server.send(encode({}), math.inf)
            operations = Operations(files, Objects(setup["max_array_bytes"]))
            while True:
                with contextlib.suppress(TimeoutError):
                    server.send(_answer(operations, server.receive(math.inf)), math.inf)
    threading.Event().wait()  # to be killed, by the server or on its death
