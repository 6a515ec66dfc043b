"""Plain-text tables, safe for names that come from a model."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """`text` on one line, with nothing that a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def abridged(names: Sequence[str], most: int = 6) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def format_table(rows: Iterable[Sequence[object]], alignment: str) -> str:
    """`alignment` has `<` or `>` for each column."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, alignment, widths, strict=True)).rstrip()
        for row in cells
    )
