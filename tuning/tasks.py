"""What is tuned: a computation, its space of schedules, and the program that each one gives."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from xdsl.dialects.builtin import ModuleOp, StringAttr

from stepwell.dialects import te
from stepwell.dialects.module import TARGET, entry_of, functions
from stepwell.dialects.symbols import symbols_in
from stepwell.dialects.te.flops import count_flops
from stepwell.dialects.text import print_module
from stepwell.support.errors import StepwellError
from stepwell.targets.knobs import Knobs
from stepwell.targets.records import Workload
from stepwell.targets.target import CpuTarget
from stepwell.tuning.programs import Program
from stepwell.tuning.space import Space

_LEAST_TOLERANCE = 1e-4
_ERROR_PER_TERM = 2.0**-27
"""A long sum in float32, added up in order, drifts by up to about this much of its size."""


class Task(ABC):
    workload: Workload
    target: CpuTarget
    space: Space
    has_default: bool = False
    """If so, empty knobs give a good schedule, which a candidate must beat to be kept."""
    calls: int = 1
    weight_positions: Sequence[int] = ()
    """The inputs that are a model's weights."""
    model_bytes: int = 0
    """How many bytes of weights pass through the caches between two uses of these."""

    @abstractmethod
    def program(self, knobs: Knobs) -> Program:
        """Raises StepwellError if they give no legal schedule."""

    @abstractmethod
    def reference(self) -> Program:
        """The one whose output all the others must give."""

    @abstractmethod
    def definition(self) -> ModuleOp:
        """The computation at the TE level, with no schedule."""

    @property
    def flops(self) -> int | None:
        counts = [count_flops(function) for function in functions(self.definition())]
        return None if None in counts else sum(filter(None, counts))

    @property
    def tolerance(self) -> float:
        """As a share of the largest output. Schedules add the terms of a sum in any order."""
        stages = (op for op in self.definition().walk() if isinstance(op, te.ComputeOp))
        terms = (math.prod(e for e in op.reduce_extents if isinstance(e, int)) for op in stages)
        return max(_LEAST_TOLERANCE, _ERROR_PER_TERM * max(terms, default=0))


def named_workload(name: str) -> Workload:
    """For a computation that a registered name and its arguments identify."""
    return Workload(hashlib.sha256(name.encode()).hexdigest()[:32], name)


def without_schedule(module: ModuleOp) -> ModuleOp:
    """A copy in which every stage has its plain loops."""
    copy = module.clone()
    for schedule in [op for op in copy.walk() if isinstance(op, te.ScheduleOp)]:
        for op in list(reversed(schedule.body.ops)):
            schedule.body.block.erase_op(op)
    return copy


class FunctionTask(Task):
    """A function of tensor expressions. `scheduled` gives its module, for any knobs of the space.

    `plain` is that module under any schedule or none: only its computation is used.
    """

    def __init__(
        self,
        workload: Workload,
        target: CpuTarget,
        space: Space,
        scheduled: Callable[[Knobs], ModuleOp],
        plain: ModuleOp,
    ) -> None:
        self.workload, self.target, self.space = workload, target, space
        self._scheduled, self._plain = scheduled, without_schedule(plain)
        if symbols := symbols_in(entry_of(plain)):
            raise StepwellError(
                f"{workload.name} cannot be timed while its size {symbols[0]} is symbolic; "
                "give it a number"
            )

    def program(self, knobs: Knobs) -> Program:
        return _program(self._scheduled(knobs), self.target.text)

    def reference(self) -> Program:
        """Plain loops run only on a CPU."""
        if self.target.gpu is not None:
            return _program(self._plain, f"llvm -mtriple={self.target.triple}")
        return _program(self._plain, self.target.text if self.target.vta is None else "llvm")

    def definition(self) -> ModuleOp:
        return self._plain


def _program(module: ModuleOp, target: str) -> Program:
    module.attributes[TARGET] = StringAttr(target)
    return Program(print_module(module))
