"""Cutting an axis into tiles."""


def pieces_of(total: int, length: int) -> list[tuple[int, int]]:
    """(count, length) of the whole tiles and of the tail, if there are any."""
    pieces = (total // length, length), (1, total % length)
    return [(count, size) for count, size in pieces if count and size]
