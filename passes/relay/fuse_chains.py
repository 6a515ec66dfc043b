"""Merge kernels that would otherwise pass a tensor too large for the cache.

A convolution can take the depthwise convolution or the pool after it, and a depthwise one the
pointwise convolution after that. The merged kernel finishes a band of rows at a time. Windows
overlap between bands, so a few rows are computed twice, and that is weighed against the traffic.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IntAttr, ModuleOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from stepwell.dialects import relay
from stepwell.dialects.module import BAND, is_private, public_functions, target_of
from stepwell.passes.relay.dce import DcePass
from stepwell.passes.relay.matching import has_elements
from stepwell.passes.relay.outlining import Outliner
from stepwell.targets.memory_costs import spill_cycles
from stepwell.targets.target import CpuTarget

_CHANNELWISE = relay.DepthwiseConvOp | relay.PoolOp
_CHUNK = 2
"""About how many vectors of channels pass between a convolution and a channel-wise op at once."""
_BANDS_PER_CORE = 2
_PRODUCTS_PER_CYCLE = 1.7


class _Link(NamedTuple):
    call: relay.CallOp
    anchor: relay.WindowOp

    @property
    def is_channelwise(self) -> bool:
        return isinstance(self.anchor, _CHANNELWISE)

    @property
    def cycles(self) -> float:
        terms = math.prod(window.kernel for window in self.anchor.windows)
        if not self.is_channelwise:
            terms *= self.anchor.input_types[1].static_shape[-2]
        return math.prod(self.anchor.type.static_shape[:-1]) * terms / _PRODUCTS_PER_CYCLE


def _link(op: Operation | None) -> _Link | None:
    """A call of a kernel with one window op on packed images, and only element-wise work after."""
    if not isinstance(op, relay.CallOp) or len(op.results) != 1:
        return None
    if (kernel := op.function).attributes or not is_private(kernel):
        return None
    ops = [inner for inner in kernel.body.ops if isinstance(inner, relay.RelayOp)]
    kinds = relay.PackedConvOp | relay.WinogradConvOp | _CHANNELWISE
    anchors = [inner for inner in ops if inner.FUSION is relay.FusionKind.ANCHOR]
    if len(anchors) != 1 or not isinstance(anchor := anchors[0], kinds):
        return None
    type_, result = anchor.type, relay.tensor_type(op.results[0])
    plain = anchor.spatial_rank == 2 and type_.rank == 5 and type_.dtype.kind == "f"
    fits = plain and not (type_.symbols or anchor.input_types[0].symbols)
    fits = fits and has_elements(anchor) and type_.shape == result.shape
    return _Link(op, anchor) if fits else None


def can_pool_tiles(op: Operation, tile: Sequence[int]) -> bool:
    """Whether `op` is a pool, and each of Winograd's tiles holds whole windows of it."""
    return isinstance(op, relay.PoolOp) and all(
        w.span == w.kernel == w.stride
        and size % w.stride == 0
        and not (w.before or w.after or w.ceil_mode)
        for w, size in zip(op.windows, tile, strict=True)
    )


def _can_follow(producer: _Link, consumer: _Link) -> bool:
    kernel, anchor = consumer.call.function, consumer.anchor
    position = consumer.call.operands.index(producer.call.results[0])
    if anchor.operands[0] is not kernel.args[position] or not anchor.operands[0].has_one_use():
        return False
    if isinstance(producer.anchor, relay.WinogradConvOp):
        return can_pool_tiles(anchor, producer.anchor.tile)
    if isinstance(producer.anchor, relay.PackedConvOp):
        return consumer.is_channelwise and producer.anchor.groups.data == 1
    pointwise = all((w.kernel, w.stride, w.before, w.after) == (1, 1, 0, 0) for w in anchor.windows)
    dense = isinstance(anchor, relay.PackedConvOp) and anchor.groups.data == 1
    return isinstance(producer.anchor, relay.DepthwiseConvOp) and pointwise and dense


def _gain(chain: Sequence[_Link], band: int, target: CpuTarget) -> float:
    """The cycles saved, if the last kernel finishes `band` rows at a time."""
    images, _, height, *_ = chain[-1].anchor.type.static_shape
    bands, rows, gain = -(-height // band), band, 0.0
    weights = sum(t.static_bytes for link in chain for t in link.anchor.input_types[1:])
    cached = weights
    for consumer, producer in itertools.pairwise(reversed(chain)):
        window, type_ = consumer.anchor.windows[0], producer.anchor.type
        _, blocks, whole, width, _ = type_.static_shape
        rows = (rows - 1) * window.stride + window.span
        cached += (
            rows * width * target.vector_bytes * (_CHUNK if consumer.is_channelwise else blocks)
        )
        repeated = max(window.span - window.stride, 0) * (bands - 1) / whole
        gain += 2 * spill_cycles(type_.static_bytes, target) - repeated * producer.cycles
    source = chain[0].anchor.input_types[0]
    cached += source.static_bytes // (images * bands) * (not chain[0].is_channelwise)
    idle = -(-images * bands // target.cores) * target.cores * band / (images * height) - 1
    gain -= idle * sum(link.cycles for link in chain)
    return gain - images * bands * spill_cycles(cached, target)


def _best_band(chain: Sequence[_Link], target: CpuTarget) -> tuple[float, int]:
    images, _, height, *_ = chain[-1].anchor.type.static_shape
    if isinstance(chain[0].anchor, relay.WinogradConvOp):
        return 1, height  # nothing is computed twice, and the convolution has bands of its own
    most = max(images * height // (_BANDS_PER_CORE * target.cores), 1)
    return max((_gain(chain, band, target), band) for band in range(1, min(most, height) + 1))


def _longest_chain(first: _Link) -> list[_Link]:
    chain = [first]
    while (value := chain[-1].call.results[0]).has_one_use():
        following = _link(next(iter(value.uses)).operation)
        if following is None or following.call.parent is not first.call.parent:
            break
        if not _can_follow(chain[-1], following):
            break
        chain.append(following)
        if not following.is_channelwise:
            break
    return chain


def _inline(chain: Sequence[_Link]) -> list[relay.RelayOp]:
    """Replace the calls with their ops, where the last one stood. A copy marks each boundary."""
    last, ops = chain[-1].call, list[relay.RelayOp]()
    assert last.parent is not None
    for call, _ in chain:
        values: dict[SSAValue, SSAValue] = dict(zip(call.function.args, call.operands, strict=True))
        *body, terminator = call.function.body.ops
        own = [op.clone(values) for op in body if isinstance(op, relay.RelayOp)]
        result = values[terminator.operands[0]]
        if call is not last:
            own.append(relay.CopyOp(result))
            result = own[-1].result
        for op in own:
            op.location = call.location
        last.parent.insert_ops_before(own, last)
        call.results[0].replace_all_uses_with(result)
        ops += own
    block = last.parent
    for call, _ in chain:
        block.erase_op(call)
    return ops


def _fuse(graph: func.FuncOp, outliner: Outliner, target: CpuTarget) -> None:
    for op in list(graph.body.walk()):
        if op.parent is None or (first := _link(op)) is None:
            continue
        longest = _longest_chain(first)
        chains = [longest[:count] for count in range(2, len(longest) + 1)]
        choices = [(*_best_band(chain, target), chain) for chain in chains]
        gain, band, chain = max(choices, key=lambda choice: choice[0], default=(0, 0, []))
        if gain > 0:
            following = chain[-1].call.next_op
            outliner.outline(_inline(chain), graph)
            call = following and following.prev_op
            assert isinstance(call, relay.CallOp)
            call.function.attributes[BAND] = IntAttr(band)


@dataclass(frozen=True)
class FuseChainsPass(ModulePass):
    """Merge a convolution with the depthwise, pooling and pointwise layers after it, if it pays."""

    name = "relay-fuse-chains"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        outliner, count = Outliner(op), len(op.ops)
        for graph in public_functions(op):
            _fuse(graph, outliner, target_of(op))
        if len(op.ops) != count:
            DcePass().apply(ctx, op)
