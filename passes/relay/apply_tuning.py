"""Give each kernel the algorithm and the knobs that tuning found for it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell.dialects.module import target_of
from stepwell.passes.relay.dce import DcePass
from stepwell.passes.relay.workloads import (
    kernel_sites,
    new_algorithm,
    prepare_of,
    set_knobs,
    symbolic_kernels,
)
from stepwell.support.errors import StepwellError
from stepwell.targets.history import History


class Coverage(NamedTuple):
    """How many of a model's kernels the records speak of."""

    kernels: int
    tuned: int
    unbeaten: int
    """These have records, but none was confirmed to beat the default."""
    symbolic: int
    """These are not among `kernels`."""

    def __str__(self) -> str:
        matched = f"tuning records matched {self.tuned + self.unbeaten} of {self.kernels} kernels"
        if self.tuned + self.unbeaten:
            matched += f": {self.tuned} use a tuned schedule"
        if self.unbeaten:
            matched += f", and {self.unbeaten} have none confirmed to beat the default"
        if self.symbolic:
            matched += f"; {self.symbolic} more have symbolic sizes, to which no record applies"
        return matched


@dataclass(frozen=True)
class ApplyTuningPass(ModulePass):
    """Apply the winners among tuning records to the kernels of a fused model."""

    name = "relay-apply-tuning"
    records: str | None = None
    """The file that `stepwell tune` wrote."""
    algorithms: bool = True
    """False if the model was tuned with Winograd switched off."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.records is None:
            raise StepwellError(f'{self.name} needs a file: {self.name}{{records="FILE"}}')
        Tuning(algorithms=self.algorithms, history=History.read(self.records)).apply(ctx, op)


@dataclass(frozen=True)
class Tuning(ApplyTuningPass):
    """The pass as a driver runs it, with records that are in memory."""

    history: History = field(default_factory=History, repr=False)

    def coverage(self, module: ModuleOp) -> Coverage:
        target = target_of(module)
        workloads = [site.workload for site in kernel_sites(module, algorithms=self.algorithms)]
        known = sum(bool(self.history.of(workload, target)) for workload in workloads)
        tuned = sum(self.history.winner(workload, target) is not None for workload in workloads)
        return Coverage(len(workloads), tuned, known - tuned, len(symbolic_kernels(module)))

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        target, prepare, switched = target_of(op), prepare_of(op), False
        self.history.warn_if_foreign(target)
        for site in kernel_sites(op, algorithms=self.algorithms):
            if (record := self.history.winner(site.workload, target)) is None:
                continue
            if change := new_algorithm(site.kernel, record.knobs, site.switchable, target):
                assert prepare is not None
                conv, tile = change
                conv.switch(tile, site.calls, prepare)
                switched = True
            set_knobs(site.kernel, record.knobs)
        if switched:
            DcePass().apply(ctx, op)
