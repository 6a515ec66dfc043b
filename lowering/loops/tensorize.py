"""Matching the inner loops of a stage against a tensor intrinsic, and emitting its TIR for them."""

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from xdsl.ir import Block, Operation, SSAValue

from stepwell.dialects import relay, te, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.symbols import replace_symbols
from stepwell.dialects.te.formula import stage_formula
from stepwell.dialects.tir.copying import Copier
from stepwell.dialects.types import format_shape
from stepwell.lowering.loops.bounds import spans_while
from stepwell.lowering.loops.replay import Stage
from stepwell.support.errors import ScheduleError
from stepwell.support.index import (
    Facts,
    Index,
    product,
    ravel,
    substitute,
    variable,
    variables_of,
)
from stepwell.support.index.expr import Variable, as_atom


def match_intrinsic(stage: Stage, guards: Sequence[Index]) -> "Tile | None":
    for position, loop in enumerate(stage.loops):
        for op in loop.annotations:
            if isinstance(op, te.TensorizeOp):
                return Tile(stage, op, position, guards)
    return None


def _kept_axes(needed: Sequence[bool], count: int) -> list[int] | None:
    """`count` axes that include the needed ones; the spare ones are dropped from the front."""
    spare = [axis for axis, is_needed in enumerate(needed) if not is_needed]
    if not 0 <= (excess := len(needed) - count) <= len(spare):
        return None
    return [axis for axis in range(len(needed)) if axis not in spare[:excess]]


class Tile:
    """The loops that an intrinsic replaces, checked to compute what it describes."""

    def __init__(
        self, stage: Stage, op: te.TensorizeOp, position: int, guards: Sequence[Index]
    ) -> None:
        self._stage, self._op, self._intrinsic = stage, op, op.intrinsic
        self.outer_loops, self._loops = stage.loops[:position], stage.loops[position:]
        self._sizes: dict[str, Index] = {}
        self._places: dict[SSAValue, tuple[SSAValue, list[Index], list[int]]] = {}
        """For each of the intrinsic's tensors: the stage's, the tile's corner, and its axes."""
        if any(loop.attached for loop in self._loops):
            self._refuse("another stage is computed inside it")
        if set(self._loops) & set(variables_of(*guards)):
            self._refuse("a split leaves a partial tile; use factors that divide the axes")
        self._match(self._match_axes())

    def _refuse(self, reason: str) -> NoReturn:
        extents = ", ".join(f"%{loop.name} < {loop.extent}" for loop in self._loops)
        raise ScheduleError(
            f"{describe(self._op)}: loop %{self._loops[0].name} of {self._stage.name} does not "
            "match "
            f"intrinsic {self._intrinsic.title}: {reason}\n"
            f"  the stage:     {stage_formula(self._stage.compute)}\n"
            f"  in the loops:  {extents}\n"
            f"  the intrinsic: {stage_formula(self._intrinsic.compute)}"
        )

    def _unify(self, declared: Index, actual: Index) -> bool:
        if isinstance(atom := as_atom(declared), Variable):
            self._sizes.setdefault(atom.key, actual)
        return substitute(declared, self._sizes) == actual

    def _match_axes(self) -> dict[Any, Index]:
        """The stage's axes, in terms of the intrinsic's and of the outer loops."""
        own, model = self._stage.compute, self._intrinsic.compute
        found = spans_while(self._loops, self._stage, [variable(axis) for axis in own.axes])
        spans = [span for span in found if span is not None]
        if len(spans) < len(found) or product(s.extent for s in spans) != product(
            x.extent for x in self._loops
        ):
            self._refuse("its loops do not cover a box of elements")
        values: dict[Any, Index] = {a: span.start for a, span in zip(own.axes, spans, strict=True)}
        rank, model_rank = len(own.shape), len(model.shape)
        for begin, part, axes, extents in (
            (0, spans[:rank], model.axes[:model_rank], model.shape),
            (rank, spans[rank:], model.axes[model_rank:], model.reduce_extents),
        ):
            kept = _kept_axes([span.extent != 1 for span in part], len(extents))
            if kept is None or not all(map(self._unify, extents, (part[k].extent for k in kept))):
                covered = format_shape(span.extent for span in part)
                verb = "computes" if extents is model.shape else "reduces"
                self._refuse(f"it {verb} {covered}, not {format_shape(extents)}")
            for k, axis in zip(kept, axes, strict=True):
                values[own.axes[begin + k]] += variable(axis)
            if extents is model.shape:
                for declared, actual in zip(model.results, own.results, strict=False):
                    self._places.setdefault(declared, (actual, [span.start for span in part], kept))
        return values

    def _match(self, axes: dict[Any, Index]) -> None:
        own, model = self._stage.compute, self._intrinsic.compute
        facts = Facts()
        for axis, extent in zip(model.axes, model.extents, strict=True):
            facts = facts.with_range(axis, 0, substitute(extent, self._sizes))
        twins: dict[SSAValue, SSAValue] = {}
        for mine, theirs in zip(own.combiner.blocks, model.combiner.blocks, strict=False):
            twins.update(zip(mine.args, theirs.args, strict=False))
        own_ops, model_ops = list(own.walk())[1:], list(model.walk())[1:]
        if len(own_ops) != len(model_ops) or own.identity != model.identity:
            self._refuse("they compute different things")
        for actual, declared in zip(own_ops, model_ops, strict=True):
            if not self._same_op(actual, declared, twins, axes, facts):
                self._refuse("they compute different things")
            twins.update(zip(actual.results, declared.results, strict=True))
            axes.update(zip(actual.results, map(variable, declared.results), strict=True))
        if len(self._places) != len(self._intrinsic.tensors):
            self._refuse("the intrinsic takes a tensor that it does not read")

    def _same_op(
        self,
        actual: Operation,
        declared: Operation,
        twins: dict[SSAValue, SSAValue],
        axes: dict[Any, Index],
        facts: Facts,
    ) -> bool:
        if type(actual) is not type(declared) or actual.result_types != declared.result_types:
            return False
        if not isinstance(actual, tir.IndexedOp) or not isinstance(declared, tir.IndexedOp):
            operands = [twins.get(operand) for operand in actual.operands]
            return operands == list(declared.operands) and actual.properties == declared.properties
        indices = [facts.simplify(substitute(index, axes)) for index in actual.indices]
        wanted = [facts.simplify(substitute(index, self._sizes)) for index in declared.indices]
        if not isinstance(actual, te.ReadOp) or not isinstance(declared, te.ReadOp):
            return indices == wanted

        def varies(index: Index) -> bool:
            return any(isinstance(key, SSAValue) for key in variables_of(index))

        if (kept := _kept_axes(list(map(varies, indices)), len(wanted))) is None:
            return False
        for axis, index in zip(kept, wanted, strict=True):
            indices[axis] -= index
        place = (actual.tensor, indices, kept)
        return (
            not any(map(varies, indices))
            and self._places.setdefault(declared.tensor, place) == place
        )

    def has(self, part: str) -> bool:
        return bool(self._intrinsic.regions[1 + te.IntrinsicOp.PARTS.index(part)].blocks)

    def emit(
        self,
        part: str,
        block: Block,
        buffer_of: Callable[[SSAValue], SSAValue],
        address: Callable[[Stage, SSAValue, Sequence[Index]], list[Index]],
    ) -> None:
        """Emit the intrinsic's "body", "reset" or "update"."""
        if not self.has(part):
            why = ", which it needs as part of the reduction is outside it" * (part != "body")
            self._refuse(f"it has no {part}{why}")
        views: list[SSAValue] = []
        for declared, row in zip(self._intrinsic.tensors, self._intrinsic.strides, strict=True):
            tensor, corner, kept = self._places[declared]
            if part == "reset" and tensor not in self._stage.op.results:
                continue  # its corner depends on reduced loops, and it may not exist yet
            buffer = buffer_of(tensor)
            shape, dtype = tir.buffer_type(buffer).shape, tir.buffer_type(buffer).dtype
            strides = [product(shape[axis + 1 :]) for axis in kept]
            sizes = relay.tensor_type(declared).shape
            if not all(
                self._unify(d, a) or size == 1
                for d, a, size in zip(row.data, strides, sizes, strict=True)
            ):
                self._refuse(
                    f"%{tensor.name_hint} has strides {format_shape(strides)}, not "
                    f"{format_shape(row.data)}; "
                    "declare its buffer with a variable for each stride that may differ"
                )
            type_ = te.strided_buffer(relay.tensor_type(declared), row.data).substitute(self._sizes)
            offset = ravel(address(self._stage, tensor, corner), shape) * dtype.itemsize
            block.add_op(view := tir.ViewOp(buffer, offset, type_))
            views.append(view.result)
        specialised = self._intrinsic.clone()
        replace_symbols(specialised, self._sizes)
        body = specialised.regions[1 + te.IntrinsicOp.PARTS.index(part)].block
        if any(argument.uses for argument in body.args[: -len(views)]):
            self._refuse("its reset uses an input")
        Copier(values=dict(zip(body.args[-len(views) :], views, strict=True))).copy(body.ops, block)
