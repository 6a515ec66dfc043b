"""Writing generated files to a folder that may hold the user's files too."""

import hashlib
import json
import os
import secrets
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike

_RECORD, _RECORD_FORMAT = ".stepwell-files.json", 1
"""It lists the files that were generated, with the SHA-256 of those that a user might edit."""
_SOURCE_SUFFIXES = (".c", ".h")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _recorded(folder: Path) -> dict[str, str | None]:
    try:
        record = json.loads((folder / _RECORD).read_bytes())
        return dict(record["files"]) if record["format"] == _RECORD_FORMAT else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def check_folder(path: PathLike, names: Iterable[str]) -> None:
    """Refuse a folder in which files with these names cannot be written, or are someone else's."""
    folder = Path(path)
    if not os.path.isdir(folder.parent):
        raise StepwellError(f"cannot write '{path}': there is no folder '{folder.parent}'")
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise StepwellError(f"cannot write '{path}': it exists, and is not a folder")
    recorded = _recorded(folder)
    for name in names:
        if os.path.isdir(folder / name) or (
            os.path.lexists(folder / name) and name not in recorded
        ):
            raise StepwellError(
                f"cannot write '{path}': it has a {name} that Stepwell did not write; "
                "move that, or choose another folder or module name"
            )
        if (digest := recorded.get(name)) and _is_users(folder / name, digest):
            raise StepwellError(
                f"cannot write '{path}': its {name} has changed since Stepwell wrote it; "
                "move or delete that, or choose another folder or module name"
            )


def _is_users(file: Path, digest: str | None) -> bool:
    try:
        return os.path.lexists(file) and not (
            file.is_file() and _digest(file.read_bytes()) == digest
        )
    except OSError:
        return True


def write_folder(
    path: PathLike, files: Mapping[str, Sequence[bytes | memoryview]], examples: Mapping[str, bytes]
) -> list[str]:
    """Returns the `examples` that were not written, because the user's own have their names.

    Nothing moves into place until all is written. A new folder then appears in one step.
    """
    check_folder(path, files)
    folder = Path(path)
    exists, recorded = folder.is_dir(), _recorded(folder)
    draft = (folder if exists else folder.parent) / f".stepwell-{secrets.token_hex(6)}.tmp"
    try:
        kept = [name for name in examples if _is_users(folder / name, recorded.get(name))]
        fresh = {name: content for name, content in examples.items() if name not in kept}
        texts = {n: b"".join(files[n]) for n in files if n.endswith(_SOURCE_SUFFIXES)} | fresh
        recorded |= dict.fromkeys(files) | {name: _digest(text) for name, text in texts.items()}
        record = json.dumps({"format": _RECORD_FORMAT, "files": recorded}, indent=1).encode()
        contents = {_RECORD: [record], **files, **{name: [text] for name, text in fresh.items()}}
        draft.mkdir()
        for name, pieces in contents.items():
            with open(draft / name, "wb") as stream:
                stream.writelines(pieces)
        if exists:
            for name in contents:
                os.replace(draft / name, folder / name)
        else:
            draft.rename(folder)
    except OSError as error:
        raise StepwellError(f"cannot write '{path}': {error.strerror or error}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return kept
