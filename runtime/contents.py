"""Reading what an archive holds without loading its code, so for any platform."""

import io
import json
import tarfile
import zlib
from collections.abc import Sequence
from typing import IO, Any, NamedTuple

from stepwell.runtime import archive
from stepwell.runtime.symbols import imported_symbols
from stepwell.support.errors import ArchiveError
from stepwell.support.files import PathLike, open_for_reading
from stepwell.support.formats import INTERFACE_MARKER


class Contents(NamedTuple):
    manifest: dict[str, Any]
    code_name: str
    code_bytes: int
    imports: list[str]


def read_contents(path: PathLike) -> Contents:
    """Every checksum is checked."""
    with open_for_reading(path, ArchiveError) as stream:
        try:
            manifest, name, code = _read(stream, path)
            return Contents(manifest, name, sum(map(len, code)), imported_symbols(*code))
        except archive._Damaged as error:
            raise ArchiveError(f"archive '{path}' is damaged: {error}; compile it again") from None
        except (
            *(tarfile.TarError, EOFError, OSError, zlib.error),
            *(ValueError, KeyError, TypeError, AttributeError),
        ):
            raise ArchiveError(
                f"'{path}' is not an archive, or is damaged; one comes from `stepwell compile`"
            ) from None


def _read(stream: IO[bytes], path: PathLike) -> tuple[dict[str, Any], str, Sequence[bytes]]:
    native, start = stream.read(4) in archive._NATIVE_MAGIC, 0
    if native:
        stream.seek(-archive._FOOTER.size, io.SEEK_END)
        start, magic = archive._FOOTER.unpack(stream.read())
        if magic != archive._FOOTER_MAGIC:
            stream.seek(0)
            code = stream.read()
            manifest = json.loads(code.partition(INTERFACE_MARKER)[2].partition(b"\0")[0])
            archive._check_version(manifest, path)
            return manifest, "native code", [code]
    stream.seek(start)
    with tarfile.open(fileobj=stream, mode="r:" if native else "r") as tar:
        manifest = archive._read_manifest(tar, path)
        archive._read_params(tar, manifest)
        files = archive._read_code(tar, manifest)
    first, *kernels = files.names
    return manifest, first + f" and {len(kernels)} more" * bool(kernels), files.files
