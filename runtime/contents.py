"""Reading what an archive holds without loading its code, so for any platform."""

from typing import Any, NamedTuple

from stepwell.runtime.archive import opened
from stepwell.runtime.symbols import imported_symbols
from stepwell.support.files import PathLike


class Contents(NamedTuple):
    manifest: dict[str, Any]
    code_name: str
    code_bytes: int
    imports: list[str]


def read_contents(path: PathLike) -> Contents:
    """Every checksum is checked."""
    with opened(path) as file:
        code, _ = file.read()
        first, *kernels = ["native code"] if file.is_bare else code.names
        name = first + f" and {len(kernels)} more" * bool(kernels)
        size = sum(map(len, code.files))
        return Contents(file.manifest, name, size, imported_symbols(*code.files))
