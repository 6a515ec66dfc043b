"""Cancel the transposes that a channels-last model has around each convolution and pool.

Between two such layers lies a stretch of ops that work in any layout: element-wise ones, pads,
concatenations and so on. A stretch changes layout as a whole, since a residual connection or a
concatenation cancels its transposes only if all of its branches agree. It does so only next to a
convolution or a pool, and never at the price of more transposes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import relay
from stepwell.dialects.locations import stamp
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.graphs import graph_blocks
from stepwell.passes.relay.weight_only import WeightOnly

Axes = tuple[int, ...]
Item = TypeVar("Item")

_LONGEST_EPILOGUE = 8


def _permuted(items: Sequence[Item], axes: Axes) -> tuple[Item, ...]:
    return tuple(items[axis] for axis in axes)


def _inverse(axes: Axes) -> Axes:
    return tuple(map(axes.index, range(len(axes))))


def _moves_elements(type_: relay.TensorType, axes: Axes) -> bool:
    long = [axis for axis in axes if type_.shape[axis] != 1]
    return long != sorted(long)


def _transposed(tensor: Tensor, axes: Axes) -> Tensor:
    if _moves_elements(tensor.type, axes):
        return tensor.transpose(axes)
    return tensor.reshape(_permuted(tensor.shape, axes))


def _data_operands(op: Operation) -> Sequence[SSAValue]:
    """The operands that share the op's layout; none if it needs the layout that it has."""
    if isinstance(op, relay.ElementwiseOp | relay.ConcatOp):
        return op.operands
    if isinstance(op, relay.TakeOp):  # a failed check names the axis, which must be the user's
        return op.operands[:1] if op.input_types[1].rank == 1 and not op.checked else ()
    return op.operands[:1] if isinstance(op, relay.PadOp | relay.SliceOp | relay.ReduceOp) else ()


def _in_order(op: relay.RelayOp, data: Sequence[SSAValue], order: Axes) -> relay.RelayOp:
    """The op that gives its result transposed by `order`, from data that is."""
    type_ = op.type.with_shape(_permuted(op.type.shape, order))
    if isinstance(op, relay.ConcatOp):
        return relay.ConcatOp(data, order.index(op.axis.data))
    if isinstance(op, relay.TakeOp):
        return relay.TakeOp(data[0], op.indices, order.index(op.axis.data))
    if isinstance(op, relay.ReduceOp):
        return relay.ReduceOp(data[0], op.kind.data, sorted(map(order.index, op.axes.data)))
    if isinstance(op, relay.PadOp):
        before, after = _permuted(op.before.data, order), _permuted(op.after.data, order)
        return relay.PadOp(data[0], op.value, before, after, op.mode.data)
    if isinstance(op, relay.SliceOp):
        starts, steps = _permuted(op.starts.data, order), _permuted(op.steps.data, order)
        return relay.SliceOp(data[0], starts, steps, type_.shape)
    return op.with_operands(data, type_)


def _normalizes_rows(op: relay.RelayOp) -> bool:
    """A sum of squares along the last axis, which is fast only there."""
    if not isinstance(op, relay.ReduceOp) or op.axes.data != (op.type.rank - 1,):
        return False
    terms = op.input.owner
    squared = isinstance(terms, relay.MultiplyOp) and terms.lhs is terms.rhs
    return squared or isinstance(terms, relay.PowerOp)


def _follows_window(value: SSAValue) -> bool:
    for _ in range(_LONGEST_EPILOGUE):
        if not isinstance(op := value.owner, relay.ElementwiseOp):
            break
        value = next((o for o in op.operands if o.type == value.type), op.operands[0])
    return isinstance(value.owner, relay.WindowOp)


def _feeds_window(value: SSAValue) -> bool:
    return any(isinstance(use.operation, relay.WindowOp) and use.index == 0 for use in value.uses)


def _stretches(block: Block, weight_only: WeightOnly) -> Iterator[list[relay.RelayOp]]:
    """The connected sets of ops that work in any layout, each in program order."""
    ops = [op for op in block.ops if isinstance(op, relay.RelayOp) and _data_operands(op)]
    unvisited = {op: k for k, op in enumerate(ops) if op.result not in weight_only}
    for first in ops:
        found, pending = [], list[Operation | Block]([first])
        while pending:
            op = pending.pop()
            if isinstance(op, relay.RelayOp) and op in unvisited:
                if op.type.rank == first.type.rank:
                    found.append(unvisited.pop(op))
                    pending += [operand.owner for operand in _data_operands(op)]
                    pending += [use.operation for use in op.result.uses]
        if found:
            yield [ops[position] for position in sorted(found)]


class _Stretch:
    def __init__(self, ops: list[relay.RelayOp], weight_only: WeightOnly) -> None:
        self._ops, self._members, self._rank = ops, set[Operation | Block](ops), ops[0].type.rank
        operands = dict.fromkeys(operand for op in ops for operand in _data_operands(op))
        self._inputs = [o for o in operands if o.owner not in self._members]
        self._varying = [value for value in self._inputs if value not in weight_only]
        self._entries = [t for value in self._varying if (t := self._transpose_giving(value))]
        self._exits = [
            use.operation
            for op in ops
            for use in op.result.uses
            if isinstance(use.operation, relay.TransposeOp)
        ]

    def _transpose_giving(self, value: SSAValue) -> relay.TransposeOp | None:
        op = value.owner
        return op if isinstance(op, relay.TransposeOp) and op.type.rank == self._rank else None

    def _is_read_outside(self, value: SSAValue, *, but: type | tuple[()] = ()) -> bool:
        users = (use.operation for use in value.uses)
        return any(user not in self._members and not isinstance(user, but) for user in users)

    def best_order(self) -> Axes | None:
        """The layout of the windows next to it, unless that takes more transposes."""
        orders = [_inverse(t.axes.data) for t in self._entries if _follows_window(t.input)]
        orders += [t.axes.data for t in self._exits if _feeds_window(t.result)]
        if not orders or any(map(_normalizes_rows, self._ops)):
            return None
        best = min(dict.fromkeys(orders), key=self._transposes_in)
        present = self._transposes_in(tuple(range(self._rank)))
        return best if self._transposes_in(best) <= present else None

    def _transposes_in(self, order: Axes) -> int:
        """How many that move elements there would be around the stretch, in that layout."""
        back, needed = _inverse(order), set[tuple[SSAValue, Axes]]()
        for value in self._varying:
            if (entry := self._transpose_giving(value)) is None:
                needed.add((value, order))
            else:
                needed.add((entry.input, _permuted(entry.axes.data, order)))
                if self._is_read_outside(value):
                    needed.add((entry.input, entry.axes.data))
        count = sum(_moves_elements(self._full_type(value), axes) for value, axes in needed)
        leaving = [(t.input_types[0], _permuted(back, t.axes.data)) for t in self._exits]
        for op in self._ops:
            if self._is_read_outside(op.result, but=relay.TransposeOp):
                leaving.append((op.type, back))
        return count + sum(
            _moves_elements(type_.with_shape(_permuted(type_.shape, order)), axes)
            for type_, axes in leaving
        )

    def _full_type(self, value: SSAValue) -> relay.TensorType:
        type_ = relay.tensor_type(value)
        return type_.with_shape((1,) * (self._rank - type_.rank) + type_.shape)

    def _enter(self, builder: Builder, value: SSAValue, order: Axes) -> SSAValue:
        if entry := self._transpose_giving(value):
            source, axes = Tensor(builder, entry.input), _permuted(entry.axes.data, order)
            return _transposed(source, axes).value
        tensor = Tensor(builder, value)
        if tensor.type.size == 1:  # it broadcasts in any layout, and passes look for scalars
            return value
        return _transposed(tensor.with_rank(self._rank), order).value

    def reorder(self, order: Axes) -> None:
        back, moved = _inverse(order), dict[SSAValue, SSAValue]()
        for op in self._ops:
            builder = _builder_before(op)
            for operand in _data_operands(op):
                if operand not in moved:
                    moved[operand] = self._enter(builder, operand, order)
            new = Tensor.of(builder, _in_order(op, [moved[o] for o in _data_operands(op)], order))
            moved[op.result], new.value.name_hint = new.value, op.result.name_hint
            for use in list(op.result.uses):
                if isinstance(user := use.operation, relay.TransposeOp):
                    result = _transposed(new, _permuted(back, user.axes.data))
                    user.result.replace_all_uses_with(result.value)
                    Rewriter.erase_op(user)
            if self._is_read_outside(op.result):
                op.result.replace_uses_with_if(
                    _transposed(new, back).value, lambda use: use.operation not in self._members
                )
        for op in (*reversed(self._ops), *self._entries):
            if op.parent is not None and op.result.first_use is None:
                Rewriter.erase_op(op)


def _builder_before(op: Operation) -> Builder:
    def locate(new: Operation) -> None:
        stamp(new, op.location)

    return Builder(InsertPoint.before(op), operation_insertion_handler=[locate])


@dataclass(frozen=True)
class SinkTransposesPass(ModulePass):
    """Give the ops between convolutions and pools their layout, so that transposes cancel."""

    name = "relay-sink-transposes"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        weight_only = WeightOnly()
        for block in graph_blocks(op):
            if not any(isinstance(inner, relay.TransposeOp) for inner in block.ops):
                continue
            for ops in list(_stretches(block, weight_only)):
                stretch = _Stretch(ops, weight_only)
                if (order := stretch.best_order()) is not None:
                    stretch.reorder(order)
