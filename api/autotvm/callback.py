"""What `tune` tells of its trials. A callback is any function of `(tuner, inputs, results)`."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from tqdm import tqdm

from stepwell.autotvm._trials import MeasureInput, MeasureResult
from stepwell.autotvm._tuner import Callback, Follower, Tuner, check_prefix, speed_text
from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike
from stepwell.targets.record_files import RecordWriter
from stepwell.targets.records import Record
from stepwell.tuning.search import Listener

__all__ = ["log_to_file", "progress_bar"]

_BAR = "{desc}{n_fmt}/{total_fmt} |{bar:12}| {elapsed}{postfix}"


class _Log(Follower):
    def __init__(self, file: PathLike | TextIO) -> None:
        self._file = file
        self._writer: RecordWriter | None = None

    def earlier(self) -> Sequence[Record]:
        if not isinstance(self._file, str | os.PathLike):
            return ()
        self._writer = RecordWriter(self._file)
        return self._writer.existing

    def _write(self, record: Record) -> None:
        if isinstance(self._file, str | os.PathLike):
            self._writer = self._writer or RecordWriter(self._file)
            self._writer(record)
        else:
            print(record.to_line(), file=self._file, flush=True)

    def following(self, tuner: Tuner) -> contextlib.AbstractContextManager[Listener]:
        return contextlib.nullcontext(self._write)

    def __call__(
        self, tuner: Tuner, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]
    ) -> None:
        """For a user's callback to pass trials on. It can neither resume nor log verdicts so."""
        for result in results:
            self._write(result._record)


class _Progress(Follower):
    def __init__(self, total: int, prefix: str, si_prefix: str) -> None:
        self._total, self._prefix, self._si_prefix = total, prefix, si_prefix
        self._bar: Any = None

    def _show(self, tuner: Tuner) -> None:
        if self._bar is None:
            self._bar = tqdm(desc=self._prefix, total=self._total, bar_format=_BAR, file=sys.stdout)
        done = tuner._done - tuner._promised
        if (best := tuner._best()) is not None:
            text = "best " + speed_text(best.outcome, tuner.task.flop, self._si_prefix)
        else:
            text = "the default stands" if tuner._search.task.has_default else "no result"
        self._bar.set_postfix_str(text, refresh=False)
        self._bar.total = max(self._total, done)
        self._bar.update(done - self._bar.n)

    @contextlib.contextmanager
    def following(self, tuner: Tuner) -> Iterator[Listener]:
        self._show(tuner)
        try:
            yield lambda record: self._show(tuner)
            self._show(tuner)
        finally:
            self._bar.close()
            self._bar = None

    def __call__(
        self, tuner: Tuner, inputs: Sequence[MeasureInput], results: Sequence[MeasureResult]
    ) -> None:
        self._show(tuner)


def log_to_file(file_out: PathLike | TextIO, protocol: str = "json") -> Callback:
    """Append each record as it comes. `tune` resumes from what a file at that path holds."""
    if protocol != "json":
        raise StepwellError(f"protocol '{protocol}' is not supported; records are always 'json'")
    if not isinstance(file_out, str | os.PathLike) and not hasattr(file_out, "write"):
        raise StepwellError(f"log_to_file takes a path or an open text file, not {file_out!r}")
    return _Log(file_out)


def progress_bar(total: int, prefix: str = "", si_prefix: str = "G") -> Callback:
    """Show the trials so far and the best speed; in the end, the speed that was confirmed."""
    check_prefix(si_prefix)
    return _Progress(total, prefix, si_prefix)
