"""What a tile of a stage reads, in plain numbers that are quick to evaluate.

These are estimates for the search. Bounds inference alone decides what a program computes.
"""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from stepwell.dialects import relay, te
from stepwell.lowering.schedules.builder import estimate
from stepwell.lowering.schedules.sketch_knobs import Numbers
from stepwell.lowering.schedules.sketch_nests import Read
from stepwell.support.index import Index, substitute, variables_of
from stepwell.support.index.expr import FloorDiv, Mod, Variable
from stepwell.support.memory import ALIGNMENT
from stepwell.targets.target import CpuTarget

_CACHED_TILES = 2048


class Digit(NamedTuple):
    """A term of an index: about `axis // divisor % modulus * scale`. A modulus of 0 is none."""

    axis: int
    divisor: int = 1
    modulus: int = 0
    scale: int = 1

    @property
    def period(self) -> int:
        """After how many steps of the axis it jumps; 1 if it moves evenly."""
        return self.divisor if self.divisor > 1 else self.modulus or 1


def digits_of(index: Index, axes: Mapping[Any, int]) -> Iterator[Digit]:
    for atom, coefficient in () if isinstance(index, int) else index.terms.items():
        if isinstance(atom, Variable):
            digits = [Digit(axes[atom.key])] if atom.key in axes else []
        else:
            digits = [digit for operand in atom.operands for digit in digits_of(operand, axes)]
        for axis, divisor, modulus, scale in digits:
            if isinstance(atom, FloorDiv | Mod) and isinstance(by := atom.operands[1], int):
                steps = -(-by // scale)
                if isinstance(atom, Mod):
                    modulus = min(modulus or steps, steps)
                else:
                    divisor, modulus, scale = divisor * steps, -(-modulus // steps), -(-scale // by)
            yield Digit(axis, divisor, modulus, scale * abs(coefficient))


class Access:
    """Reads of one tensor that differ only by constant offsets, as a stencil's do."""

    def __init__(self, reads: Sequence[Read], axes: Sequence[Any]) -> None:
        first, positions = reads[0], {axis: k for k, axis in enumerate(axes)}
        type_ = relay.tensor_type(first.tensor)
        self.source, self.through, self.count = first.tensor.owner, first.through, len(reads)
        self.item_bytes, self._shape = type_.dtype.itemsize, list(map(estimate, type_.shape))
        self._dimensions = []
        for size, column in zip(
            self._shape, zip(*(r.indices for r in reads), strict=True), strict=True
        ):
            offsets = [estimate(index - column[0]) for index in column]
            from_data = not positions.keys() >= set(variables_of(column[0]))
            least = size if from_data else max(offsets) - min(offsets) + 1
            self._dimensions.append((size, least, list(digits_of(column[0], positions))))
        self.digits = [digit for *_, digits in self._dimensions for digit in digits]
        self.axes = sorted({digit.axis for digit in self.digits})
        self.strides = [self._stride(first.indices, axis) for axis in axes]
        """In elements, for the first step along each axis."""
        self.footprint = functools.lru_cache(_CACHED_TILES)(self._footprint)

    def _stride(self, indices: Sequence[Index], axis: Any) -> int:
        origin, stride = dict.fromkeys(variables_of(*indices), 1), 0
        origin |= {key: 0 for key in origin if not isinstance(key, str)}
        for index, size in zip(indices, self._shape, strict=True):
            step = substitute(index, origin | {axis: 1}) - substitute(index, origin)
            stride = stride * size + estimate(step)
        return stride

    def spans(self, tile: Sequence[int]) -> list[int]:
        """The box that an aligned tile of these extents reads."""
        spans = []
        for size, span, digits in self._dimensions:
            for axis, divisor, modulus, scale in digits:
                if (count := tile[axis]) > 1:
                    if divisor > 1:
                        count = -(-count // divisor) + bool(count % divisor and divisor % count)
                    if modulus and modulus % count:
                        count = modulus
                    span += (count - 1) * scale
            spans.append(span if span < size else size)
        return spans

    def _footprint(self, tile: Numbers) -> tuple[int, int]:
        """The bytes that it reads, and those of the cache lines that hold them."""
        spans, run = self.spans(tile), self.item_bytes
        for span, size in zip(reversed(spans), reversed(self._shape), strict=True):
            run *= span or 1
            if span < size:
                break
        used = math.prod(spans) * self.item_bytes
        return used, used // run * -(-run // ALIGNMENT) * ALIGNMENT

    def is_gathered(self, axis: int, lanes: int) -> bool:
        """Whether a vector along this axis must be put together lane by lane."""
        jumps = any(d.axis == axis and d.period > 1 and d.period % lanes for d in self.digits)
        return lanes > 1 and (jumps or self.strides[axis] not in (0, 1))


def accesses_of(reads: Sequence[Read], stage: te.ComputeOp) -> list[Access]:
    alike: dict[object, list[Read]] = {}
    for read in reads:
        moving = tuple(0 if isinstance(i, int) else i - i.constant for i in read.indices)
        alike.setdefault((read.tensor, moving), []).append(read)
    return [Access(own, stage.axes) for own in alike.values()]


def lanes_of(stage: te.ComputeOp, target: CpuTarget) -> int:
    # Narrow types mostly come from 32 bits or go to them, so they get no more lanes.
    return target.lanes(max(stage.tensors[0].type.dtype.itemsize, 4))
