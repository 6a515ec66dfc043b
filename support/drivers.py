"""Where the package root leaves a driver for the runtime, which may not import one."""

from collections.abc import Callable
from typing import Any

LOADERS: dict[str, Callable[[], Any]] = {}
"""For each kind of device, what returns its `runtime.driver.Driver`. It is called on first use."""
