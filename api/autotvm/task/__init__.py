"""What is tuned: a template with its arguments, or a kernel of a model."""

from stepwell.autotvm._config import ConfigEntity, ConfigSpace
from stepwell.autotvm._extraction import extract_from_program
from stepwell.autotvm._task import Task, create
from stepwell.autotvm.task import space

__all__ = [
    "ConfigEntity",
    "ConfigSpace",
    "Task",
    "TaskExtractEnv",
    "create",
    "extract_from_program",
    "space",
]


class TaskExtractEnv:
    """TVM's scripts make one before they extract tasks. Here there is nothing to set up."""
