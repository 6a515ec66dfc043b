"""Breaking long lines of C."""

import re
from collections.abc import Iterator

LONGEST_LINE = 100
_LOOSEST_FIRST = [",", "? :", "||", "&&", "== != < <= > >=", "& | ^ << >>", "+ -", "=", "* / %"]
_RANKS = {symbol: k for k, symbols in enumerate(_LOOSEST_FIRST) for symbol in symbols.split()}


def _breaks(line: str) -> Iterator[tuple[tuple[int, int], int]]:
    """Each space after an operator, and how much a break there would hide the structure."""
    depth = 0
    for token in re.finditer(r"[(\[{]|[)\]}]|,(?= )|(?<= )[-+*/%<>=!&|^?:]+(?= )", line):
        if token[0] in _RANKS:
            yield (depth, _RANKS[token[0]]), token.end()
        else:
            depth += 1 if token[0] in "([{" else -1


def wrapped(line: str) -> list[str]:
    """It breaks where the expression holds together least. A comment stays whole."""
    if len(line) <= LONGEST_LINE or "//" in line:
        return [line]
    lines, start, lead, breaks = [], 0, "", list(_breaks(line))
    while len(line) - start > (room := LONGEST_LINE - len(lead)):
        fitting = [(cost, -at) for cost, at in breaks if room // 3 < at - start <= room]
        if not fitting:
            break
        end = -min(fitting)[1]
        lines.append(lead + line[start:end])
        start, lead = end + 1, " " * (len(line) - len(line.lstrip()) + 4)
    return [*lines, lead + line[start:]]
