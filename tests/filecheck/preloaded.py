"""`stepwell-opt` for lit, which runs it hundreds of times and would spend them all on imports.

A server imports it once, and forks for each command. The client hands over its three streams.
"""

import json
import os
import select
import signal
import socket
import sys
import traceback


def serve(path):
    """Until standard input closes."""
    from stepwell.tools import opt

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen()
        print("ready", flush=True)
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as connection:
                if os.fork() == 0:
                    try:
                        connection.sendall(bytes([_run(opt.main, connection)]))
                    finally:
                        os._exit(0)


def _run(main, connection):
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for number, stream in enumerate(socket.recv_fds(connection, 1, 3)[1]):
        os.dup2(stream, number)
    request = json.loads(connection.makefile().readline())
    os.chdir(request["folder"])
    os.environ.update(request["environment"])
    try:
        return main(request["arguments"])
    except SystemExit as stop:
        return stop.code or 0
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        sys.stderr.flush()


def ask(path, arguments):
    request = {"arguments": arguments, "folder": os.getcwd(), "environment": dict(os.environ)}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(path)
        socket.send_fds(connection, [b"\0"], [0, 1, 2])
        connection.sendall(json.dumps(request).encode() + b"\n")
        status = connection.recv(1)
    if not status:  # it crashed, which `not` must not take for a refusal
        os.abort()
    return status[0]


if __name__ == "__main__":
    role, path, *arguments = sys.argv[1:]
    sys.exit(serve(path) if role == "serve" else ask(path, arguments))
