"""The scope inside which builds apply tuning records."""

import os
from collections.abc import Iterable
from typing import TypeAlias

from stepwell._scopes import Scoped
from stepwell.support.errors import RecordError
from stepwell.support.files import PathLike
from stepwell.targets.history import History
from stepwell.targets.records import Record

Records: TypeAlias = PathLike | Iterable[PathLike | Record] | None


def history_from(records: Records) -> History:
    """Files are read at once."""
    items = [records] if isinstance(records, str | os.PathLike) else records or ()
    if not isinstance(items, Iterable):
        raise RecordError(f"expected a file of tuning records, not {records!r}")
    parts = []
    for item in items:
        if not isinstance(item, str | os.PathLike | Record):
            raise RecordError(f"expected a file of tuning records, or a record, not {item!r}")
        parts.append(History([item]) if isinstance(item, Record) else History.read(item))
    return _joined(parts)


def _joined(parts: list[History]) -> History:
    sources = " and ".join(dict.fromkeys(part.source for part in parts))
    return History((record for part in parts for record in part.records), sources or "the records")


class HistoryScope(Scoped):
    def __init__(self, records: Records) -> None:
        self._history = history_from(records)

    @classmethod
    def current_history(cls) -> History | None:
        """The records of all the scopes that are open. An inner one's winner prevails."""
        scopes = cls._entered.get()
        return _joined([scope._history for scope in scopes]) if scopes else None
