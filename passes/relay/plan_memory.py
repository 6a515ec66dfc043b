"""Give each intermediate tensor a place in its block's arena, reusing the memory of dead ones."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from stepwell.dialects import relay
from stepwell.dialects.module import target_of
from stepwell.dialects.relay.graphs import graph_blocks
from stepwell.dialects.relay.views import last_uses_in, place_of, results_of, storage_of
from stepwell.support.memory import align, lowest_gap

UNPLANNED = -1


def _plan(block: Block, alignment: int) -> None:
    returned = set(map(storage_of, results_of(block)))
    last_uses = last_uses_in(block)
    live: dict[SSAValue, range] = {}
    for position, op in enumerate(block.ops):
        if not isinstance(op, relay.CallOp):
            continue
        live = {
            value: place for value, place in live.items() if last_uses.get(value, 0) >= position
        }
        offsets = []
        for storage, within in map(place_of, op.results):
            type_ = relay.tensor_type(storage)
            if storage not in live and storage not in returned and not type_.symbols:
                # Low addresses first: they were used last, and are likely still in cache.
                offset = lowest_gap(live.values(), size := align(type_.static_bytes, alignment))
                live[storage] = range(offset, offset + size)
            offsets.append(live[storage].start + within if storage in live else UNPLANNED)
        op.offsets = relay.IntsAttr(tuple(offsets))


@dataclass(frozen=True)
class PlanMemoryPass(ModulePass):
    """Record on each call where its results live. Without a plan, none share memory."""

    name = "relay-plan-memory"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for block in graph_blocks(op):
            _plan(block, target_of(op).alignment)
