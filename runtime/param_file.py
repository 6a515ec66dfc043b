"""`mod.params`, a safetensors file, written from and read to where the parameters are used.

Its own library would hold two more copies. Each piece of the file has its own CRC-32, so that
threads can share the reading, and check a piece while it is still in their cache.
"""

import hashlib
import json
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from stepwell.runtime.executable import Array
from stepwell.runtime.memory import allocate
from stepwell.support.threads import map_in_threads

_PIECE = 2 << 20
"""Part of the format: the pieces are the header, and each tensor cut at multiples of this."""

ReadAt = Callable[[memoryview, int], None]
"""Fills a buffer from an offset in the file, or raises EOFError."""


def _cut(content: memoryview) -> Iterator[memoryview]:
    return (content[start : start + _PIECE] for start in range(0, len(content), _PIECE))


def pieces_of(params: Mapping[str, Array]) -> list[memoryview]:
    """The file's content, which stays in the arrays."""
    entries, pieces, end = {}, list[memoryview](), 0
    # The widest types come first, which aligns every tensor.
    for name, array in sorted(params.items(), key=lambda item: -item[1].itemsize):
        kind = array.dtype.kind.upper()
        entries[name] = {
            "dtype": "BOOL" if kind == "B" else f"{kind}{array.itemsize * 8}",
            "shape": array.shape,
            "data_offsets": [end, end := end + array.nbytes],
        }
        pieces += _cut(array.reshape(-1).view(np.uint8).data)
    header = json.dumps(entries, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)
    return [memoryview(len(header).to_bytes(8, "little") + header), *pieces]


def checksum(pieces: Sequence[memoryview]) -> str:
    return _combined(map_in_threads(zlib.crc32, pieces, sum(map(len, pieces))))


def _combined(crcs: Sequence[int]) -> str:
    return hashlib.sha256(np.array(crcs, "<u4").tobytes()).hexdigest()


def read(
    read_at: ReadAt, size: int, manifest: Mapping[str, Any], *, in_order: bool
) -> tuple[Array, str]:
    """The parameters' memory and the file's checksum; an empty one if its layout is wrong."""
    memory = allocate(manifest["memory"]["params"])
    read_at(length := memoryview(bytearray(8)), 0)
    header = memoryview(bytearray(min(8 + int.from_bytes(length, "little"), size)))
    read_at(header, 0)
    entries = json.loads(bytes(header[8:]))
    pieces, offset = list[tuple[memoryview, int]](), len(header)
    for (begin, end), name in sorted((e["data_offsets"], name) for name, e in entries.items()):
        for piece in _cut(memory.data[manifest["params"][name] :][: end - begin]):
            pieces.append((piece, offset))
            offset += len(piece)
    if offset != size:
        return memory, ""

    def fill(item: tuple[memoryview, int]) -> int:
        read_at(*item)
        return zlib.crc32(item[0])

    crcs = map_in_threads(fill, pieces, size, 1 if in_order else None)
    if manifest["format"] > 1:
        return memory, _combined([zlib.crc32(header), *crcs])
    digest = hashlib.sha256(header)
    for piece, _ in pieces:
        digest.update(piece)
    return memory, digest.hexdigest()
