"""Reading files with short errors, and writing them so that a failure leaves the old content."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TypeAlias

from stepwell.support.errors import StepwellError

PathLike: TypeAlias = str | os.PathLike[str]


def open_for_reading(path: PathLike, kind: type[StepwellError] = StepwellError) -> BinaryIO:
    try:
        return open(path, "rb")
    except OSError as error:
        raise kind(f"cannot read '{path}': {error.strerror or error}") from None


def read_bytes(path: PathLike, kind: type[StepwellError] = StepwellError) -> bytes:
    with open_for_reading(path, kind) as stream:
        return stream.read()


@contextmanager
def atomic_write(path: PathLike) -> Iterator[BinaryIO]:
    """A stream whose content replaces `path` only if the block ends without an exception."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            # A device or pipe such as /dev/stdout must be written to, not replaced.
            with open(path, "wb") as stream:
                yield stream
            return
        final = Path(os.path.realpath(path))
        draft = final.with_name(f".stepwell-{secrets.token_hex(6)}.tmp")
        try:
            with open(draft, "xb") as stream:
                yield stream
            os.replace(draft, final)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise StepwellError(f"cannot write '{path}': {error.strerror or error}") from None


def write_text(path: PathLike, text: str) -> None:
    with atomic_write(path) as stream:
        stream.write(text.encode())


def check_writable(path: PathLike) -> None:
    """Refuse a hopeless output path before any time is spent on its content."""
    if os.path.isdir(path):
        raise StepwellError(f"cannot write '{path}': it is a folder")
    if not Path(path).parent.is_dir():
        raise StepwellError(f"cannot write '{path}': there is no folder '{Path(path).parent}'")


def refuse_overwriting(output: PathLike | None, *inputs: PathLike | None) -> None:
    for path in filter(None, inputs):
        if (
            output
            and os.path.isfile(path)
            and os.path.isfile(output)
            and os.path.samefile(path, output)
        ):
            raise StepwellError(
                f"the output '{output}' would overwrite the input; choose another name"
            )
