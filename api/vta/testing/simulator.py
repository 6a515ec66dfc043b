"""The simulator's counters and switches. The whole process shares them."""

import contextlib
import dataclasses
from typing import TYPE_CHECKING, Any

from stepwell.support.errors import StepwellError, suggest
from stepwell.support.files import PathLike
from stepwell.support.folders import make_folder

if TYPE_CHECKING:
    from stepwell.vta._simulation import SimulatorDriver

__all__ = ["clear_stats", "configure", "cycles", "enabled", "stats"]

_BEHAVIOURS = ("fsim", "hardware")


def _driver() -> "SimulatorDriver":
    from stepwell.vta._simulation import DRIVER  # a script that only compiles never loads it

    return DRIVER


def enabled() -> bool:
    """Always true: the simulator is part of Stepwell."""
    return True


def stats() -> dict[str, int]:
    """The bytes loaded and stored, and the GEMM and ALU steps, since `clear_stats`."""
    return dict(_driver().counters)


def cycles() -> int:
    """The cycles that a board would take for the same work, by the model."""
    return _driver().cycles


def clear_stats() -> None:
    _driver().clear()


def configure(
    *, behaviour: str = "fsim", checks: bool = False, dump: PathLike | None = None
) -> contextlib.AbstractContextManager[Any]:
    """Set all three switches, from now on or, in a `with` statement, to the end of its block.

    `behaviour` is "fsim" or "hardware". `checks` turns on the slow checks too, such as for races.
    `dump` is a folder for each kernel's instructions and DRAM, as `stepwell vta sim` takes them.
    """
    if behaviour not in _BEHAVIOURS:
        raise StepwellError(
            f"unknown VTA behaviour '{behaviour}'" + suggest(str(behaviour), _BEHAVIOURS)
        )
    folder = None if dump is None else make_folder(dump)
    driver, undo = _driver(), contextlib.ExitStack()
    undo.callback(setattr, driver, "switches", driver.switches)
    driver.switches = dataclasses.replace(
        driver.switches, behaviour=behaviour, checks=checks, dump=folder
    )
    return undo
