"""Errors and locations that point at the user's own line of Python."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from xdsl.dialects.builtin import FileLineColLoc, IntAttr, StringAttr
from xdsl.utils.exceptions import VerifyException

from stepwell.support.errors import IRError


def caller_location() -> FileLineColLoc:
    """The innermost frame outside Stepwell. Column 0 says that the column is not known."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").split(".")[0] in (
        "stepwell",
        "contextlib",
    ):
        frame = frame.f_back
    return FileLineColLoc(StringAttr(frame.f_code.co_filename), IntAttr(frame.f_lineno), IntAttr(0))


@contextmanager
def at_caller(what: str, kind: type[IRError] = IRError) -> Iterator[None]:
    """Put the user's line and `what` before the message of any error that has no place yet."""
    try:
        yield
    except (IRError, VerifyException) as error:
        location = caller_location()
        if str(error).startswith(f"{location.filename.data}:"):
            raise
        message = re.sub(r"\b([A-Za-z]\w*)\.\d+\b", r"\1", str(error))  # a size's serial number
        what = " ".join(dict.fromkeys(what.split()))  # a tensor named "compute", say
        raise kind(f"{location.filename.data}:{location.line.data}: {what}: {message}") from None
