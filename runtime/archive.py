"""The archive: a tar file of `mod.json`, `mod.so` or object files, and `mod.params`.

The manifest holds a checksum of each other member and of itself, and all are checked before any
code is loaded. They detect damage, not malice: an archive is a program.
"""

import contextlib
import hashlib
import io
import json
import os
import struct
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, Any, NamedTuple, cast

from stepwell.runtime import param_file
from stepwell.runtime.executable import Array, Executable
from stepwell.runtime.library import Library, load_objects, load_shared_library
from stepwell.runtime.machine import check_can_run
from stepwell.runtime.memory import allocate
from stepwell.runtime.symbols import imported_symbols
from stepwell.support.errors import ArchiveError
from stepwell.support.files import PathLike, atomic_write, open_for_reading, read_bytes
from stepwell.support.formats import ARCHIVE_FORMAT, INTERFACE_MARKER

MANIFEST, PARAMS, SHARED_LIBRARY, OBJECT = "mod.json", "mod.params", "mod.so", "mod.o"
_NATIVE_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe")
_FOOTER, _FOOTER_MAGIC = struct.Struct("<Q8s"), b"stepwell"
"""The end of a shared library or an object file that Stepwell wrote: where its archive starts."""
_FIRST_HEADER = MANIFEST.encode().ljust(tarfile.LENGTH_NAME, b"\0") + b"0000644"


class _Damaged(Exception):
    pass


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _own_digest(manifest: Mapping[str, Any]) -> str:
    others = {key: value for key, value in manifest.items() if key != "sha256"}
    return _digest(json.dumps(others, sort_keys=True).encode())


class Package(NamedTuple):
    """What an archive holds, loaded: a model, or a function if the manifest has "arguments"."""

    manifest: dict[str, Any]
    library: Library
    params: Array


class Code(NamedTuple):
    """One shared library, or else object files, of which the first has the entry."""

    files: Sequence[bytes]
    is_linked: bool

    @property
    def names(self) -> list[str]:
        kernels = (f"kernel-{number}.o" for number in range(1, len(self.files)))
        return [SHARED_LIBRARY] if self.is_linked else [OBJECT, *kernels]


def write_archive(
    path: PathLike,
    interface: Mapping[str, Any],
    code: Code,
    params: Mapping[str, Array],
    *,
    as_library: bool = False,
    head: bytes | None = None,
) -> None:
    """With `as_library`, the file is the first piece of code itself, with the archive after it.

    Or it is `head`, which is for a linker and is never loaded. Linkers pass over the archive.
    """
    files, pieces = dict(zip(code.names, code.files, strict=True)), param_file.pieces_of(params)
    manifest = {"format": ARCHIVE_FORMAT, **interface}
    manifest["files"] = {name: _digest(content) for name, content in files.items()}
    manifest["files"][PARAMS] = param_file.checksum(pieces)
    if head is not None:
        manifest["head"] = _digest(head)
    manifest["sha256"] = _own_digest(manifest)
    with atomic_write(path) as stream:
        start = stream.write((head or code.files[0]) if as_library else b"")
        for name, content in {MANIFEST: json.dumps(manifest, indent=1).encode(), **files}.items():
            _write_member(stream, name, [memoryview(content)])
        _write_member(stream, PARAMS, pieces)
        stream.write(bytes(2 * tarfile.BLOCKSIZE))
        stream.write(_FOOTER.pack(start, _FOOTER_MAGIC) if as_library else b"")


def _write_member(stream: IO[bytes], name: str, pieces: Sequence[memoryview]) -> None:
    """`TarFile` would copy the content twice on its way."""
    member = tarfile.TarInfo(name)
    member.size = sum(map(len, pieces))
    stream.write(member.tobuf())
    for piece in pieces:
        stream.write(piece)
    stream.write(bytes(-member.size % tarfile.BLOCKSIZE))


def read_archive(path: PathLike) -> Executable:
    return Executable(*read_package(path))


def read_package(path: PathLike) -> Package:
    with opened(path) as file:
        check_can_run(file.manifest["target"])
        code, params = file.read()
        return Package(file.manifest, _load_code(code, file.manifest, path), params)


class Opened(NamedTuple):
    manifest: dict[str, Any]
    read: Callable[[], tuple[Code, Array]]
    """The code and the parameters, with every checksum checked."""
    is_bare: bool = False
    """Whether it is only code, with no archive and so no checksum."""


@contextlib.contextmanager
def opened(path: PathLike) -> Iterator[Opened]:
    """Loads no code. Damage that shows in the block, too, becomes an ArchiveError."""
    with open_for_reading(path, ArchiveError) as stream:
        native, size = stream.read(4) in _NATIVE_MAGIC, stream.seek(0, io.SEEK_END)
        start = 0
        if native:
            stream.seek(max(size - _FOOTER.size, 0))
            start, magic = _FOOTER.unpack(stream.read().rjust(_FOOTER.size))
            if magic != _FOOTER_MAGIC:
                yield _bare_function(path)
                return
        try:
            stream.seek(min(start, size))
            tar = tarfile.open(fileobj=stream, mode="r:" if native else "r")  # noqa: SIM115
        except (tarfile.TarError, EOFError, OSError, zlib.error):
            state = "is not a tar file, or is damaged" if size else "is empty"
            raise ArchiveError(
                f"'{path}' {state}; an archive comes from `stepwell compile`"
            ) from None

        def read() -> tuple[Code, Array]:
            code = _read_code(tar, manifest)
            if native:
                expected = manifest.get("head") or _digest(code.files[0])
                _check("its code", _digest(os.pread(stream.fileno(), start, 0)), expected)
            return code, _read_params(tar, manifest)

        try:
            yield Opened(manifest := _read_manifest(tar, path), read)
        except (_Damaged, tarfile.TarError, EOFError, OSError, zlib.error) as error:
            raise ArchiveError(f"archive '{path}' is damaged: {error}; compile it again") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ArchiveError(
                f"archive '{path}' is damaged: its index is not valid; compile it again"
            ) from None


def _bare_function(path: PathLike) -> Opened:
    """A library that a user linked from a function's object, or such an object with no archive."""
    if _FIRST_HEADER in (code := read_bytes(path, ArchiveError)):
        raise ArchiveError(f"'{path}' is damaged: its end is missing or wrong; copy it again")
    try:
        manifest = json.loads(code.partition(INTERFACE_MARKER)[2].partition(b"\0")[0])
        _check_version(manifest, path)
        if not {"architecture", "system", "features"} <= set(manifest["target"]):
            raise ValueError
        imported_symbols(code)  # it reads tables at the end, so finds a file that is cut short
    except (ValueError, KeyError, TypeError):
        raise ArchiveError(
            f"'{path}' is native code that Stepwell did not build, or is damaged"
        ) from None
    linked = not str(path).endswith(".o")
    return Opened(manifest, lambda: (Code([code], linked), allocate(0)), is_bare=True)


def _load_code(code: Code, manifest: Mapping[str, Any], path: PathLike) -> Library:
    if not code.is_linked:
        return load_objects(code.files, manifest["target"])
    if "vta" in manifest["target"]:
        raise ArchiveError(
            f"'{path}' is a shared library, which cannot be linked to the VTA simulator; "
            "load the .o or a .tar"
        )
    return load_shared_library(code.files[0], needs=manifest.get("needs", ()))


def _check_version(manifest: Mapping[str, Any], path: PathLike) -> None:
    if manifest["format"] not in range(1, ARCHIVE_FORMAT + 1):
        raise ArchiveError(
            f"archive '{path}' has format version {manifest['format']}, and this Stepwell reads "
            f"versions 1 to {ARCHIVE_FORMAT}; upgrade Stepwell"
        )


def _member(tar: tarfile.TarFile, name: str) -> tuple[tarfile.TarInfo, IO[bytes]]:
    for member in tar:
        if member.isfile() and member.name.removeprefix("./") == name:
            if (stream := tar.extractfile(member)) is not None:
                return member, stream
    raise _Damaged(f"it has no {name}")


def _check(name: str, found: str, expected: str) -> None:
    if found != expected:
        raise _Damaged(f"{name} does not match its checksum")


def _read_manifest(tar: tarfile.TarFile, path: PathLike) -> dict[str, Any]:
    manifest: dict[str, Any] = json.load(_member(tar, MANIFEST)[1])
    if "format" not in manifest and "nodes" in manifest:
        raise ArchiveError(
            f"'{path}' was made by TVM; compile the model again with `stepwell compile`"
        )
    _check_version(manifest, path)
    _check(MANIFEST, _own_digest(manifest), manifest["sha256"])
    return manifest


def _read_code(tar: tarfile.TarFile, manifest: Mapping[str, Any]) -> Code:
    files = {name: _member(tar, name)[1].read() for name in manifest["files"] if name != PARAMS}
    for name, content in files.items():
        _check(name, _digest(content), manifest["files"][name])
    return Code(list(files.values()), SHARED_LIBRARY in files)


def _read_params(tar: tarfile.TarFile, manifest: Mapping[str, Any]) -> Array:
    (member, stream), file = _member(tar, PARAMS), tar.fileobj
    plain = isinstance(file, io.BufferedReader) and not member.issparse()
    descriptor = cast(IO[bytes], file).fileno() if plain else None

    def read_at(place: memoryview, offset: int) -> None:
        if descriptor is None:  # someone has compressed the archive
            stream.seek(offset)
            count = cast(io.BufferedReader, stream).readinto(place)
        else:
            count = os.preadv(descriptor, [place], member.offset_data + offset)
        if count < len(place):
            raise EOFError("unexpected end of data")

    params, checksum = param_file.read(read_at, member.size, manifest, in_order=not plain)
    _check(PARAMS, checksum, manifest["files"][PARAMS])
    return params
