"""Making a folder for several outputs."""

from pathlib import Path

from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike


def make_folder(path: PathLike) -> Path:
    """With its parents. It may exist already."""
    try:
        Path(path).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StepwellError(f"cannot make the folder '{path}': {error.strerror}") from None
    return Path(path).absolute()
