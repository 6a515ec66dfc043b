"""What a session can tell of the machine that it is on."""

import json
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from stepwell.runtime.driver import vta_driver
from stepwell.runtime.machine import cpu_features
from stepwell.runtime.ndarray import cuda
from stepwell.support import host
from stepwell.support.errors import StepwellError, TargetError, suggest


class Facts(NamedTuple):
    architecture: str
    system: str
    features: list[str]
    """By LLVM's names."""
    cores: int

    def check_can_run(self, target: Mapping[str, Any], device: str, code: str) -> None:
        """For a reader on another machine, to whom `--target llvm` means that one."""
        if (self.architecture, self.system) != (target["architecture"], target["system"]):
            raise TargetError(
                f"{device} is {self.architecture} {self.system}, so it cannot run {code}; give "
                "its -mtriple and -mcpu in the target"
            )
        if missing := sorted(set(target["features"]) - set(self.features)):
            raise TargetError(
                f"{device} lacks {', '.join(missing)}, so it cannot run {code}; give its -mcpu in "
                "the target"
            )


def facts_here() -> Facts:
    return Facts(host.architecture(), host.system(), sorted(cpu_features()), host.usable_cores())


@runtime_checkable
class _Simulator(Protocol):
    totals: Counter[str]

    @property
    def counters(self) -> Mapping[str, int]: ...


def vta_is_simulated() -> bool:
    return isinstance(vta_driver(), _Simulator)


def _simulator() -> _Simulator:
    if not isinstance(driver := vta_driver(), _Simulator):
        raise StepwellError("the session drives a board, so it has no simulator to count anything")
    return driver


def _clear_counters() -> None:
    _simulator().totals.clear()


_FUNCTIONS: dict[str, Callable[[], object]] = {
    "vta.simulator.profiler_status": lambda: json.dumps(dict(_simulator().counters)),
    "vta.simulator.profiler_clear": _clear_counters,
    "vta.is_simulated": vta_is_simulated,
    "cuda.exists": lambda: cuda().exist,
}


def global_function(name: str) -> Callable[[], object]:
    """Its result is one that JSON can hold."""
    if name not in _FUNCTIONS:
        raise StepwellError(f"a session has no function '{name}'" + suggest(str(name), _FUNCTIONS))
    return _FUNCTIONS[name]
