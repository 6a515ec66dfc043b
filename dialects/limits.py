"""Holding IR to the limits on size and nesting. Only types are read, so no memory is spent."""

import math

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from stepwell.dialects import relay
from stepwell.dialects.locations import describe
from stepwell.dialects.types import format_shape
from stepwell.support.errors import IRError, StepwellError
from stepwell.support.limits import (
    MAX_ARENA_BYTES,
    MAX_COMPUTED_BYTES,
    MAX_RANK,
    MAX_REGION_NESTING,
    MAX_TENSOR_BYTES,
    format_bytes,
)


def size_fault(type_: relay.TensorType) -> str | None:
    """Why there can be no tensor of this type, if there cannot."""
    if type_.rank > MAX_RANK:
        return f"a tensor has {type_.rank} axes, and the limit is {MAX_RANK}"
    # Empty and symbolic axes count as 1, so that they cannot excuse the others.
    fixed = (extent or 1 for extent in type_.shape if isinstance(extent, int))
    if (size := math.prod(fixed) * type_.dtype.itemsize) > MAX_TENSOR_BYTES:
        return (
            f"a tensor of {type_.dtype} {format_shape(type_.shape)} takes {format_bytes(size)}, "
            f"and the limit is {format_bytes(MAX_TENSOR_BYTES)}"
        )
    return None


class SizeCheck:
    """Is shown a graph's ops in order, and raises `error` at the first that is too large."""

    def __init__(self, error: type[StepwellError]) -> None:
        self._error = error
        self._constants: set[SSAValue] = set()
        self._weight_names: set[str] = set()
        self._weight_elements = self._computed_bytes = 0

    def __call__(self, op: Operation) -> None:
        arguments = (a for region in op.regions for block in region.blocks for a in block.args)
        for value in (*op.results, *arguments):
            if isinstance(value.type, relay.TensorType) and (fault := size_fault(value.type)):
                raise self._error(fault)
        if isinstance(op, relay.RelayOp) and not isinstance(op, relay.ParamOp):
            if self._constants.issuperset(op.operands) and not op.symbols:
                self._constants.add(op.result)
                self._count_constant(op, math.prod(op.type.static_shape))

    def _count_constant(self, op: relay.RelayOp, elements: int) -> None:
        """Compiling evaluates these. Work on weights is free, since a file has paid for them."""
        if isinstance(op, relay.WeightOp) and op.key.data not in self._weight_names:
            self._weight_names.add(op.key.data)
            self._weight_elements += elements
        self._computed_bytes += max(elements - self._weight_elements, 0) * op.type.dtype.itemsize
        if self._computed_bytes > MAX_COMPUTED_BYTES:
            raise self._error(
                f"with this tensor of {op.type.dtype} {format_shape(op.type.shape)}, compiling "
                f"would compute {format_bytes(self._computed_bytes)} from constants alone, and "
                f"the limit is {format_bytes(MAX_COMPUTED_BYTES)}"
            )


def check_limits(module: ModuleOp) -> None:
    check, pending = SizeCheck(IRError), [(op, 0) for op in reversed(module.ops)]
    while pending:
        op, depth = pending.pop()
        try:
            if op.regions and depth > MAX_REGION_NESTING:
                raise IRError(f"regions nest deeper than the limit of {MAX_REGION_NESTING}")
            check(op)
        except IRError as error:
            raise IRError(f"{describe(op)}: {error}") from None
        for region in reversed(op.regions):
            for block in reversed(region.blocks):
                pending += [(inner, depth + 1) for inner in reversed(block.ops)]


def check_arena(op: Operation, size: int) -> None:
    """`size` is that of the workspace, parameters or scratch memory once `op` has its place."""
    if size > MAX_ARENA_BYTES:
        raise IRError(
            f"{describe(op)}: needs a workspace or parameters of {format_bytes(size)}, "
            f"and the limit for each is {format_bytes(MAX_ARENA_BYTES)}"
        )
