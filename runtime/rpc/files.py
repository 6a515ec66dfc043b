"""The files of a session, which have plain names in a folder of their own."""

import math
import os
from pathlib import Path

from stepwell.runtime.rpc.errors import RPCError
from stepwell.runtime.rpc.limits import MAX_FILES
from stepwell.runtime.rpc.wire import Bytes
from stepwell.support.errors import StepwellError, suggest
from stepwell.support.files import PathLike, read_bytes

_LONGEST_NAME = 255


def named_content(data: PathLike | bytes | bytearray, target: str | None) -> tuple[str, Bytes]:
    """What `upload` is asked to store."""
    if not isinstance(data, bytes | bytearray):
        return Path(data).name if target is None else os.fspath(target), read_bytes(data)
    if target is None:
        raise StepwellError("bytes have no name of their own; pass one as `target`")
    return os.fspath(target), data


class Files:
    """An upload arrives in pieces, and takes its name only when it is whole."""

    def __init__(self, root: PathLike, max_bytes: float = math.inf) -> None:
        self.folder, self._draft = Path(root, "files"), Path(root, "draft")
        self.folder.mkdir()
        self._max_bytes, self._sizes = max_bytes, dict[str, int]()
        self._upload: tuple[str, int] | None = None

    def begin(self, name: str, size: int) -> None:
        self._upload = None
        self._path(name)
        others = [held for other, held in self._sizes.items() if other != name]
        if len(others) >= MAX_FILES:
            raise RPCError(f"a session may have {MAX_FILES:,} files; remove some")
        if sum(others) + size > self._max_bytes:
            raise RPCError(
                f"'{name}' has {size:,} bytes, and the session's other files {sum(others):,}, "
                f"which is over the server's limit of {self._max_bytes:,}; remove some, or raise "
                "--max-file-bytes"
            )
        self._draft.write_bytes(b"")
        self._upload = name, size

    def append(self, piece: Bytes) -> None:
        upload, self._upload = self._upload, None
        if upload is None or self._draft.stat().st_size + len(piece) > upload[1]:
            raise RPCError("malformed request: the piece is not part of an upload that has begun")
        name, size = upload
        with self._draft.open("ab") as stream:
            stream.write(piece)
        if self._draft.stat().st_size < size:
            self._upload = upload
        else:
            self._draft.replace(self._path(name))
            self._sizes[name] = size

    def remove(self, name: PathLike) -> None:
        self.find(name).unlink()
        self._sizes.pop(os.fspath(name), None)

    def find(self, name: PathLike) -> Path:
        if not (path := self._path(name)).is_file():
            hint = suggest(os.fspath(name), os.listdir(self.folder)) or "; upload it first"
            raise StepwellError(f"the session has no file '{name}'{hint}")
        return path

    def _path(self, name: PathLike) -> Path:
        name = os.fspath(name)
        if (
            name in ("", "..")
            or not name.isprintable()
            or Path(name).name != name
            or len(name.encode()) > _LONGEST_NAME
        ):
            raise StepwellError(
                f"a file of a session has a plain name, such as 'f.o', not {name[:300]!r}"
            )
        return self.folder / name
