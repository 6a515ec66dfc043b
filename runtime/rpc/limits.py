"""The most that a server gives its clients."""

import dataclasses
import math
import sys
from dataclasses import dataclass

from stepwell.support.errors import StepwellError

PIECE_BYTES = 2 << 20
"""Files and arrays travel in pieces of this size, so that no message need be large."""
MAX_REQUEST_BYTES = 4 << 20
MAX_REPLY_BYTES = 64 << 20
"""A reply may hold a large model's graph or trace."""
MAX_HANDSHAKES = 64
"""Connections that have not yet proved that they have the key."""
MAX_FILES = 4096
MAX_OBJECTS = 65_536
"""A session's arrays, modules and instances."""
MAX_SECONDS = 1_000_000
"""`poll` takes little more."""


@dataclass(frozen=True)
class Limits:
    max_sessions: int = 8
    max_file_bytes: int = 2 << 30
    """Of all the files of a session."""
    max_array_bytes: int = 4 << 30
    """Of all its arrays, and its models' parameters and workspaces."""
    handshake_timeout: float = 10
    idle_timeout: float = 3600
    call_timeout: float = 600

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            most = MAX_SECONDS if name.endswith("timeout") else math.inf
            if not isinstance(value, int | float) or not 0 < value < most:
                bound = "" if most == math.inf else f" of seconds below {most:,}"
                raise StepwellError(f"{name} must be a positive number{bound}, not {value!r}")


def optional_seconds(name: str, value: object) -> float:
    """A client's own time limit, where 0 or None means that it has none."""
    if value is not None and not (isinstance(value, int | float) and value >= 0):
        raise StepwellError(f"{name} must be a number of seconds, or 0 for none, not {value!r}")
    return math.inf if not value else min(value, sys.float_info.max)
