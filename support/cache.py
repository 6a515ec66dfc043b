"""A folder of byte strings by key, which any number of processes may share.

It never raises and never lies: an entry that is damaged or cannot be read is missing, and one that
cannot be written is dropped. Entries appear by renaming and carry a checksum, so there are no
locks for a crash to leave behind, and no need to sync.
"""

import contextlib
import hashlib
import os
import re
import sys
from pathlib import Path

from stepwell.support.errors import StepwellError
from stepwell.support.files import atomic_write
from stepwell.support.memory import align

NO_CACHE_VARIABLE = "STEPWELL_NO_CACHE"
DEFAULT_LIMIT = 128 << 20
_DISK_BLOCK = 4096
_OWN_NAME = re.compile(r"[0-9a-f]{64}|\.stepwell-[0-9a-f]+\.tmp")
"""An entry, or the draft of one that a crash left behind."""


def key_of(*parts: str) -> str:
    return hashlib.sha256("".join(f"{len(part)}:{part}" for part in parts).encode()).hexdigest()


def user_cache_folder() -> Path | None:
    """Stepwell's folder among the user's caches; None if it is switched off, or has no home."""
    if os.environ.get(NO_CACHE_VARIABLE, "") not in ("", "0"):
        return None
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    bases = (os.environ.get("XDG_CACHE_HOME", ""), os.path.expanduser(usual))
    return next((Path(base, "stepwell") for base in bases if os.path.isabs(base)), None)


def _checksum(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


class Cache:
    """Keys come from `key_of`. With no folder, it holds nothing."""

    def __init__(self, folder: Path | None, limit: int = DEFAULT_LIMIT) -> None:
        self._folder = folder if folder is not None and _make_private(folder) else None
        self._limit, self._has_grown = limit, False

    def get(self, key: str) -> bytes | None:
        if self._folder is None:
            return None
        try:
            entry = (self._folder / key).read_bytes()
        except OSError:
            return None
        checksum, content = entry[:32], entry[32:]
        if checksum != _checksum(key, content):
            return None
        with contextlib.suppress(OSError):
            os.utime(self._folder / key)  # for `trim`
        return content

    def put(self, key: str, content: bytes) -> None:
        if self._folder is not None:
            self._has_grown = True
            with contextlib.suppress(StepwellError), atomic_write(self._folder / key) as stream:
                stream.write(_checksum(key, content) + content)

    def trim(self) -> None:
        """If anything was added, drop the entries that were used longest ago, down to the limit."""
        if self._folder is None or not self._has_grown:
            return
        files, total = [], 0
        with contextlib.suppress(OSError):
            for name in filter(_OWN_NAME.fullmatch, os.listdir(self._folder)):
                with contextlib.suppress(OSError):  # another process may be trimming too
                    status = os.stat(os.path.join(self._folder, name))
                    files.append((status.st_mtime_ns, align(status.st_size, _DISK_BLOCK), name))
        for _, size, name in sorted(files, reverse=True):
            if (total := total + size) > self._limit:
                with contextlib.suppress(OSError):
                    (self._folder / name).unlink()


def _make_private(folder: Path) -> bool:
    """Entries may be run as code, so a folder that others can write to is not used."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except OSError:
        return False
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022
