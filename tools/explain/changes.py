"""Which lines a pass changed."""

import re
from difflib import SequenceMatcher

_NUMBERING = re.compile(r"(%[\w.]*?)(?:(?<=%)|_)\d+(?![\w.])")

Hunk = tuple[int, int, int, int]
"""Lines `[a, b)` of the old text became lines `[c, d)` of the new."""


def _hunks(before: str, after: str) -> list[Hunk]:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    opcodes = SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    return [(a, b, c, d) for tag, a, b, c, d in opcodes if tag != "equal"]


def changed_lines(before: str, after: str) -> list[Hunk]:
    """One new op renumbers every later value, so numbers count only if nothing else differs."""
    return _hunks(_NUMBERING.sub(r"\1", before), _NUMBERING.sub(r"\1", after)) or _hunks(
        before, after
    )
