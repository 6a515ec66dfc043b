"""The errors of remote execution, and how any error crosses a connection."""

from collections.abc import Mapping
from typing import Any

from stepwell.support import errors
from stepwell.support.errors import RunError, StepwellError


class RPCError(StepwellError):
    """A server cannot be reached, refuses a request, or has ended the session."""


class SessionCrashError(RPCError, RunError):
    """The session's process died, as it does when a kernel crashes."""


class SessionTimeoutError(RPCError, RunError):
    """A call or a session ran past its time limit, and its process was killed."""


_KINDS = {
    kind.__name__: kind
    for kind in (*vars(errors).values(), RPCError, SessionCrashError, SessionTimeoutError)
    if isinstance(kind, type) and issubclass(kind, StepwellError)
}


def error_reply(error: StepwellError, *, final: bool = False) -> dict[str, Any]:
    """`final` says that the session is over."""
    kind = next(kind.__name__ for kind in type(error).__mro__ if kind.__name__ in _KINDS)
    return {"error": kind, "message": str(error), "final": final}


def error_from(reply: Mapping[str, Any]) -> StepwellError:
    return _KINDS.get(str(reply["error"]), RPCError)(str(reply.get("message")))
