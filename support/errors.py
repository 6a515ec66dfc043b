"""The exceptions a user can meet. Each message says where, what was found, and what would do."""

import difflib
from collections.abc import Iterable


class StepwellError(Exception):
    """Base of every error that Stepwell raises on purpose."""


class ModelError(StepwellError):
    """A model file is unreadable, invalid, or uses something unsupported."""


class IRError(StepwellError):
    """IR does not parse, does not verify, or cannot be compiled as it stands."""


class ScheduleError(IRError):
    """A schedule is illegal for its computation."""


class TargetError(StepwellError):
    """A target is misspelt, or code built for it cannot run on this machine."""


class ArchiveError(StepwellError):
    """A compiled archive is missing, damaged, or of an unknown format version."""


class RecordError(StepwellError):
    """A file of tuning records is missing, damaged, or not Stepwell's."""


class InputError(StepwellError):
    """The arrays or shapes given for a model's inputs do not fit it."""


class RunError(StepwellError):
    """Compiled code found a fault while it ran, such as an access out of bounds."""


class InternalError(StepwellError):
    """A fault in Stepwell itself."""


class StepwellWarning(UserWarning):
    """Stepwell made a choice that the user may want to make differently."""


def suggest(name: str, known: Iterable[str], *, list_up_to: int = 12) -> str:
    """The end of a message about an unknown name: the nearest known one, or else the choices."""
    choices = list(known)
    completions = [choice for choice in choices if len(name) > 2 and choice.startswith(name)]
    if nearest := difflib.get_close_matches(name, completions or choices, n=1):
        return f"; did you mean '{nearest[0]}'?"
    if 0 < len(choices) <= list_up_to:
        return "; expected one of: " + ", ".join(choices)
    return ""
