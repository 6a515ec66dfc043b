"""The system's C compiler."""

import os
from collections.abc import Sequence

from stepwell.support.files import PathLike, atomic_write
from stepwell.support.linker import link_shared

__all__ = ["create_shared"]


def create_shared(
    output: PathLike,
    objects: PathLike | Sequence[PathLike],
    options: Sequence[str] | None = None,
    cc: str | None = None,
) -> None:
    """Link objects, such as a built function's `save("f.o")`, and C sources into a library."""
    paths = [objects] if isinstance(objects, str | os.PathLike) else objects
    library = link_shared([*map(str, paths), *(options or ())], cc)
    with atomic_write(output) as stream:
        stream.write(library)
