"""Give VTA every int8 layer that it can run, and record for each layer where it runs and why."""

from dataclasses import dataclass, field

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, ModuleOp, StringAttr
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from stepwell.dialects import relay
from stepwell.dialects.locations import node_names
from stepwell.dialects.module import LAYERS, Placement, public_functions, set_layers, target_of
from stepwell.dialects.relay.builder import Tensor
from stepwell.dialects.relay.graphs import erase_unused
from stepwell.passes.relay.fold_scales import is_per_channel
from stepwell.passes.relay.outlining import Outliner
from stepwell.passes.relay.pack_tiles import Requantization, TilePacker, are_patches
from stepwell.passes.relay.quantize.selection import KEPT_ON_CPU
from stepwell.passes.relay.weight_only import WeightOnly, is_scalar_constant
from stepwell.passes.rewriting import rewrite
from stepwell.support.errors import TargetError
from stepwell.targets.vta.config import Memory, VtaConfig

_GLUE = relay.QuantizeOp | relay.DequantizeOp | relay.CastOp | relay.RequantizeOp
_FEWEST_ACCUMULATORS = 4
"""For the two terms of a sum, a bias and a shift."""


def _term(value: SSAValue) -> tuple[SSAValue, int] | None:
    """`x` and `d` of `cast(x) * d`, if both are int8."""
    if isinstance(product := value.owner, relay.MultiplyOp) and is_scalar_constant(product.rhs):
        cast, factor = product.lhs.owner, product.rhs.owner
        if isinstance(cast, relay.CastOp) and isinstance(factor, relay.ConstantOp):
            narrow = cast.input_types[0].dtype.name == "int8"
            if narrow and -128 <= (number := factor.array.item()) <= 127:
                return cast.input, number
    return None


@dataclass
class OffloadLayer(RewritePattern):
    config: VtaConfig
    reasons: dict[str, str]
    """Why the layers of these nodes stay on the CPU."""
    kernels: list[list[relay.RelayOp]] = field(default_factory=list)
    kinds: dict[Operation, str] = field(default_factory=dict)
    """What each new requantisation finishes."""
    refused: dict[Operation, str] = field(default_factory=dict)
    """Why these int8 layers stay on the CPU, whether or not they have names."""
    weight_only: WeightOnly = field(default_factory=WeightOnly)

    def _obstacle(self, op: relay.RequantizeOp, layer: Operation) -> str | None:
        types = [t for t in (op.type, *layer.operand_types) if isinstance(t, relay.TensorType)]
        if any(type_.symbols or type_.size == 0 for type_ in types):
            return "its shape is empty, or not fixed"
        if self.config.depth(Memory.ACC) < _FEWEST_ACCUMULATORS:
            return "one output, with its bias and shift, does not fit in SRAM"
        if isinstance(layer, relay.AddOp):
            terms = list(map(_term, layer.operands))
            whole = all(t and relay.tensor_type(t[0]).shape == op.type.shape for t in terms)
            uniform = all(relay.tensor_type(value).size == 1 for value in (op.bias, op.shift))
            return None if whole and uniform else "it is not a sum of two int8 tensors of one shape"
        if not isinstance(layer, relay.ConvOp | relay.MatmulOp) or types[1].dtype.name != "int8":
            return "it is not a product of int8 tensors"
        if not all(is_per_channel(value, layer) for value in (op.bias, op.shift)):
            return "its bias or shift varies within a channel"
        if isinstance(layer, relay.MatmulOp):
            return None if types[2].rank == 2 else "its weights are a batch of matrices"
        if layer.spatial_rank > 2:
            return f"it has {layer.spatial_rank} spatial axes, and VTA's transfers have two"
        if are_patches(layer.windows):
            return None
        taps, area = 1, 1
        for window in layer.windows:
            taps, area = taps * window.kernel, area * window.span
        if taps > self.config.depth(Memory.WGT) or area > self.config.depth(Memory.INP):
            return "one window of it does not fit in SRAM"
        return None

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: relay.RequantizeOp, rewriter: PatternRewriter) -> None:
        names, layer = node_names(op.location), op.acc.owner
        if not isinstance(layer, Operation) or op.result in self.weight_only:
            return
        if why := next(filter(None, map(self.reasons.get, names)), self._obstacle(op, layer)):
            self.reasons |= dict.fromkeys(names, why)
            self.refused[layer] = why
            return
        bias, shift = Tensor(rewriter, op.bias), Tensor(rewriter, op.shift)
        rule, packer = (
            Requantization(bias, shift, op.low.data, op.high.data),
            TilePacker(self.config),
        )
        first, second = (Tensor(rewriter, operand) for operand in layer.operands)
        if isinstance(layer, relay.ConvOp):
            result = packer.conv(first, second, layer.windows, layer.groups.data, rule)
        elif isinstance(layer, relay.MatmulOp):
            result = packer.dense(first, second, rule)
        else:
            terms = filter(None, map(_term, layer.operands))
            result = packer.weighted_sum([(Tensor(rewriter, x), d) for x, d in terms], rule)
        self.kernels.append(packer.kernel)
        self.kinds[packer.kernel[-1]] = layer.name.removeprefix("relay.")
        rewriter.replace(op, [], [result.value])


def _placements(function: func.FuncOp, offload: OffloadLayer) -> list[Placement]:
    """A row for each layer on VTA, and for each other node that does any work."""
    ops = [op for op in function.body.block.ops if isinstance(op, relay.RelayOp)]
    offloaded = {name for op in offload.kinds for name in node_names(op.location)}
    in_kernels = {op for kernel in offload.kernels for op in kernel}
    rows: dict[str | Operation, Placement] = {}
    for op in ops:
        names, kind = node_names(op.location), op.name.removeprefix("relay.")
        if op in offload.kinds:
            first, *others = names or [f"({offload.kinds[op]} {len(rows)})"]
            why = "an int8 layer" + f", with {', '.join(others)}" * bool(others)
            rows[op] = Placement(first, offload.kinds[op], "vta", why)
        elif op.result not in offload.weight_only and not isinstance(op, _GLUE):
            is_layer = op.FUSION is relay.FusionKind.ANCHOR or op in offload.refused
            if not names and is_layer and op not in in_kernels:
                why = offload.refused.get(op) or _why_not(op, kind)
                rows[op] = Placement(f"({kind} {len(rows)})", kind, "cpu", why)
            for name in (name for name in names if name not in offloaded):
                why = offload.reasons.get(name) or _why_not(op, kind)
                if name not in rows or op.FUSION is relay.FusionKind.ANCHOR:
                    rows[name] = Placement(name, kind, "cpu", why)
    return list(rows.values())


def _why_not(op: relay.RelayOp, kind: str) -> str:
    if op.FUSION is relay.FusionKind.MOVEMENT:
        return "it only moves data"
    if isinstance(op, relay.ConvOp | relay.MatmulOp | relay.AddOp | relay.ReluOp):
        return "it is not part of an int8 layer"
    return "VTA runs only convolutions, dense layers and sums"


@dataclass(frozen=True)
class PartitionVtaPass(ModulePass):
    """Make a VTA kernel of each int8 convolution, dense layer and sum, packed into its tiles."""

    name = "relay-partition-vta"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        config = target_of(op).vta or VtaConfig()
        widths = [config.lane_bits(memory) for memory in (Memory.INP, Memory.WGT, Memory.ACC)]
        if widths != [8, 8, 32]:
            raise TargetError(
                "models compile for 8-bit inputs and weights with 32-bit accumulators, and this "
                "VTA has {}, {} and {} bits".format(*widths)
            )
        if LAYERS in op.attributes:
            return
        kept = op.attributes.get(KEPT_ON_CPU)
        entries = kept.data.items() if isinstance(kept, DictionaryAttr) else ()
        offload = OffloadLayer(config, {k: v.data for k, v in entries if isinstance(v, StringAttr)})
        rewrite(op, offload, repeat=False)
        graphs, outliner = public_functions(op), Outliner(op, "vta")
        for graph in graphs:
            erase_unused(graph.body.block)
        set_layers(op, [row for graph in graphs for row in _placements(graph, offload)])
        for kernel in offload.kernels:
            if isinstance(caller := kernel[-1].parent_op(), func.FuncOp) and caller in graphs:
                outliner.outline(kernel, caller)
