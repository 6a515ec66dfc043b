"""What the runtime needs of a GPU, be it real or emulated."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from stepwell.support.tables import abridged


class Launch(NamedTuple):
    kernel: Mapping[str, Any]
    """Its entry in the manifest."""
    grid: tuple[int, ...]
    arguments: tuple[int, ...]


class Mark(NamedTuple):
    """The start or end of one of the entry's calls."""

    event: int
    """As the pool's observer hears of it."""
    record: tuple[int, ...]


Step = Launch | Mark


class Queue(Protocol):
    """One instance's way to a device. Each method returns when the device has finished."""

    def run(self, launches: Sequence[Launch]) -> str | None:
        """The message of the first check that fails, if one does."""

    def replay(self, launches: Sequence[Launch]) -> str | None:
        """The same, but faster while it is given the same sequence object as the last time."""

    def time(self, steps: Sequence[Step]) -> list[float]:
        """For each mark, the seconds since the start."""

    def close(self) -> None: ...


def place_of(launch: Launch) -> str:
    nodes = launch.kernel["nodes"]
    return f"kernel {launch.kernel['name']}" + (f" (nodes {abridged(nodes)})" if nodes else "")
