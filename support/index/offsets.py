"""Between points and row-major offsets."""

from collections.abc import Sequence

from stepwell.support.index.expr import Index


def unravel(offset: Index, shape: Sequence[Index]) -> list[Index]:
    """The point at a row-major offset."""
    point: list[Index] = []
    for extent in shape[:0:-1]:
        divisor = 1 if extent == 0 else extent  # an empty tensor is never indexed
        point.append(offset % divisor)
        offset //= divisor
    return [offset, *point[::-1]] if shape else []


def ravel(point: Sequence[Index], shape: Sequence[Index]) -> Index:
    offset: Index = 0
    for index, extent in zip(point, shape, strict=True):
        offset = offset * extent + index
    return offset


def within(indices: Sequence[Index], sizes: Sequence[Index]) -> list[Index]:
    """The conditions for each index to be in range."""
    return [c for i, size in zip(indices, sizes, strict=True) for c in (i, size - 1 - i)]
