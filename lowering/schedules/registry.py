"""The schedules that take charge of a whole kernel, by the tag of one of its stages."""

from collections.abc import Callable
from typing import TypeAlias

from xdsl.dialects import func

from stepwell.dialects import te
from stepwell.targets.target import CpuTarget

KernelSchedule: TypeAlias = Callable[[func.FuncOp, te.ScheduleOp, CpuTarget], bool]
"""It fills the empty schedule, or leaves it empty and returns False."""

KERNEL_SCHEDULES: dict[str, KernelSchedule] = {}


def schedules(tag: str) -> Callable[[KernelSchedule], KernelSchedule]:
    def register(function: KernelSchedule) -> KernelSchedule:
        KERNEL_SCHEDULES[tag] = function
        return function

    return register
