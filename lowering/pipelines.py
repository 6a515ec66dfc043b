"""The whole lowering, as one list of passes for each level."""

import enum
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, cast

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from stepwell.dialects import relay, te, tir, vta
from stepwell.dialects.limits import check_limits
from stepwell.dialects.module import (
    BACKENDS,
    PARAMS,
    TARGET,
    functions,
    is_private,
    names_attribute,
    public_functions,
    target_of,
)
from stepwell.dialects.relay.graphs import needs_inlining
from stepwell.dialects.text import default_context, print_module
from stepwell.dialects.tir.gpu import GPU_KERNEL, gpu_loops_in
from stepwell.dialects.verify import verify_module
from stepwell.lowering.generate_external import GenerateExternalPass
from stepwell.lowering.host import is_fused, is_graph
from stepwell.lowering.llvm.emit import EmitLlvmPass
from stepwell.lowering.loops.add_stages import AddStagesPass
from stepwell.lowering.relay_to_te import RelayToTePass
from stepwell.lowering.schedules.default import DefaultSchedulePass
from stepwell.lowering.signatures import holds_stages
from stepwell.lowering.te_to_tir import TeToTirPass
from stepwell.lowering.vta.handles import BindHandlesPass
from stepwell.lowering.vta.runtime_calls import RuntimeCallsPass
from stepwell.passes.gpu.expand_vthreads import ExpandVthreadsPass
from stepwell.passes.gpu.insert_barriers import InsertBarriersPass
from stepwell.passes.gpu.lower_allreduce import LowerAllreducePass
from stepwell.passes.gpu.prefetch_tiles import PrefetchTilesPass
from stepwell.passes.gpu.split_kernels import SplitKernelsPass
from stepwell.passes.gpu.unify_threads import UnifyThreadsPass
from stepwell.passes.gpu.verify_launches import VerifyLaunchesPass
from stepwell.passes.relay.apply_tuning import ApplyTuningPass, Tuning
from stepwell.passes.relay.cse import CsePass
from stepwell.passes.relay.dce import DcePass
from stepwell.passes.relay.expand_conv_transpose import ExpandConvTransposePass
from stepwell.passes.relay.external_backends import find_backend
from stepwell.passes.relay.fold_constants import FoldConstantsPass
from stepwell.passes.relay.fold_pads import FoldPadsPass
from stepwell.passes.relay.fold_scales import FoldScalesPass
from stepwell.passes.relay.fuse_chains import FuseChainsPass
from stepwell.passes.relay.fuse_ops import FuseOpsPass
from stepwell.passes.relay.gradient import GradientPass
from stepwell.passes.relay.hoist_epilogues import HoistEpiloguesPass
from stepwell.passes.relay.inline import InlineGraphsPass
from stepwell.passes.relay.integer_products import IntegerProductsPass
from stepwell.passes.relay.join_in_place import JoinInPlacePass
from stepwell.passes.relay.lift_weights import LiftWeightsPass
from stepwell.passes.relay.match_patterns import MatchPatternsPass
from stepwell.passes.relay.merge_regions import MergeRegionsPass
from stepwell.passes.relay.pack_dots import PackDotsPass
from stepwell.passes.relay.pack_layouts import PackLayoutsPass
from stepwell.passes.relay.partition_vta import PartitionVtaPass
from stepwell.passes.relay.plan_memory import PlanMemoryPass
from stepwell.passes.relay.propagate_layouts import PropagateLayoutsPass
from stepwell.passes.relay.quantize.calibrate import CalibratePass, Calibration
from stepwell.passes.relay.quantize.realize import QuantizePass
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.passes.relay.quantize.sink_dequantize import SinkDequantizePass
from stepwell.passes.relay.recognize_attention import RecognizeAttentionPass
from stepwell.passes.relay.recognize_gelu import RecognizeGeluPass
from stepwell.passes.relay.recognize_norms import RecognizeNormsPass
from stepwell.passes.relay.simplify_inference import SimplifyInferencePass
from stepwell.passes.relay.sink_transposes import SinkTransposesPass
from stepwell.passes.relay.use_winograd import UseWinogradPass
from stepwell.passes.relay.weight_values import WeightReadingPass
from stepwell.passes.relay.widen_halves import WidenHalvesPass
from stepwell.passes.set_target import SetTargetPass
from stepwell.passes.te.inline import InlinePass
from stepwell.passes.tir.bind_symbols import BindSymbolsPass
from stepwell.passes.tir.check_bounds import CheckBoundsPass
from stepwell.passes.tir.contract import ContractPass
from stepwell.passes.tir.expand_math import ExpandMathPass
from stepwell.passes.tir.flatten import FlattenPass
from stepwell.passes.tir.outline_parallel import OutlineParallelPass
from stepwell.passes.tir.partition_loops import PartitionLoopsPass
from stepwell.passes.tir.place_storage import PlaceStoragePass
from stepwell.passes.tir.scopes import is_in_sram, is_parallel_loop
from stepwell.passes.tir.simplify import SimplifyPass
from stepwell.passes.tir.vectorize import VectorizePass
from stepwell.passes.vta.allocate_sram import AllocateSramPass
from stepwell.passes.vta.claim_sram import ClaimSramPass
from stepwell.passes.vta.expand_threads import ExpandThreadsPass
from stepwell.passes.vta.fold_loops import FoldLoopsPass
from stepwell.passes.vta.insert_syncs import InsertSyncsPass
from stepwell.passes.vta.insert_tokens import InsertTokensPass
from stepwell.passes.vta.recognize_alu import RecognizeAluPass
from stepwell.passes.vta.recognize_dma import RecognizeDmaPass
from stepwell.passes.vta.recognize_gemm import RecognizeGemmPass
from stepwell.passes.vta.refresh_output import RefreshOutputPass
from stepwell.passes.vta.reuse_accumulators import ReuseAccumulatorsPass
from stepwell.passes.vta.specialize_kernels import SpecializeKernelsPass
from stepwell.reference import Weights
from stepwell.support.errors import InternalError, IRError, StepwellError, TargetError, suggest
from stepwell.targets.composite import split_target
from stepwell.targets.history import History
from stepwell.targets.target import CpuTarget, parse_target


class Level(enum.IntEnum):
    RELAY = enum.auto()
    FUSED = enum.auto()
    TE = enum.auto()
    TIR = enum.auto()
    VTA = enum.auto()
    """Only code for that accelerator stops here."""
    LOW_TIR = enum.auto()
    LLVM = enum.auto()


class Step(NamedTuple):
    run: ModulePass
    from_level: int | None = None
    """The lowest optimisation level that runs it; None if nothing compiles without it."""
    otherwise: ModulePass | None = None
    """What must run in its place when it is off."""

    def suits(self, target: CpuTarget | None) -> bool:
        """A pass with "vta" or "gpu" in its name is only for those."""
        words, gpu = self.run.name.split("-"), target and target.gpu
        if "vta" in words:
            return bool(target and target.vta)
        return bool(gpu) if "gpu" in words else not (gpu and isinstance(self.run, _FOR_CPUS))


_FOR_CPUS = (RecognizeAttentionPass, PackDotsPass, UseWinogradPass, JoinInPlacePass, FuseChainsPass)
"""They rely on a CPU's caches or instructions, or would misalign a GPU's vectors."""
_TO_ONE_GRAPH = Step(InlineGraphsPass())
_TO_INTEGERS = Step(IntegerProductsPass())
"""An accelerator has a scheme of its own, which `relay-calibrate` moves a quantised model to."""
_TO_LAYERS = [
    Step(WidenHalvesPass()),
    Step(SimplifyInferencePass()),
    Step(FoldConstantsPass(), 1),
    Step(CsePass(), 1),
    Step(SinkTransposesPass(), 1),  # they would part pads and scales from their convolutions
    Step(FoldPadsPass(), 1),
    Step(FoldScalesPass(), 3),  # before layouts, which would hide the channels
    Step(ExpandConvTransposePass(), 2),
]
"""Quantisation needs all of these, so that its result does not depend on the level."""
_TO_INT8 = [Step(CalibratePass()), Step(QuantizePass()), Step(SinkDequantizePass())]
"""These run only for an accelerator, or on request."""

STEPS: dict[Level, Sequence[Step]] = {
    Level.FUSED: [
        _TO_ONE_GRAPH,
        _TO_INTEGERS,  # before anything is folded into the weights
        *_TO_LAYERS,
        *_TO_INT8,
        Step(PartitionVtaPass()),
        Step(RecognizeGeluPass(), 2),
        Step(RecognizeNormsPass(), 2),
        Step(MatchPatternsPass()),  # only on request, and before any product is packed
        Step(MergeRegionsPass(), 1),
        Step(RecognizeAttentionPass(), 2),
        Step(HoistEpiloguesPass(), 2),  # after those three, whose forms it would hide
        Step(PackDotsPass(), 2),
        Step(PackLayoutsPass(), 2),
        Step(PropagateLayoutsPass(), 2),
        Step(UseWinogradPass(), 3),
        Step(FoldConstantsPass(), 1),
        Step(CsePass(), 1),  # two consumers may each have packed one tensor
        Step(DcePass(), 1),
        Step(LiftWeightsPass()),  # after every pass that adds work on weights
        Step(JoinInPlacePass(), 2),
        Step(FuseOpsPass(), 1, otherwise=FuseOpsPass(max_ops=1)),
        Step(FuseChainsPass(), 3),
    ],
    Level.TE: [
        Step(ApplyTuningPass()),  # only on request
        Step(GenerateExternalPass()),
        Step(RelayToTePass()),
        Step(DefaultSchedulePass(), 0),
    ],
    Level.TIR: [
        Step(PlanMemoryPass(), 1),  # this late, so that editing the graph cannot outdate the plan
        Step(AddStagesPass()),
        Step(InlinePass()),
        Step(TeToTirPass()),
        Step(SimplifyPass(), 0),
        Step(PartitionLoopsPass(), 1),
        Step(SimplifyPass(), 1),
    ],
    Level.VTA: [
        Step(ClaimSramPass()),
        Step(ReuseAccumulatorsPass()),
        Step(RecognizeDmaPass()),
        Step(RecognizeGemmPass()),
        Step(RecognizeAluPass()),  # last, since it takes every store to an accumulator
        Step(RefreshOutputPass()),
        Step(ExpandThreadsPass(), 0, otherwise=ExpandThreadsPass(most_copies=1)),
        Step(SpecializeKernelsPass()),  # once it is known how many copies each buffer has
        Step(FoldLoopsPass()),
        Step(InsertSyncsPass()),
        Step(AllocateSramPass()),
        Step(InsertTokensPass()),
    ],
    Level.LOW_TIR: [
        Step(CheckBoundsPass(), 0),  # only on request, and while each axis has its own index
        Step(ExpandVthreadsPass()),
        Step(UnifyThreadsPass()),
        Step(LowerAllreducePass()),
        Step(PrefetchTilesPass(), 1),
        Step(FlattenPass()),
        Step(SimplifyPass(), 0),  # digits rejoin, which shows the vectoriser what is contiguous
        Step(InsertBarriersPass()),
        Step(VectorizePass(), 0),
        Step(ExpandMathPass(), 0),
        Step(ContractPass(), 1),
        Step(PlaceStoragePass()),  # while parallel loops are still loops
        Step(BindHandlesPass()),  # once every buffer is a view of an argument
        Step(RuntimeCallsPass()),
        Step(BindSymbolsPass()),  # before outlining, which then captures them
        Step(OutlineParallelPass()),
        Step(SplitKernelsPass()),
        Step(VerifyLaunchesPass()),
    ],
    Level.LLVM: [Step(EmitLlvmPass())],
}

_ALL_STEPS = [step for steps in STEPS.values() for step in steps]
PASSES = {
    p.name: type(p) for p in [SetTargetPass(), GradientPass(), *(step.run for step in _ALL_STEPS)]
}


class Observer:
    """Watches a lowering. It must not change the module."""

    def before_pass(self, step: ModulePass, module: ModuleOp) -> None:
        pass

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        pass

    def at_level(self, level: Level, module: ModuleOp) -> None:
        """Called for the level that the module starts at, and for each that it reaches."""

    def looks_below_te(self) -> bool:
        """If no observer does, a build may tell them nothing more, and compile kernels apart."""
        return True


@dataclass(frozen=True)
class Options:
    target: str | None = None
    """None keeps the target that the module names. Back ends in it move to `backends`."""
    opt_level: int = 3
    disabled: frozenset[str] = frozenset()
    check_bounds: bool = False
    extra_passes: tuple[tuple[Level, ModulePass], ...] = field(default=(), repr=False)
    """Each runs on IR of its level, before the passes that lead on from there."""
    observers: tuple[Observer, ...] = field(default=(), repr=False)
    quantization: Quantization | None = None
    """None leaves the graph in float, unless the target is an accelerator."""
    weights: Weights = field(default_factory=dict, repr=False)
    """For calibration, and for the passes that choose by their values."""
    history: History | None = field(default=None, repr=False)
    """The tuning records to apply."""
    cache: bool = field(default=True, repr=False)
    """Whether a build may use the user's kernel cache."""
    jobs: int | None = field(default=None, repr=False)
    """The most cores that a build may use; by default all."""
    backends: tuple[str, ...] = ()
    """Those that are offered the graph."""

    def __post_init__(self) -> None:
        if self.target is not None:
            backends, cpu = split_target(self.target)
            parse_target(cpu)
            object.__setattr__(self, "target", cpu)
            object.__setattr__(self, "backends", backends or self.backends)
        for name in self.backends:
            find_backend(name)
        if self.opt_level not in range(4):
            raise StepwellError(f"the optimisation level must be 0 to 3, not {self.opt_level!r}")
        if self.jobs is not None and self.jobs < 1:
            raise StepwellError(f"the number of jobs must be at least 1, not {self.jobs}")
        optional = {step.run.name for step in _ALL_STEPS if step.from_level is not None}
        for name in sorted(self.disabled - optional):
            if name in PASSES:
                raise StepwellError(
                    f"pass '{name}' cannot be disabled: nothing compiles without it"
                )
            raise StepwellError(
                f"unknown pass '{name}'" + suggest(name, sorted(optional), list_up_to=99)
            )

    def for_module(self, module: ModuleOp) -> "Options":
        """These options, with what the module's target implies."""
        target = target_of(module) if self.target is None else parse_target(self.target)
        if target.vta is None:
            return self if target.gpu is None else replace(self, target=target.text)
        return replace(self, target=target.text, quantization=self.quantization or Quantization())

    @property
    def is_for_vta(self) -> bool:
        return self.target is not None and parse_target(self.target).vta is not None

    @property
    def uses_winograd(self) -> bool:
        return any(isinstance(step, UseWinogradPass) for step in self.passes_to(Level.FUSED))

    def quantizing_passes(self) -> Iterator[ModulePass]:
        """The passes from float Relay to quantised Relay, whose results the rest must keep."""
        yield _TO_ONE_GRAPH.run
        if not self.is_for_vta:
            yield _TO_INTEGERS.run
        if self.quantization is not None:
            calibration = Calibration(settings=self.quantization, weights=self.weights)
            for step in (*_TO_LAYERS, *_TO_INT8):
                yield calibration if isinstance(step.run, CalibratePass) else step.run

    def partitioning_passes(self) -> Iterator[ModulePass]:
        """The passes from Relay to Relay in which the back ends have their regions."""
        for step in self.passes_to(Level.FUSED):
            yield step
            if isinstance(step, MatchPatternsPass):
                break
        yield from (s for s in self.passes_to(Level.FUSED) if isinstance(s, MergeRegionsPass))

    def passes_to(self, level: Level) -> Iterator[ModulePass]:
        """The passes from the level before."""
        yield from (extra for where, extra in self.extra_passes if where == level - 1)
        steps, target = STEPS[level], None if self.target is None else parse_target(self.target)
        if level is Level.FUSED:
            yield from self.quantizing_passes()
            rest = steps[steps.index(_TO_INT8[-1]) + 1 :]
            steps = rest if self.quantization else [*_TO_LAYERS, *rest]
        for run, from_level, otherwise in (step for step in steps if step.suits(target)):
            if isinstance(run, CheckBoundsPass) and not self.check_bounds:
                continue
            if isinstance(run, MatchPatternsPass):
                if self.backends:
                    yield MatchPatternsPass(self.backends)
            elif isinstance(run, ApplyTuningPass):
                if self.history is not None:
                    yield Tuning(algorithms=self.uses_winograd, history=self.history)
            elif from_level is None or (
                self.opt_level >= from_level and run.name not in self.disabled
            ):
                yield run
            elif otherwise is not None:
                yield otherwise


def level_of(module: ModuleOp) -> Level:
    """The level of the module's least lowered part."""
    if any(isinstance(op, tir.LlvmOp) for op in module.ops):
        return Level.LLVM
    if any(is_graph(function) and not is_fused(function) for function in functions(module)):
        return Level.RELAY
    if any(is_private(function) and needs_inlining(function) for function in functions(module)):
        return Level.RELAY
    level = Level.LOW_TIR
    for function in functions(module):
        types = (*function.function_type.inputs, *function.function_type.outputs)
        if any(isinstance(type_, relay.TensorType) for type_ in types):
            scheduled = holds_stages(function) and any(
                isinstance(op, te.ScheduleOp) for op in function.walk()
            )
            level = min(level, Level.TE if scheduled or is_graph(function) else Level.FUSED)
    placed = [PARAMS in function.attributes for function in public_functions(module)]
    if not placed or not all(placed) or any(map(_is_above_low_tir, module.walk())):
        buffers = [op for op in module.walk() if isinstance(op, vta.SramOp) or is_in_sram(op)]
        allocated = buffers and all("at" in op.properties for op in buffers)
        return min(level, Level.VTA if allocated else Level.TIR)
    return level


def _is_above_low_tir(op: Operation) -> bool:
    if isinstance(op, func.FuncOp) and target_of(cast(ModuleOp, op.parent_op())).gpu:
        return GPU_KERNEL not in op.attributes and bool(gpu_loops_in(op))
    return is_parallel_loop(op) or op.dialect_name() == "vta"


class Descent:
    """A module on its way down from whatever level it is at. It is lowered in place."""

    def __init__(self, module: ModuleOp, options: Options, level: Level | None = None) -> None:
        check_limits(module)
        self.module, self.options = module, options.for_module(module)
        self.level, self._original = level or level_of(module), module.clone()
        if (target := self.options.target) is not None:
            if self.level is Level.LLVM and parse_target(target) != target_of(module):
                raise TargetError(f"the module is already LLVM IR for '{target_of(module).text}'")
            SetTargetPass(target).apply(default_context(), module)
        self._check_vta(self.level)
        for name in options.backends if self.level > Level.RELAY else ():
            if name not in (names_attribute(module, BACKENDS) or ()):
                raise TargetError(
                    f"back end '{name}' needs a Relay graph, and this module is lower"
                )
        if options.check_bounds and self.level > Level.VTA:
            raise IRError("bounds can be checked only from TIR or above, and this module is lower")
        self._announce()

    def go_to(self, until: Level) -> None:
        self._check_vta(until)
        while self.level < until:
            self.level = Level(self.level + 1)
            for step in self.options.passes_to(self.level):
                run_pass(step, self.module, self.options, self._original)
            self._announce()

    def _check_vta(self, level: Level) -> None:
        if level is Level.VTA and not self.options.is_for_vta:
            found = target_of(self.module).text
            raise TargetError(f"the vta level needs the target vta, not '{found}'")

    def _announce(self) -> None:
        if self.options.is_for_vta or self.level is not Level.VTA:
            for observer in self.options.observers:
                observer.at_level(self.level, self.module)


def lower(module: ModuleOp, until: Level, options: Options) -> None:
    """Take the module from whatever level it is at to `until`."""
    if until is Level.VTA and options.target is None and TARGET not in module.attributes:
        options = replace(options, target="vta")
    Descent(module, options).go_to(until)


def run_pass(step: ModulePass, module: ModuleOp, options: Options, original: ModuleOp) -> None:
    """Apply one pass under the observers. `original` is the reproducer if one of ours fails."""
    ours = type(step) in PASSES.values() or isinstance(step, Calibration | Tuning)
    for observer in options.observers:
        observer.before_pass(step, module)
    try:
        if isinstance(step, WeightReadingPass):
            step.apply_with(module, options.weights)
        else:
            step.apply(default_context(), module)
    except Exception as error:
        if isinstance(error, StepwellError) or not ours:
            raise
        raise internal_error(step.name, error, original, f"{options}") from error
    if not ours:
        try:
            verify_module(module)
        except IRError as error:
            raise IRError(f"pass '{step.name}' left invalid IR: {error}") from None
    for observer in options.observers:
        observer.after_pass(step, module)


def internal_error(name: str, error: Exception, module: ModuleOp, settings: str) -> InternalError:
    """Write a reproducer, and return the error that points to it."""
    with tempfile.NamedTemporaryFile(
        "w", prefix="stepwell-bug-", suffix=".mlir", delete=False
    ) as file:
        file.write(f"// Pass {name} fails on the way down from this module, with {settings}\n")
        file.write(print_module(module, locations=True))
    return InternalError(
        f"internal error in pass '{name}': {type(error).__name__}: {str(error)[:300]}\n"
        f"This is a bug in Stepwell. The file {file.name} reproduces it."
    )


@dataclass(frozen=True)
class _Pipeline(ModulePass):
    until: ClassVar[Level]
    target: str | None = None
    """By default the one that the module names, or else this CPU."""
    opt_level: int = 3
    """From 0 to 3."""
    check_bounds: bool = False
    """Run `tir-check-bounds` on the way to low TIR."""
    calibration: str | None = None
    """A file of samples, with which the graph is quantised for any target."""
    records: str | None = None
    """A file of tuning records."""

    def options(self) -> Options:
        settings = None if self.calibration is None else Quantization(self.calibration)
        return Options(
            self.target,
            self.opt_level,
            check_bounds=self.check_bounds,
            quantization=settings,
            history=None if self.records is None else History.read(self.records),
        )

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        lower(op, self.until, self.options())


class ToFused(_Pipeline):
    """Optimise the Relay graph, and group its ops into kernels."""

    name = "to-fused"
    until = Level.FUSED


class ToTe(_Pipeline):
    """Lower to tensor expressions with schedules."""

    name = "to-te"
    until = Level.TE


class ToTir(_Pipeline):
    """Lower to loops over buffers."""

    name = "to-tir"
    until = Level.TIR


class ToVta(_Pipeline):
    """Lower to VTA's instructions among loops. The target is by default vta."""

    name = "to-vta"
    until = Level.VTA


class ToLowTir(_Pipeline):
    """Lower to flat, vectorised loops with their storage placed, ready for `emit-llvm`."""

    name = "to-low-tir"
    until = Level.LOW_TIR


PIPELINES: dict[str, type[ModulePass]] = {
    p.name: p for p in (ToFused, ToTe, ToTir, ToVta, ToLowTir)
}
