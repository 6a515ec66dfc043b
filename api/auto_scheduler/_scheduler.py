"""A whole model: its tasks, the sharing of trials among them, and the use of their records."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike

from stepwell._history import HistoryScope, Records
from stepwell._tuning import fused_model, tunable_model
from stepwell.auto_scheduler._arguments import EXACT_ONLY, FROM_TARGET, instance, instances, refuse
from stepwell.auto_scheduler._options import TuningOptions, patience
from stepwell.auto_scheduler._policies import RETRAINED, RandomModel, SketchPolicy, XGBModel
from stepwell.auto_scheduler._searching import run_searches
from stepwell.auto_scheduler._tasks import SearchTask
from stepwell.dialects import te
from stepwell.support.errors import StepwellError, suggest
from stepwell.support.files import PathLike, write_text
from stepwell.target import Target
from stepwell.targets.history import History
from stepwell.targets.target import parse_target
from stepwell.transform import PassContext
from stepwell.tuning.kernel_tasks import KernelTask, kernel_tasks
from stepwell.tuning.sketch_space import refuse_accelerator, sketch_space

_MODELS = {"default": XGBModel, "sketch.xgboost": XGBModel, "sketch.random": RandomModel}


def _reduces(task: KernelTask) -> bool:
    return any(isinstance(op, te.ComputeOp) and op.is_reduction for op in task.definition().walk())


def extract_tasks(
    mod: Any,
    params: Mapping[str, ArrayLike] | None,
    target: str | Target,
    target_host: str | Target | None = None,
    hardware_params: Any = None,
    include_simple_tasks: bool = False,
    dump_workload_to_dag_log: PathLike | None = None,
    opt_level: int = 3,
    other_targets: Any = None,
) -> tuple[list[SearchTask], list[int]]:
    """A task for each distinct kernel, and how often the model calls it.

    A simple task is one that reduces nothing. Build the model at the same `opt_level`.
    """
    refuse(
        "extract_tasks",
        hardware_params=(hardware_params, FROM_TARGET),
        other_targets=(other_targets, "a model has one target"),
    )
    refuse_accelerator(parse_target(str(target := Target(target, target_host))))
    around = PassContext.current()
    with PassContext(opt_level, around.required_pass, around.disabled_pass, config=around.config):
        model = tunable_model(*fused_model(mod, params, target))
    kernels = kernel_tasks(model.module, model.options, sketch_space)
    kernels = [kernel for kernel in kernels if include_simple_tasks or _reduces(kernel)]
    tasks = [SearchTask._of_kernel(kernel, model) for kernel in kernels]
    if dump_workload_to_dag_log is not None:
        dags = {task.workload_key: str(task.compute_dag) for task in tasks}
        write_text(dump_workload_to_dag_log, json.dumps(dags))
    return tasks, [kernel.calls for kernel in kernels]


class TaskScheduler:
    """Gives each round of trials to the task where they should save the most time."""

    def __init__(
        self,
        tasks: Sequence[SearchTask],
        task_weights: Sequence[float] | None = None,
        objective_func: Any = None,
        strategy: str = "gradient",
        load_model_file: PathLike | None = None,
        load_log_file: PathLike | None = None,
        alpha: float = 0.2,
        beta: float = 2,
        gamma: float = 0.5,
        backward_window_size: int = 3,
        callbacks: Any = None,
    ) -> None:
        fixed = "trials always go where they should save the most time; use task_weights"
        refuse(
            "TaskScheduler",
            objective_func=(objective_func, fixed),
            strategy=(strategy != "gradient", fixed),
            alpha=(alpha != 0.2, fixed),
            beta=(beta != 2, fixed),
            gamma=(gamma != 0.5, fixed),
            backward_window_size=(backward_window_size != 3, fixed),
            load_model_file=(load_model_file, RETRAINED),
            callbacks=(callbacks, "TuningOptions(verbose=1) prints the progress"),
        )
        self.tasks, self._log_file = instances("tasks", tasks, SearchTask), load_log_file
        if not self.tasks:
            raise StepwellError("TaskScheduler needs at least one task")
        self._weights = (
            [1] * len(self.tasks) if task_weights is None else list(map(float, task_weights))
        )
        if len(self._weights) != len(self.tasks):
            raise StepwellError(
                f"there are {len(self.tasks)} tasks, but {len(self._weights)} weights"
            )

    def _policies(self, given: Any, params: Mapping[str, Any] | None) -> list[SketchPolicy]:
        if not isinstance(given, str):
            if len(policies := instances("search_policy", given, SketchPolicy)) != len(self.tasks):
                raise StepwellError(f"give a policy for each of the {len(self.tasks)} tasks")
            return policies
        if given not in _MODELS:
            raise StepwellError(f"unknown search policy '{given}'" + suggest(given, _MODELS))
        return [SketchPolicy(task, _MODELS[given](), params) for task in self.tasks]

    def tune(
        self,
        tune_option: TuningOptions,
        search_policy: str | Sequence[SketchPolicy] = "default",
        search_policy_params: Mapping[str, Any] | None = None,
        adaptive_training: bool = False,
        per_task_early_stopping: int | None = None,
    ) -> None:
        options = instance("tune_option", tune_option, TuningOptions)
        policies = self._policies(search_policy, search_policy_params)
        entries = [
            task._entry(policy, options, weight)
            for task, policy, weight in zip(self.tasks, policies, self._weights, strict=True)
        ]
        stop = (
            patience("per_task_early_stopping", per_task_early_stopping) or options.early_stopping
        )
        files = [self._log_file] if self._log_file and os.path.exists(self._log_file) else []
        run_searches(entries, options, stop, History.read(*files).records)


class ApplyHistoryBest(HistoryScope):
    """Inside it, `relay.build` gives each kernel the schedule that was confirmed to win."""

    def __init__(
        self, records: Records, n_lines: int | None = None, include_compatible: bool = False
    ) -> None:
        refuse("ApplyHistoryBest", include_compatible=(include_compatible, EXACT_ONLY))
        super().__init__(records)
        self._history = History(self._history.records[:n_lines], self._history.source)
