"""Tuning by templates, under the names of AutoTVM."""

from typing import Any

from stepwell.autotvm import callback, measure, record, task, tophub, tuner
from stepwell.autotvm._templates import get_config, template
from stepwell.autotvm.measure import (
    LocalBuilder,
    LocalRunner,
    MeasureInput,
    MeasureResult,
    RPCRunner,
    measure_option,
)
from stepwell.autotvm.record import ApplyHistoryBest as apply_history_best

__all__ = [
    "LocalBuilder",
    "LocalRunner",
    "MeasureInput",
    "MeasureResult",
    "RPCRunner",
    "apply_history_best",
    "callback",
    "get_config",
    "measure",
    "measure_option",
    "record",
    "task",
    "template",
    "tophub",
    "tuner",
]


def __getattr__(name: str) -> Any:
    hint = ""
    if name in ("graph_tuner", "apply_graph_best"):
        hint = "; the compiler chooses layouts itself, so apply_history_best is all that it takes"
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'{hint}")
