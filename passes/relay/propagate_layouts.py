"""Sink each `relay.unpack` below the ops that can work on packed tensors, until it meets a pack.

Ops opt in, each under the conditions that keep spare lanes out of real ones. Any other op simply
sees the unpacked tensor.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.relay.builder import Tensor
from stepwell.passes.rewriting import rewrite
from stepwell.support.index import Index


@dataclass(frozen=True)
class _Packing:
    """A packed layout, and the means to bring operands into it."""

    rewriter: PatternRewriter
    axes: tuple[int, ...]
    blocks: tuple[int, ...]

    def of(self, value: SSAValue | Tensor) -> Tensor:
        tensor = value if isinstance(value, Tensor) else Tensor(self.rewriter, value)
        source = _packed_source(tensor.value, self.axes, self.blocks)
        return Tensor(self.rewriter, source) if source else tensor.pack(self.axes, self.blocks)

    def extended(self, settings: Sequence[Index], fill: int) -> list[Index]:
        """A per-axis setting, with `fill` for the lanes."""
        return [*settings, *[fill] * len(self.axes)]


def _packed_source(value: SSAValue, axes: Sequence[int], blocks: Sequence[int]) -> SSAValue | None:
    op = value.owner
    if isinstance(op, relay.UnpackOp) and (op.axes.data, op.blocks) == (tuple(axes), tuple(blocks)):
        return op.input
    return None


Rule = TypeVar("Rule", bound=Callable[[Any, _Packing], relay.RelayOp | None])
_RULES: dict[type[relay.RelayOp], Callable[[Any, _Packing], relay.RelayOp | None]] = {}


def _rule(op_type: type[relay.RelayOp]) -> Callable[[Rule], Rule]:
    """Register the packed form of an op. A rule that declines does so before it inserts ops."""

    def register(rule: Rule) -> Rule:
        _RULES[op_type] = rule
        return rule

    return register


@_rule(relay.ElementwiseOp)
def _elementwise(op: relay.ElementwiseOp, packing: _Packing) -> relay.RelayOp | None:
    def packed(operand: SSAValue) -> SSAValue:
        tensor = Tensor(packing.rewriter, operand)
        if tensor.type.size == 1 and op.type.size != 1:
            return operand
        tensor = tensor.with_rank(op.type.rank)
        # Along an axis that broadcasts, a block of 1 broadcasts over the lanes too.
        blocks = tuple(
            block if tensor.shape[axis] == op.type.shape[axis] else 1
            for axis, block in zip(packing.axes, packing.blocks, strict=True)
        )
        return _Packing(packing.rewriter, packing.axes, blocks).of(tensor).value

    packed_type = relay.packed_type(op.type, packing.axes, packing.blocks)
    return op.with_operands([packed(operand) for operand in op.operands], packed_type)


@_rule(relay.PoolOp)
def _pool(op: relay.PoolOp, packing: _Packing) -> relay.RelayOp | None:
    if any(2 <= axis < 2 + op.spatial_rank for axis in packing.axes):
        return None
    return op.with_operands([packing.of(op.input).value])


@_rule(relay.ReduceOp)
def _reduce(op: relay.ReduceOp, packing: _Packing) -> relay.RelayOp | None:
    if set(op.axes.data) & set(packing.axes):
        return None
    return op.with_operands([packing.of(op.input).value])


@_rule(relay.TakeOp)
def _take(op: relay.TakeOp, packing: _Packing) -> relay.RelayOp | None:
    if op.axis.data in packing.axes or op.input_types[1].rank != 1:
        return None
    return op.with_operands([packing.of(op.input).value, op.indices])


@_rule(relay.PadOp)
def _pad(op: relay.PadOp, packing: _Packing) -> relay.RelayOp | None:
    if any(op.before.data[axis] or op.after.data[axis] for axis in packing.axes):
        return None
    before, after = packing.extended(op.before.data, 0), packing.extended(op.after.data, 0)
    return relay.PadOp(packing.of(op.input).value, op.value, before, after, op.mode.data)


@_rule(relay.SliceOp)
def _slice(op: relay.SliceOp, packing: _Packing) -> relay.RelayOp | None:
    starts, steps = packing.extended(op.starts.data, 0), [*op.steps.data, *[1] * len(packing.axes)]
    for axis, block in zip(packing.axes, packing.blocks, strict=True):
        if steps[axis] != 1 or starts[axis] % block:
            return None
        starts[axis] //= block
    shape = relay.packed_type(op.type, packing.axes, packing.blocks).shape
    return relay.SliceOp(packing.of(op.input).value, starts, steps, shape)


@_rule(relay.ConcatOp)
def _concat(op: relay.ConcatOp, packing: _Packing) -> relay.RelayOp | None:
    block = dict(zip(packing.axes, packing.blocks, strict=True)).get(op.axis.data, 1)
    if any(type_.shape[op.axis.data] % block != 0 for type_ in op.input_types[:-1]):
        return None
    return op.with_operands([packing.of(operand).value for operand in op.operands])


class SinkUnpack(RewritePattern):
    """op(unpack(x)) -> unpack(op(x))"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.RelayOp, rewriter: PatternRewriter) -> None:
        rule = next((_RULES[base] for base in type(op).__mro__ if base in _RULES), None)
        if rule is None or (unpack := self._leading_unpack(op)) is None:
            return
        packed = rule(op, _Packing(rewriter, unpack.axes.data, unpack.blocks))
        if packed is not None:
            packed.result.name_hint = op.result.name_hint
            result = relay.UnpackOp(packed.result, unpack.axes.data, op.type.shape)
            rewriter.replace(op, [packed, result])

    @staticmethod
    def _leading_unpack(op: relay.RelayOp) -> relay.UnpackOp | None:
        """The operand whose layout the op should take."""
        data = (
            op.operands if isinstance(op, relay.ElementwiseOp | relay.ConcatOp) else op.operands[:1]
        )
        for operand in data:
            if isinstance(unpack := operand.owner, relay.UnpackOp):
                if not isinstance(op, relay.ElementwiseOp) or unpack.type.shape == op.type.shape:
                    return unpack
        return None


class CancelPack(RewritePattern):
    """pack(unpack(x)) -> x"""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.PackOp, rewriter: PatternRewriter) -> None:
        if source := _packed_source(op.input, op.axes.data, op.blocks.data):
            rewriter.replace(op, [], [source])


class ReshapeInPlace(RewritePattern):
    """A pack or unpack that moves no element is a reshape, which costs nothing."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: relay.PackOp | relay.UnpackOp, rewriter: PatternRewriter
    ) -> None:
        types = [op.input_types[0], op.type]
        plain, packed = types if isinstance(op, relay.PackOp) else reversed(types)
        if len(op.axes.data) == 1 and plain.size == packed.size:
            if packed.shape[-1] == 1 or set(plain.shape[op.axes.data[0] + 1 :]) <= {1}:
                rewriter.replace(op, relay.ReshapeOp(op.input, op.type.shape))


@dataclass(frozen=True)
class PropagateLayoutsPass(ModulePass):
    """Keep tensors packed between the ops that can take them so."""

    name = "relay-propagate-layouts"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        rewrite(op, CancelPack(), SinkUnpack())
        rewrite(op, ReshapeInPlace(), repeat=False)
