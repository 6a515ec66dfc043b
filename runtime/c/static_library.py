"""Making a static library of little-endian ELF objects, with no toolchain."""

import struct
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from stepwell.support.errors import StepwellError

_SHT_SYMTAB, _STB_LOCAL, _SHN_UNDEF = 2, 0, 0
_ARCHIVE_MAGIC, _MEMBER_HEADER_BYTES = b"!<arch>\n", 60


class _Layout(NamedTuple):
    """Each format skips from the start of a record to the fields that are used."""

    file: str
    """Where the section headers are, the size of one, and their number."""
    section: str
    """Type, offset, size and link."""
    symbol: str
    """Name, info and section."""
    extent_at: int
    extent: str
    """A section's offset and size, which are `extent_at` bytes into its header."""


_LAYOUTS = {
    b"\x7fELF\x01\x01": _Layout("<32xI10xHH", "<4xI8xIII", "<I8xBxH", 16, "<II"),
    b"\x7fELF\x02\x01": _Layout("<40xQ10xHH", "<4xI16xQQI", "<IBxH16x", 24, "<QQ"),
}


class _Object:
    def __init__(self, code: bytes) -> None:
        self._code, self._layout = code, _LAYOUTS[code[:6]]
        table, header_bytes, count = struct.unpack_from(self._layout.file, code)
        headers = range(table, table + count * header_bytes, header_bytes)
        sections = [struct.unpack_from(self._layout.section, code, at) for at in headers]
        _, start, size, link = next((s for s in sections if s[0] == _SHT_SYMTAB), (0, 0, 0, 0))
        self._symbols = range(start, start + size, struct.calcsize(self._layout.symbol))
        _, start, size, _ = sections[link]
        self._strings, self._strings_header = code[start : start + size], headers[link]

    def _shared_symbols(self) -> Iterator[tuple[int, bytes, bool]]:
        """Where each one's record is, its name, and whether this object defines it."""
        for at in self._symbols:
            name, info, section = struct.unpack_from(self._layout.symbol, self._code, at)
            if info >> 4 != _STB_LOCAL:
                yield at, self._strings[name : self._strings.index(0, name)], section != _SHN_UNDEF

    def defined(self) -> list[bytes]:
        return [name for _, name, is_defined in self._shared_symbols() if is_defined]

    def with_prefix(self, prefix: bytes, names: Set[bytes]) -> bytes:
        """The string table moves to the end of the file, where it has room to grow."""
        code, strings = bytearray(self._code), bytearray(self._strings)
        for at, name, _ in self._shared_symbols():
            if name in names:
                struct.pack_into("<I", code, at, len(strings))
                strings += prefix + name + b"\0"
        extent_at = self._strings_header + self._layout.extent_at
        struct.pack_into(self._layout.extent, code, extent_at, len(code), len(strings))
        return bytes(code + strings)


def _member(name: str, content: bytes) -> bytes:
    header = f"{name:16}{0:<12}{0:<6}{0:<6}{644:<8}{len(content):<10}`\n"
    return header.encode() + content + b"\n" * (len(content) % 2)


def static_library(objects: Sequence[bytes], prefix: str) -> bytes:
    """An indexed `ar` archive. Each symbol that the objects define starts with `prefix` in it."""
    try:
        parsed, start = list(map(_Object, objects)), prefix.encode()
        defined = [code.defined() for code in parsed]
    except (LookupError, ValueError, struct.error):
        raise StepwellError(
            "cannot make a C library: a back end gave code that is not a little-endian ELF object"
        ) from None
    names = [name for own in defined for name in own]
    ours = frozenset(names)
    members = [_member(f"{k}.o/", code.with_prefix(start, ours)) for k, code in enumerate(parsed)]
    listing = b"".join(start + name + b"\0" for name in names)
    listing += bytes(len(listing) % 2)
    offset = len(_ARCHIVE_MAGIC) + _MEMBER_HEADER_BYTES + 4 * (1 + len(names)) + len(listing)
    offsets = []
    for member, own in zip(members, defined, strict=True):
        offsets += [offset] * len(own)
        offset += len(member)
    index = struct.pack(f">{1 + len(names)}I", len(names), *offsets) + listing
    return b"".join([_ARCHIVE_MAGIC, _member("/", index), *members])
