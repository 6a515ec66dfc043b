"""The simulator's counters and switches. The whole process shares them."""

import contextlib
from typing import Any

from stepwell.simulator.device import Behaviour
from stepwell.support.errors import StepwellError, suggest
from stepwell.support.files import PathLike
from stepwell.support.folders import make_folder
from stepwell.vta._simulation import DRIVER, Switches

__all__ = ["clear_stats", "configure", "cycles", "enabled", "stats"]


def enabled() -> bool:
    """Always true: the simulator is part of Stepwell."""
    return True


def stats() -> dict[str, int]:
    """The bytes loaded and stored, and the GEMM and ALU steps, since `clear_stats`."""
    return DRIVER.counters


def cycles() -> int:
    """The cycles that a board would take for the same work, by the model."""
    return DRIVER.totals["cycles"]


def clear_stats() -> None:
    DRIVER.totals.clear()


def configure(
    *, behaviour: str = "fsim", checks: bool = False, dump: PathLike | None = None
) -> contextlib.AbstractContextManager[Any]:
    """Set all three switches, from now on or, in a `with` statement, to the end of its block.

    `behaviour` is "fsim" or "hardware". `checks` turns on the slow checks too, such as for races.
    `dump` is a folder for each kernel's instructions and DRAM, as `stepwell vta sim` takes them.
    """
    if behaviour not in (known := list(map(str, Behaviour))):
        raise StepwellError(f"unknown VTA behaviour '{behaviour}'" + suggest(str(behaviour), known))
    folder = None if dump is None else make_folder(dump)
    undo = contextlib.ExitStack()
    undo.callback(setattr, DRIVER, "switches", DRIVER.switches)
    DRIVER.switches = Switches(Behaviour(behaviour), checks, folder)
    return undo
