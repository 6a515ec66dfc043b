"""The threads of several blocks, which take each step of a kernel together.

Every array has three axes: a vector's lanes, a block's threads, and the blocks. An axis along
which nothing varies has length 1, so what all threads or all blocks share is computed once.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from stepwell.dialects.types import Array

Position: TypeAlias = tuple[int, ...]
"""A lane, a thread, and a block of the batch."""

Poison: TypeAlias = Array | None
"""Where a value came from unwritten memory, the tag of that memory; 0 elsewhere. None is all 0."""


class Fault(Exception):
    """What a kernel did wrong. The step that was running adds where."""


class Stopped(Exception):
    """All the active threads have returned from the kernel."""


class Origin(NamedTuple):
    """A buffer whose unwritten cells have the tags from `first_tag` on."""

    first_tag: int
    name: str
    cell_bytes: int
    element_bytes: int


def along(axis: int, numbers: Array) -> Array:
    return numbers.reshape([-1 if k == axis else 1 for k in range(3)])


def first_where(holds: Array) -> Position:
    """In the lowest block, and then the lowest thread."""
    return tuple(map(int, np.unravel_index(holds.T.argmax(), holds.T.shape)[::-1]))


def value_at(value: int | Array, position: Position) -> int:
    if isinstance(value, int):
        return value
    return int(value[tuple(k % n for k, n in zip(position, value.shape, strict=True))])


def both(first: Array | None, second: Array | None) -> Array | None:
    """Of masks, where None stands for everything."""
    return second if first is None else first if second is None else first & second


def merged(poisons: Iterable[Poison]) -> Poison:
    present = [poison for poison in poisons if poison is not None]
    return functools.reduce(np.maximum, present) if present else None


def _coordinates(number: int, shape: Sequence[int]) -> str:
    if math.prod(shape[1:]) == 1:
        return str(number)
    x, y, z = number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])
    return f"({x}, {y}, {z})" if shape[2] > 1 else f"({x}, {y})"


@dataclass
class Launch:
    """What outlasts a batch. Shapes are along x, y and z."""

    grid_shape: Sequence[int]
    block_shape: Sequence[int]
    symbols: dict[str, int]
    origins: Sequence[Origin]
    failure: str | None = field(default=None, init=False)

    def name_thread(self, thread: int, block: int) -> str:
        return (
            f"thread {_coordinates(thread, self.block_shape)} "
            f"of block {_coordinates(block, self.grid_shape)}"
        )

    def name_origin(self, tag: int) -> str:
        origin = max(origin for origin in self.origins if origin.first_tag <= tag)
        element = (tag - origin.first_tag) * origin.cell_bytes // origin.element_bytes
        return f"element {element} of {origin.name}"


class Batch:
    def __init__(self, launch: Launch, blocks: range, slots: int) -> None:
        self.launch = launch
        self.threads = along(1, np.arange(math.prod(launch.block_shape)))
        self.blocks = along(2, np.arange(blocks.start, blocks.stop))
        self.values: list[Any] = [None] * slots
        """An array; or an `int`, for an index that all threads share; or a buffer."""
        self.poisons: list[Poison] = [None] * slots
        self.active: Array | None = None
        """The threads that take this step, which are never none. None means all."""
        self.returned: Array | None = None
        self.epochs = np.zeros((1, 1, 1), np.int64)
        """How many barriers each block has passed."""

    def array(self, slot: int) -> Array:
        value = self.values[slot]
        return np.full((1, 1, 1), value, np.int64) if isinstance(value, int) else value

    def name_thread(self, position: Position) -> str:
        return self.launch.name_thread(position[1], value_at(self.blocks, position))

    def among_active(self, holds: Array) -> Array:
        return holds if self.active is None else holds & self.active

    def require_written(self, poison: Poison, use: str, mask: Array | None = None) -> None:
        """`use` says what a thread does with the value, as in "branches on"."""
        if poison is None:
            return
        used = self.among_active(poison != 0 if mask is None else (poison != 0) & mask)
        if used.any():
            position = first_where(used)
            raise Fault(
                f"{self.name_thread(position)} {use} a value that comes from "
                f"{self.launch.name_origin(value_at(poison, position))}, which nothing has written"
            )

    def run_only(self, chosen: Array, step: "Step") -> bool:
        """Run it in some of the active threads. False if all of those have returned."""
        outer, returned, self.active = self.active, self.returned, chosen
        try:
            step(self)
            finished = True
        except Stopped:
            finished = False
        self.active = outer
        if self.returned is not None and self.returned is not returned:
            self.active = self.among_active(~self.returned)
            if not self.active.any():
                raise Stopped
        return finished

    def stop(self) -> None:
        leaving = self.among_active(np.ones((1, 1, 1), bool))
        self.returned = leaving if self.returned is None else self.returned | leaving
        raise Stopped


Step: TypeAlias = Callable[[Batch], None]
