"""Files of tuning records: one line of JSON each, appended as they come.

Reading is `json.loads` and checks, so it executes nothing.
"""

import codecs
import fcntl
import json
import os
import re
import warnings
from collections.abc import Iterable
from typing import BinaryIO

from stepwell.support.errors import RecordError, StepwellWarning
from stepwell.support.files import PathLike, read_bytes, write_text
from stepwell.targets.records import FORMAT_KEY, RECORD_FORMAT, Record

_START = f'{{"{FORMAT_KEY}"'
_STRING = re.compile(r'"(?:\\.|[^"\\])*"?')
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_PADDING = "\ufeff\x00\x1a \t\r\xa0"
"""A BOM stays where files were joined, and a crash can leave zeros at the end."""
_TVM_KEYS = ({"input", "config"}, {"i", "r"})
"""AutoTVM's, and those of its oldest version and of the auto-scheduler."""


def _decode(content: bytes) -> str:
    return content.decode("utf-16" if content.startswith(_UTF16) else "utf-8", errors="replace")


def _is_torn(line: str) -> bool:
    """Whether it is only the start of a record. One that is whole but mistyped is not."""
    bare = _STRING.sub("", line)
    return _START.startswith(line[: len(_START)]) and bare.count("{") > bare.count("}")


def _parse(line: str, place: str) -> Record:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        if isinstance(error, json.JSONDecodeError) and line.startswith(_START):
            raise RecordError(
                f"{place}: the record is damaged: it is not JSON, at column {error.colno}"
            ) from None
        fields = None
    is_object = isinstance(fields, dict)
    meta_schedule = isinstance(fields, list) and len(fields) == 2 and isinstance(fields[1], list)
    if meta_schedule or (is_object and any(keys <= fields.keys() for keys in _TVM_KEYS)):
        raise RecordError(
            f"{place}: this record was written by TVM, and its schedules mean nothing to "
            "Stepwell; make new records in another file, with `stepwell tune`"
        )
    if not is_object or FORMAT_KEY not in fields:
        raise RecordError(f"{place}: expected a tuning record, as `stepwell tune` writes them")
    if type(fields[FORMAT_KEY]) not in (int, float):
        raise RecordError(f"{place}: the record is damaged: '{FORMAT_KEY}' must be a number")
    if fields[FORMAT_KEY] != RECORD_FORMAT:
        raise RecordError(
            f"{place}: the record is in format {fields[FORMAT_KEY]!r}, and this Stepwell reads "
            f"format {RECORD_FORMAT}; upgrade Stepwell"
        )
    try:
        return Record.from_json(fields)
    except ValueError as error:
        raise RecordError(f"{place}: the record is damaged: {error}") from None


def read_records(path: PathLike) -> list[Record]:
    """In the file's order. Blanks and `#` comments are skipped; a torn line, with a warning."""
    records, text = [], _decode(read_bytes(path, RecordError))
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if not (line := line.strip(_PADDING)) or line.startswith("#"):
            continue
        # Joining files puts the first record of one on the unfinished last line of another.
        head, *rest = line.split(_START)
        for part in filter(None, [head.strip(_PADDING), *(_START + tail for tail in rest)]):
            if _is_torn(part := part.strip(_PADDING)):
                message = f"{path}:{number}: skipping a record that was cut short"
                warnings.warn(message, StepwellWarning, stacklevel=2)
            else:
                records.append(_parse(part, f"{path}:{number}"))
    return records


def _lines(records: Iterable[Record]) -> str:
    return "".join(record.to_line() + "\n" for record in records)


def write_records(path: PathLike, records: Iterable[Record]) -> None:
    write_text(path, _lines(records))


def _end_last_line(stream: BinaryIO) -> None:
    """Remove it if it is torn, since it holds nothing; or else give it its newline."""
    if not (size := stream.seek(0, os.SEEK_END)) or os.pread(stream.fileno(), 1, size - 1) == b"\n":
        return
    stream.seek(0)
    last = stream.read().replace(b"\r", b"\n").rpartition(b"\n")[2]
    if not (line := _decode(last).strip(_PADDING)) or (line.count(_START) <= 1 and _is_torn(line)):
        stream.truncate(size - len(last))
    else:
        stream.write(b"\n")


class RecordWriter:
    """Call it with a record, to append that at once. Several writers can share a file."""

    def __init__(self, path: PathLike) -> None:
        self.path = path
        self.existing = read_records(path) if os.path.isfile(path) else []
        """Reading them also refuses a file that holds anything else."""
        if os.path.isfile(path) and (content := read_bytes(path)).startswith(_UTF16):
            write_text(path, _decode(content))
        self._append("")

    def __call__(self, record: Record) -> None:
        self._append(_lines([record]))

    def _append(self, text: str) -> None:
        try:
            with open(self.path, "a+b" if os.path.isfile(self.path) else "ab") as stream:
                if stream.readable():
                    fcntl.flock(stream, fcntl.LOCK_EX)
                    _end_last_line(stream)
                stream.write(text.encode())
        except OSError as error:
            raise RecordError(f"cannot write '{self.path}': {error.strerror or error}") from None
