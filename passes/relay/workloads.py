"""The distinct kernels of a fused model, as tuning knows them."""

import hashlib
from dataclasses import dataclass

from xdsl.dialects.builtin import ModuleOp, StringAttr
from xdsl.dialects.func import FuncOp

from stepwell.dialects import relay
from stepwell.dialects.anonymous import anonymous_text
from stepwell.dialects.external import is_external
from stepwell.dialects.locations import describe
from stepwell.dialects.module import (
    DEVICE,
    KNOBS,
    functions,
    is_private,
    public_functions,
    target_of,
)
from stepwell.dialects.symbols import symbols_in
from stepwell.dialects.types import format_shape
from stepwell.passes.relay.algorithms import Convolution, Tile
from stepwell.support.errors import ScheduleError
from stepwell.targets.knobs import Knobs, Value, format_knobs, format_value
from stepwell.targets.records import Workload
from stepwell.targets.target import CpuTarget

ALGORITHM = "algorithm"
"""The knob that is `direct`, or the size of Winograd's tile. The others are the schedule's."""


def algorithm_value(tile: Tile) -> Value:
    return tile or "direct"


@dataclass(frozen=True)
class KernelSite:
    """A kernel that tuning can change, and its calls."""

    kernel: FuncOp
    calls: list[relay.CallOp]
    workload: Workload
    switchable: bool
    """Whether it has the knob `algorithm`."""

    @property
    def weight_positions(self) -> list[int]:
        """The arguments that are parameters of the model in every call."""
        columns = zip(*(call.operands for call in self.calls), strict=True)
        return [
            position
            for position, values in enumerate(columns)
            if all(isinstance(value.owner, relay.ParamOp) for value in values)
        ]


def prepare_of(module: ModuleOp) -> relay.PrepareOp | None:
    return next((op for op in module.ops if isinstance(op, relay.PrepareOp)), None)


def _name(kernel: FuncOp) -> str:
    ops = [op for op in kernel.body.ops if isinstance(op, relay.RelayOp) and op.operands]
    anchors = [op for op in ops if op.FUSION is relay.FusionKind.ANCHOR] or ops
    words = "+".join(op.name.partition(".")[2] for op in anchors[:3])
    source, result = anchors[0].input_types[0], relay.tensor_type(anchors[-1].result)
    return f"{words} {format_shape(source.shape)} to {format_shape(result.shape)}"


def _open_kernels(module: ModuleOp) -> dict[FuncOp, list[relay.CallOp]]:
    """Those that the compiler schedules, with all their calls, in branches and loops too."""
    on_device, calls = target_of(module).vta is not None, dict[FuncOp, list[relay.CallOp]]()
    kernels = {f.sym_name.data: f for f in functions(module) if _is_open(f, on_device)}
    for op in (op for graph in public_functions(module) for op in graph.walk()):
        if isinstance(op, relay.CallOp) and (name := op.callee.string_value()) in kernels:
            calls.setdefault(kernels[name], []).append(op)
    return calls


def symbolic_kernels(module: ModuleOp) -> list[FuncOp]:
    """These have no one time to measure, so they are not among the sites."""
    return list(filter(symbols_in, _open_kernels(module)))


def kernel_sites(module: ModuleOp, *, algorithms: bool = True) -> list[KernelSite]:
    """In the order of first use. With an accelerator, only its own kernels."""
    prepare, sites = prepare_of(module), []
    for kernel, own in _open_kernels(module).items():
        if symbols_in(kernel):
            continue
        conv = Convolution.of(kernel) if algorithms else None
        switchable = conv is not None and all(conv.source_of(call, prepare) for call in own)
        digest = hashlib.sha256(f"{switchable} {anonymous_text(kernel)}".encode()).hexdigest()
        sites.append(KernelSite(kernel, own, Workload(digest[:32], _name(kernel)), switchable))
    return sites


def _is_open(kernel: FuncOp, on_device: bool) -> bool:
    """Knobs or stages that the user wrote are left as they are."""
    ops = list(kernel.body.ops)[:-1]
    if KNOBS in kernel.attributes or is_external(kernel):
        return False
    if on_device != (DEVICE in kernel.attributes):
        return False
    plain = is_private(kernel) and all(isinstance(op, relay.RelayOp) for op in ops)
    return plain and any(op.operands for op in ops)


def set_knobs(kernel: FuncOp, knobs: Knobs) -> None:
    """Hand the schedule its own."""
    if own := {name: value for name, value in knobs.items() if name != ALGORITHM}:
        kernel.attributes[KNOBS] = StringAttr(format_knobs(own))


def new_algorithm(
    kernel: FuncOp, knobs: Knobs, switchable: bool, target: CpuTarget
) -> tuple[Convolution, Tile] | None:
    """What the knobs switch to; None if they leave the algorithm as it is."""
    if (wanted := knobs.get(ALGORITHM)) is None:
        return None
    if not switchable or (conv := Convolution.of(kernel)) is None:
        raise ScheduleError(f"{describe(kernel)}: has no choice of algorithm")
    choices = {algorithm_value(tile): tile for tile in (*conv.choices(target), conv.tile)}
    if wanted not in choices:
        raise ScheduleError(
            f"{describe(kernel)}: knob '{ALGORITHM}' cannot be {format_value(wanted)}; "
            f"expected one of: {' '.join(map(format_value, choices))}"
        )
    return None if choices[wanted] == conv.tile else (conv, choices[wanted])
