"""Where the package root leaves a driver for the runtime, which may not import one."""

from collections.abc import Callable
from typing import Any

LOADERS: dict[str, Callable[[], Any]] = {}
"""What returns VTA's `runtime.driver.Driver`, or the GPU's emulator. It runs on first use."""
