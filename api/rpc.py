"""Sessions, through which a script uploads code to a device and runs it there."""

from stepwell.runtime.rpc.client import RPCSession, connect
from stepwell.runtime.rpc.errors import RPCError, SessionCrashError, SessionTimeoutError
from stepwell.runtime.rpc.launch import Server
from stepwell.runtime.rpc.local import LocalSession

__all__ = [
    "LocalSession",
    "RPCError",
    "RPCSession",
    "Server",
    "SessionCrashError",
    "SessionTimeoutError",
    "connect",
]
