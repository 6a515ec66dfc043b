"""What remains of TVM's store of tuned records: the default schedules need none."""

from collections.abc import Iterable

from stepwell.autotvm.record import ApplyHistoryBest
from stepwell.support.files import PathLike

__all__ = ["context"]


def context(target: object, extra_files: Iterable[PathLike] | None = None) -> ApplyHistoryBest:
    """Applies `extra_files`, and downloads nothing."""
    return ApplyHistoryBest(extra_files)
