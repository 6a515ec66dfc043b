"""One computation to search: a user's definition, or a kernel of a model."""

from __future__ import annotations

import copy
import enum
import math
from collections.abc import Sequence
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from stepwell.auto_scheduler._arguments import EXACT_ONLY, FROM_TARGET, instance, refuse
from stepwell.auto_scheduler._options import TuningOptions
from stepwell.auto_scheduler._policies import SketchPolicy
from stepwell.auto_scheduler._schedules import sketched_schedule
from stepwell.auto_scheduler._searching import Entry, run_searches
from stepwell.auto_scheduler._workloads import ComputeDAG, Definition, definition_of
from stepwell.dialects.module import entry_of
from stepwell.dialects.symbols import symbols_in
from stepwell.lowering.schedules.sketch import apply_sketch
from stepwell.support.errors import RecordError, StepwellError
from stepwell.support.files import PathLike
from stepwell.target import Target
from stepwell.targets.history import History
from stepwell.targets.knobs import Knobs, format_knobs
from stepwell.targets.records import Workload
from stepwell.targets.target import parse_target
from stepwell.te._schedule import Schedule
from stepwell.te._tensor import Tensor
from stepwell.tuning.kernel_tasks import KernelTask
from stepwell.tuning.sketch_space import sketches_of
from stepwell.tuning.tasks import FunctionTask, Task
from stepwell.tuning.whole_model import Model

_FLUSHED_BYTES = 1 << 30
"""More than any cache holds."""


class LayoutRewriteOption(enum.IntEnum):
    """The first two are alike: a function packs its operands itself, if that pays."""

    NO_REWRITE = 0
    INSERT_TRANSFORM_STAGE = 1
    REWRITE_FOR_PRE_TRANSFORMED = 2


def _check_layouts(where: str, option: int | None) -> None:
    rewrites = option == LayoutRewriteOption.REWRITE_FOR_PRE_TRANSFORMED
    refuse(where, REWRITE_FOR_PRE_TRANSFORMED=(rewrites, "arguments keep their layouts"))


def _function_task(dag: ComputeDAG, name: str, target: Target) -> FunctionTask:
    def scheduled(knobs: Knobs) -> ModuleOp:
        apply_sketch(entry_of(module := dag._module.clone()), knobs)
        return module

    if symbols := symbols_in(dag._kernel):
        raise StepwellError(
            f"{name} cannot be timed while its size {symbols[0]} is symbolic; give it a number"
        )
    if (space := sketches_of(dag._module, cpu := parse_target(str(target)))) is None:
        raise StepwellError(
            f"{name} has no loops to choose; scans, externs and reducers of tuples keep plain ones"
        )
    return FunctionTask(Workload(dag._digest(), name), cpu, space, scheduled, dag._module)


class SearchTask:
    def __init__(
        self,
        func: Definition | str | None = None,
        args: Sequence[Any] | None = None,
        compute_dag: ComputeDAG | None = None,
        workload_key: str | None = None,
        target: str | Target | None = None,
        target_host: str | Target | None = None,
        hardware_params: Any = None,
        layout_rewrite_option: LayoutRewriteOption | None = None,
        task_inputs: Any = None,
        task_inputs_overwrite: bool = False,
        task_inputs_save_to_file: bool = False,
        desc: str = "",
    ) -> None:
        """Give `func` and its `args`, or a `compute_dag`, which `workload_key` then names."""
        refuse(
            "SearchTask",
            hardware_params=(hardware_params, FROM_TARGET),
            task_inputs=(task_inputs, "candidates run on random inputs"),
        )
        _check_layouts("SearchTask", layout_rewrite_option)
        if func is not None:
            if not isinstance(args, list | tuple | None):
                raise StepwellError(
                    f"args must be a tuple of the workload's arguments, not {args!r}"
                )
            name, definition = definition_of(func)
            compute_dag = ComputeDAG(definition(*(args or ())))
            workload_key = f"{name}({', '.join(map(repr, args or ()))})"
        elif compute_dag is None:
            raise StepwellError("SearchTask needs func and args, or a compute_dag")
        self.compute_dag, self.desc = instance("compute_dag", compute_dag, ComputeDAG), desc
        self.workload_key = workload_key or "workload"
        self.target = Target(target or Target.current() or "llvm", target_host)
        self._task: Task = _function_task(compute_dag, self.workload_key, self.target)
        self._model: Model | None = None

    @classmethod
    def _of_kernel(cls, task: KernelTask, model: Model) -> SearchTask:
        made = cls.__new__(cls)
        made.compute_dag, made.desc = ComputeDAG._of_kernel(task.definition()), task.workload.name
        made.workload_key, made.target = task.workload.key, Target(task.target.text)
        made._task, made._model = task, model
        return made

    def __repr__(self) -> str:
        return f"SearchTask({self._task.workload.name}, target={str(self.target)!r})"

    def _entry(self, policy: object, options: TuningOptions, weight: float) -> Entry:
        policy, task = instance("a search policy", policy, SketchPolicy), self._task
        if getattr(policy.search_task, "workload_key", None) != self.workload_key:
            raise StepwellError(f"the policy was made for {policy.search_task!r}, not {self!r}")
        if options.runner.enable_cpu_cache_flush and self._model is None:
            task = copy.copy(task)  # a model's kernels always meet the caches as they do there
            task.weight_positions = range(len(self.compute_dag._kernel.args))
            task.model_bytes = _FLUSHED_BYTES
        if not isinstance(weight, int | float) or not 0 <= weight < math.inf:
            raise StepwellError(f"a task's weight must be a number from 0 up, not {weight!r}")
        return Entry(task, self._model, policy, weight)

    def tune(
        self,
        tuning_options: TuningOptions,
        search_policy: SketchPolicy | None = None,
        adaptive_training: bool = False,
    ) -> None:
        options = instance("tuning_options", tuning_options, TuningOptions)
        entry = self._entry(search_policy or SketchPolicy(self), options, 1)
        run_searches([entry], options, options.early_stopping)

    def _best(self, log_file: PathLike) -> Knobs:
        (history := History.read(log_file)).warn_if_foreign(self._task.target)
        if (record := history.best(self._task.workload, self._task.target)) is None:
            raise RecordError(
                f"'{log_file}' has no working schedule of {self._task.workload.name} as it is now "
                f"defined, for '{self.target}'; tune it with RecordToFile"
            )
        return record.knobs

    def apply_best(
        self,
        log_file: PathLike,
        include_compatible: bool = False,
        layout_rewrite_option: LayoutRewriteOption | None = None,
    ) -> tuple[Schedule, list[Tensor]]:
        """The schedule and the arguments, for `stepwell.lower` and `stepwell.build`."""
        refuse("apply_best", include_compatible=(include_compatible, EXACT_ONLY))
        _check_layouts("apply_best", layout_rewrite_option)
        if not (tensors := self.compute_dag.tensors):
            raise StepwellError(
                "a model's kernel is not built alone; call relay.build inside ApplyHistoryBest"
            )
        return sketched_schedule(tensors, self._best(log_file)), list(tensors)

    def print_best(self, log_file: PathLike, print_mode: str = "schedule") -> str:
        """Returns the knobs, and then the function with its schedule."""
        if print_mode != "schedule":
            raise StepwellError(
                f"print_mode must be 'schedule', not {print_mode!r}; for code, build it and call "
                "get_source"
            )
        knobs = self._best(log_file)
        return f"// {format_knobs(knobs)}\n{self._task.program(knobs).text}"
