"""The symbols that native code imports, from little-endian ELF or 64-bit Mach-O."""

import struct
from collections.abc import Iterator

_SHT_SYMTAB, _SHT_DYNSYM, _STB_LOCAL, _STB_GLOBAL = 2, 11, 0, 1
_NAMELESS_KINDS = (3, 4)
"""Symbols for a section and for a source file, which nothing refers to by name."""
_LC_SYMTAB, _N_EXTERNAL = 2, 1
_ELF_LAYOUTS = {
    b"\x7fELF\x01\x01": ("<32xI10xHH", "<4xI8xIII", "<I8xBxH"),
    b"\x7fELF\x02\x01": ("<40xQ10xHH", "<4xI16xQQI", "<IBxH16x"),
}
"""For 32 and 64 bits, the fields that are read of the header, of a section and of a symbol."""


def imported_symbols(*files: bytes) -> list[str]:
    """Those that must be found for the code to load. Raises ValueError if it cannot be read."""
    symbols = [symbol for code in files for symbol in _symbols(code)]
    defined = {name for name, is_defined in symbols if is_defined}
    return sorted({name for name, _ in symbols} - defined)


def repeats_local_names(code: bytes) -> bool:
    """Whether an ELF object has two private symbols of one name, as `ld -r` can leave."""
    symbols = _elf_symbols(code, _STB_LOCAL) if code[:6] in _ELF_LAYOUTS else ()
    names = [name for name, _ in symbols if not name.startswith("$")]  # those only mark code
    return len(set(names)) < len(names)


def _symbols(code: bytes) -> list[tuple[str, bool]]:
    """Each one that files share, and whether this one defines it."""
    try:
        if code[:6] in _ELF_LAYOUTS:
            return list(_elf_symbols(code))
        if code.startswith(b"\xcf\xfa\xed\xfe"):
            return list(_mach_o_symbols(code))
    except (struct.error, IndexError):
        raise ValueError("its symbol table is cut short") from None
    raise ValueError("its code is neither ELF nor Mach-O")


def _string(code: bytes, start: int) -> str:
    return code[start : code.index(0, start)].decode(errors="replace")


def _elf_symbols(code: bytes, binding: int = _STB_GLOBAL) -> Iterator[tuple[str, bool]]:
    header, entry, symbol = _ELF_LAYOUTS[code[:6]]
    table, entry_size, count = struct.unpack_from(header, code)
    sections = [struct.unpack_from(entry, code, table + k * entry_size) for k in range(count)]
    wanted = _SHT_DYNSYM if any(kind == _SHT_DYNSYM for kind, *_ in sections) else _SHT_SYMTAB
    for kind, start, size, strings in sections:
        if kind == wanted:
            for name, info, section in struct.iter_unpack(symbol, code[start : start + size]):
                if name and info >> 4 == binding and info & 15 not in _NAMELESS_KINDS:
                    yield _string(code, sections[strings][1] + name), bool(section)


def _mach_o_symbols(code: bytes) -> Iterator[tuple[str, bool]]:
    position = 32
    for _ in range(struct.unpack_from("<I", code, 16)[0]):
        command, size = struct.unpack_from("<II", code, position)
        if size < 8:
            raise ValueError("a load command has no size")
        if command == _LC_SYMTAB:
            start, count, strings = struct.unpack_from("<III", code, position + 8)
            for name, kind in struct.iter_unpack("<IB11x", code[start : start + 16 * count]):
                if kind & _N_EXTERNAL:
                    yield _string(code, strings + name).removeprefix("_"), kind != _N_EXTERNAL
        position += size
