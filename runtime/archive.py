"""The archive: a tar file of `mod.json`, `mod.so` or `mod.o`, and `mod.params`.

The manifest holds a checksum of each other member and of itself, and all are checked before any
code is loaded. They detect damage, not malice: an archive is a program.
"""

import hashlib
import io
import json
import tarfile
import zlib
from collections.abc import Mapping
from typing import IO, Any

from stepwell.runtime.executable import Array, Executable
from stepwell.runtime.library import load_object, load_shared_library
from stepwell.runtime.machine import check_can_run
from stepwell.runtime.memory import allocate
from stepwell.support.errors import ArchiveError
from stepwell.support.files import PathLike, atomic_write, open_for_reading

FORMAT_VERSION = 1
MANIFEST, PARAMS, SHARED_LIBRARY, OBJECT = "mod.json", "mod.params", "mod.so", "mod.o"
_CHUNK = 1 << 20


class _Damaged(Exception):
    pass


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _own_digest(manifest: Mapping[str, Any]) -> str:
    others = {key: value for key, value in manifest.items() if key != "sha256"}
    return _digest(json.dumps(others, sort_keys=True).encode())


def write_archive(
    path: PathLike,
    interface: Mapping[str, Any],
    code_name: str,
    code: bytes,
    params: Mapping[str, Array],
) -> None:
    import safetensors.numpy

    members = {code_name: code, PARAMS: safetensors.numpy.save(dict(params))}
    manifest = {"format": FORMAT_VERSION, **interface}
    manifest["files"] = {name: _digest(content) for name, content in members.items()}
    manifest["sha256"] = _own_digest(manifest)
    with (
        atomic_write(path) as stream,
        tarfile.open(fileobj=stream, mode="w|", bufsize=_CHUNK) as tar,
    ):
        for name, content in {MANIFEST: json.dumps(manifest, indent=1).encode(), **members}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


def read_archive(path: PathLike) -> Executable:
    with open_for_reading(path, ArchiveError) as stream:
        try:
            tar = tarfile.open(fileobj=stream)  # noqa: SIM115
        except (tarfile.TarError, EOFError, OSError, zlib.error):
            state = (
                "is not a tar file, or is damaged" if stream.seek(0, io.SEEK_END) else "is empty"
            )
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


def _member(tar: tarfile.TarFile, name: str) -> IO[bytes]:
    for member in tar:
        if member.isfile() and member.name.removeprefix("./") == name:
            if (stream := tar.extractfile(member)) is not None:
                return stream
    raise _Damaged(f"it has no {name}")


def _read_members(tar: tarfile.TarFile, path: PathLike) -> Executable:
    manifest = json.load(_member(tar, MANIFEST))
    if "format" not in manifest and "nodes" in manifest:
        raise ArchiveError(
            f"'{path}' was made by TVM; compile the model again with `stepwell compile`"
        )
    if manifest["format"] != FORMAT_VERSION:
        raise ArchiveError(
            f"archive '{path}' has format version {manifest['format']}, and this Stepwell reads "
            f"version {FORMAT_VERSION}; upgrade Stepwell"
        )
    _check(MANIFEST, _own_digest(manifest), manifest["sha256"])
    check_can_run(manifest["target"])
    code_name = SHARED_LIBRARY if SHARED_LIBRARY in manifest["files"] else OBJECT
    code = _member(tar, code_name).read()
    _check(code_name, _digest(code), manifest["files"][code_name])
    params = _read_params(_member(tar, PARAMS), manifest)
    load = load_shared_library if code_name == SHARED_LIBRARY else load_object
    return Executable(manifest, load(code), params)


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
