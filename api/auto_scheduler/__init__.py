"""Search for a schedule with no template, from the definition alone."""

from stepwell.auto_scheduler._options import (
    LocalBuilder,
    LocalRunner,
    RecordToFile,
    RPCRunner,
    TuningOptions,
)
from stepwell.auto_scheduler._policies import (
    PreloadMeasuredStates,
    RandomModel,
    SketchPolicy,
    XGBModel,
)
from stepwell.auto_scheduler._scheduler import ApplyHistoryBest, TaskScheduler, extract_tasks
from stepwell.auto_scheduler._tasks import LayoutRewriteOption, SearchTask
from stepwell.auto_scheduler._workloads import ComputeDAG, register_workload

__all__ = [
    "ApplyHistoryBest",
    "ComputeDAG",
    "LayoutRewriteOption",
    "LocalBuilder",
    "LocalRunner",
    "PreloadMeasuredStates",
    "RPCRunner",
    "RandomModel",
    "RecordToFile",
    "SearchTask",
    "SketchPolicy",
    "TaskScheduler",
    "TuningOptions",
    "XGBModel",
    "extract_tasks",
    "register_workload",
]
