"""Finding the first pass and the first kernel that change a model's answer.

Relay is evaluated by the reference after each pass. Below it, the model is compiled with only the
first few optional passes, which brackets the one that spoils it. If it is wrong with none of them,
evaluating the kernel's tensor expressions tells its operators' definitions from what follows.
"""

import bisect
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell._building import build
from stepwell.dialects import relay
from stepwell.dialects.module import BACKEND, functions, string_attribute
from stepwell.dialects.types import Array
from stepwell.dialects.verify import verify_module
from stepwell.lowering.generate_external import GenerateExternalPass
from stepwell.lowering.pipelines import STEPS, Level, Observer, Options, lower, run_pass
from stepwell.lowering.relay_to_te import RelayToTePass
from stepwell.passes.relay.fuse_ops import FuseOpsPass
from stepwell.passes.relay.quantize.selection import is_quantized
from stepwell.passes.tir.check_bounds import CheckBoundsPass
from stepwell.runtime.ndarray import Device
from stepwell.support.errors import IRError, RunError
from stepwell.tools.checking.compare import difference, noise_of
from stepwell.tools.checking.graphs import Sample, calls_of, first_departure
from stepwell.tools.checking.isolation import Run, run_isolated
from stepwell.tools.checking.rounding import with_nudged_scales
from stepwell.tools.checking.stages import run_stages

_OPTIONAL = {
    step.run.name for steps in STEPS.values() for step in steps if step.from_level is not None
} - {CheckBoundsPass.name}
_VARIANTS = 4


def _nudged(sample: Sample, seed: int) -> Sample:
    """The sample with each non-zero float input moved by one unit in its last place."""
    generator = np.random.default_rng(seed)

    def nudge(x: Array) -> Array:
        moved = np.nextafter(x, generator.choice([-np.inf, np.inf], x.shape).astype(x.dtype))
        return np.where(np.isfinite(x) & (x != 0), moved, x)

    return Sample([nudge(x) if x.dtype.kind == "f" else x for x in sample.inputs], sample.weights)


def _variant(module: ModuleOp, sample: Sample, seed: int) -> list[Array]:
    """Outputs that differ from the reference's only as rounding could make them."""
    if is_quantized(module):
        return sample.evaluate(with_nudged_scales(module, seed))
    return _nudged(sample, seed).evaluate(module)


def _variants(module: ModuleOp, sample: Sample) -> Iterator[list[Array]]:
    """Other inputs may give sizes that do not fit, or keep a loop with no limit from ending."""
    if not any(isinstance(op, relay.LoopOp) and op.limit is None for op in module.walk()):
        for seed in range(_VARIANTS):
            with contextlib.suppress(RunError):
                yield _variant(module, sample, seed)


@dataclass(frozen=True)
class Fault:
    pass_name: str
    evidence: str
    call: relay.CallOp | None


class _RelaySteps(Observer):
    def __init__(self) -> None:
        self.modules: list[tuple[str, ModuleOp]] = []

    def after_pass(self, step: ModulePass, module: ModuleOp) -> None:
        self.modules.append((step.name, module.clone()))


class Checker:
    """`module` is Relay, fused or not, and is left as it is."""

    def __init__(
        self,
        module: ModuleOp,
        sample: Sample,
        options: Options,
        tolerance: float,
        device: Device | None = None,
    ) -> None:
        self._original, self._sample, self._tolerance = module, sample, tolerance
        self._device = device
        self.expected = sample.evaluate(module)
        variants = [self.expected, *_variants(module, sample)]
        self._noise = list(map(noise_of, self.expected, zip(*variants, strict=True)))
        self._fused, self._relay = module.clone(), _RelaySteps()
        lower(self._fused, Level.FUSED, replace(options, observers=(self._relay,)))
        levels = (level for level in Level if level > Level.FUSED)
        self._steps = [step for level in levels for step in options.passes_to(level)]
        self._optional = [k for k, step in enumerate(self._steps) if step.name in _OPTIONAL]
        self._runs: dict[int, Run] = {}

    def differences(self, outputs: Sequence[Array]) -> dict[int, str]:
        """What is wrong with each output that is."""
        compared = enumerate(zip(outputs, self.expected, self._noise, strict=True))
        texts = {k: difference(a, b, self._tolerance, noise) for k, (a, b, noise) in compared}
        return {k: text for k, text in texts.items() if text}

    def is_wrong(self, run: Run) -> bool:
        return run.failure is not None or bool(self.differences(run.outputs))

    def run(self, optional: int | None = None) -> Run:
        """Compile and run, with only the first `optional` optional passes below Relay."""
        count = len(self._optional) if optional is None else optional
        if count not in self._runs:
            self._runs[count] = self._compile_and_run(self._fused, self._steps_with(count))
        return self._runs[count]

    def _steps_with(self, optional: int) -> list[ModulePass]:
        return [step for k, step in enumerate(self._steps) if k not in self._optional[optional:]]

    def _compile_and_run(self, fused: ModuleOp, steps: Sequence[ModulePass]) -> Run:
        built = build(fused.clone(), self._sample.weights, _Exactly(steps=tuple(steps)))
        return run_isolated(built.load(), self._sample.inputs, self._device)

    def diagnose(self) -> Fault:
        """Only for a model whose full build is wrong."""
        if fault := self._relay_fault():
            return fault
        if self.is_wrong(self.run(0)):
            return self._required_fault()
        # Later passes keep a wrong rewrite's meaning, so what is once wrong stays wrong.
        count = bisect.bisect_left(
            range(len(self._optional)), True, lo=1, key=lambda n: self.is_wrong(self.run(n))
        )
        position = self._optional[count - 1]
        name, before = self._steps[position].name, self._steps[position - 1].name
        return Fault(
            name,
            f"the code is right if optional passes stop after {before}, and wrong with this one; "
            "the fault is in it, or in how a required pass treats its result",
            self._first_call(self._fused, self.run(count)),
        )

    def _relay_fault(self) -> Fault | None:
        if not (wrong := self._wrong_in_reference(self._fused)):
            return None
        name = next(name for name, m in self._relay.modules if self._wrong_in_reference(m))
        try:
            call = first_departure(
                self._original, self._fused, self._sample, wrong, self._tolerance
            )
        except IRError:
            call = None
        return Fault(name, "the reference's own answer changes when this pass has run", call)

    def _wrong_in_reference(self, module: ModuleOp) -> list[int]:
        try:
            verify_module(module)
        except IRError:
            return list(range(len(self.expected)))
        return list(self.differences(self._sample.evaluate(module)))

    def _spoils(self, fused: ModuleOp, results: Sequence[Sequence[Array]]) -> bool:
        """Whether the answer is wrong if the reference carries on from these calls' results.

        Comparing the results themselves would count spare lanes, whose values are unspecified.
        """
        return bool(self.differences(self._sample.evaluate(fused, given=results)))

    def _first_call(self, fused: ModuleOp, run: Run) -> relay.CallOp | None:
        position = bisect.bisect_left(
            range(len(run.results)), True, key=lambda k: self._spoils(fused, run.results[: k + 1])
        )
        return calls_of(fused)[position] if position < len(run.results) else None

    def _required_fault(self) -> Fault:
        call = self._first_call(self._fused, self.run(0))
        if call is not None and (backend := string_attribute(call.function, BACKEND)):
            evidence = f"the code that back end '{backend}' gave does not compute what it matched"
            return Fault(GenerateExternalPass.name, evidence, call)
        defined = None if call is None else self._is_defined_rightly(call)
        if defined is False:
            op = self._wrong_op()
            named = "" if op is None else f"; see the definition of {op}"
            evidence = f"the kernel's tensor expressions are wrong before any is lowered{named}"
            return Fault(RelayToTePass.name, evidence, call)
        suspects = [n for n in self._effective() if not (defined and n == RelayToTePass.name)]
        evidence = (
            "the code is wrong with every optional pass below Relay off, and this is the first "
            f"that is not cleared; it cannot be told apart from {', '.join(suspects[1:])} or LLVM"
        )
        return Fault(suspects[0], evidence, call)

    def _is_defined_rightly(self, call: relay.CallOp) -> bool | None:
        """None if the kernel's tensor expressions cannot be evaluated."""
        earlier = self.run(0).results[: calls_of(self._fused).index(call)]
        arguments = self._sample.evaluate(self._fused, call.operands, earlier)
        run_pass(RelayToTePass(), module := self._fused.clone(), Options(), self._fused)
        kernel = next(f for f in functions(module) if f.sym_name == call.function.sym_name)
        try:
            return not self._spoils(self._fused, [*earlier, run_stages(kernel, arguments)])
        except IRError:
            return None

    def _wrong_op(self) -> str | None:
        """The first op that spoils the answer when each has a kernel of its own."""
        for (_, before), (name, _) in itertools.pairwise(self._relay.modules):
            if name == FuseOpsPass.name:
                run_pass(FuseOpsPass(max_ops=1), module := before.clone(), Options(), before)
                run = self._compile_and_run(module, self._steps_with(0))
                if call := self._first_call(module, run):
                    return str([op.name for op in call.function.body.ops][-2])
        return None

    def _effective(self) -> Iterator[str]:
        """The required passes that change this module."""
        module = self._fused.clone()
        for step in self._steps_with(0):
            before = module.clone()
            run_pass(step, module, Options(), self._fused)
            if step.name != CheckBoundsPass.name and not module.is_structurally_equivalent(before):
                yield step.name


@dataclass(frozen=True)
class _Exactly(Options):
    """Options that run these passes, and no others."""

    steps: tuple[ModulePass, ...] = ()

    def passes_to(self, level: Level) -> Iterator[ModulePass]:
        return iter(self.steps if level is Level.LLVM else ())
