"""The archive: a tar file of `mod.json`, `mod.so` or `mod.o`, and `mod.params`.

The manifest holds a checksum of each other member and of itself, and all are checked before any
code is loaded. They detect damage, not malice: an archive is a program.
"""

import hashlib
import io
import json
import struct
import tarfile
import zlib
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

from stepwell.runtime.executable import Array, Executable
from stepwell.runtime.library import Library, load_object, load_shared_library
from stepwell.runtime.machine import check_can_run
from stepwell.runtime.memory import allocate
from stepwell.support.errors import ArchiveError
from stepwell.support.files import PathLike, atomic_write, open_for_reading, read_bytes
from stepwell.support.formats import ARCHIVE_FORMAT, INTERFACE_MARKER

MANIFEST, PARAMS, SHARED_LIBRARY, OBJECT = "mod.json", "mod.params", "mod.so", "mod.o"
_CHUNK = 1 << 20
_NATIVE_MAGIC = (b"\x7fELF", b"\xcf\xfa\xed\xfe")
_FOOTER, _FOOTER_MAGIC = struct.Struct("<Q8s"), b"stepwell"
"""The end of an exported shared library: where its archive starts."""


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


def write_archive(
    path: PathLike,
    interface: Mapping[str, Any],
    code_name: str,
    code: bytes,
    params: Mapping[str, Array],
    *,
    as_library: bool = False,
) -> None:
    """With `as_library`, the file is the shared library itself, with the archive after it."""
    import safetensors.numpy

    members = {code_name: code, PARAMS: safetensors.numpy.save(dict(params))}
    manifest = {"format": ARCHIVE_FORMAT, **interface}
    manifest["files"] = {name: _digest(content) for name, content in members.items()}
    manifest["sha256"] = _own_digest(manifest)
    with atomic_write(path) as stream:
        stream.write(code if as_library else b"")
        with tarfile.open(fileobj=stream, mode="w|", bufsize=_CHUNK) as tar:
            for name, content in {
                MANIFEST: json.dumps(manifest, indent=1).encode(),
                **members,
            }.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
        stream.write(_FOOTER.pack(len(code), _FOOTER_MAGIC) if as_library else b"")


def read_archive(path: PathLike) -> Executable:
    return Executable(*read_package(path))


def read_package(path: PathLike) -> Package:
    with open_for_reading(path, ArchiveError) as stream:
        native, size = stream.read(4) in _NATIVE_MAGIC, stream.seek(0, io.SEEK_END)
        start = 0
        if native:
            stream.seek(max(size - _FOOTER.size, 0))
            start, magic = _FOOTER.unpack(stream.read().rjust(_FOOTER.size))
            if magic != _FOOTER_MAGIC:
                return _read_bare_function(path)
        try:
            stream.seek(min(start, size))
            tar = tarfile.open(fileobj=stream, mode="r:" if native else "r")  # noqa: SIM115
        except (tarfile.TarError, EOFError, OSError, zlib.error):
            state = "is not a tar file, or is damaged" if size else "is empty"
            raise ArchiveError(
                f"'{path}' {state}; an archive comes from `stepwell compile`"
            ) from None
        try:
            return _read_members(tar, path)
        except (_Damaged, tarfile.TarError, EOFError, OSError, zlib.error) as error:
            raise ArchiveError(f"archive '{path}' is damaged: {error}; compile it again") from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise ArchiveError(
                f"archive '{path}' is damaged: its index is not valid; compile it again"
            ) from None


def _read_bare_function(path: PathLike) -> Package:
    """An object that a built function saved, or a library that its user linked from one."""
    code = read_bytes(path, ArchiveError)
    try:
        manifest = json.loads(code.partition(INTERFACE_MARKER)[2].partition(b"\0")[0])
        _check_version(manifest, path)
        check_can_run(manifest["target"])
    except (ValueError, KeyError, TypeError):
        raise ArchiveError(
            f"'{path}' is native code that Stepwell did not build, or is damaged"
        ) from None
    linked = not str(path).endswith(".o")
    return Package(manifest, _load_code(code, linked, manifest, path), allocate(0))


def _load_code(code: bytes, linked: bool, manifest: Mapping[str, Any], path: PathLike) -> Library:
    if not linked:
        return load_object(code, manifest["target"])
    if "vta" in manifest["target"]:
        raise ArchiveError(
            f"'{path}' is a shared library, which cannot be linked to the VTA simulator; "
            "load the .o or a .tar"
        )
    return load_shared_library(code)


def _check_version(manifest: Mapping[str, Any], path: PathLike) -> None:
    if manifest["format"] != ARCHIVE_FORMAT:
        raise ArchiveError(
            f"archive '{path}' has format version {manifest['format']}, and this Stepwell reads "
            f"version {ARCHIVE_FORMAT}; upgrade Stepwell"
        )


def _member(tar: tarfile.TarFile, name: str) -> IO[bytes]:
    for member in tar:
        if member.isfile() and member.name.removeprefix("./") == name:
            if (stream := tar.extractfile(member)) is not None:
                return stream
    raise _Damaged(f"it has no {name}")


def _read_members(tar: tarfile.TarFile, path: PathLike) -> Package:
    manifest = json.load(_member(tar, MANIFEST))
    if "format" not in manifest and "nodes" in manifest:
        raise ArchiveError(
            f"'{path}' was made by TVM; compile the model again with `stepwell compile`"
        )
    _check_version(manifest, path)
    _check(MANIFEST, _own_digest(manifest), manifest["sha256"])
    check_can_run(manifest["target"])
    code_name = SHARED_LIBRARY if SHARED_LIBRARY in manifest["files"] else OBJECT
    code = _member(tar, code_name).read()
    _check(code_name, _digest(code), manifest["files"][code_name])
    params = _read_params(_member(tar, PARAMS), manifest)
    return Package(manifest, _load_code(code, code_name == SHARED_LIBRARY, manifest, path), params)


def _check(name: str, found: str, expected: str) -> None:
    if found != expected:
        raise _Damaged(f"{name} does not match its checksum")


def _read_params(stream: IO[bytes], manifest: Mapping[str, Any]) -> Array:
    """Read the safetensors file straight into place; its own library would hold two more copies."""
    digest = hashlib.sha256()

    def read(count: int) -> bytes:
        digest.update(content := stream.read(count))
        return content

    header = json.loads(read(min(int.from_bytes(read(8), "little"), 1 << 30)))
    params = allocate(manifest["memory"]["params"])
    extents = sorted((entry["data_offsets"], name) for name, entry in header.items())
    for (begin, end), name in extents:
        place = params.data[manifest["params"][name] :][: end - begin]
        for start in range(0, len(place), _CHUNK):
            place[start : start + _CHUNK] = read(min(_CHUNK, len(place) - start))
    read(-1)
    _check(PARAMS, digest.hexdigest(), manifest["files"][PARAMS])
    return params
