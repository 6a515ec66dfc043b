"""Whether this machine can run a model's code, and on how many threads."""

import os
from collections.abc import Mapping
from typing import Any

from stepwell.support import host
from stepwell.support.errors import StepwellError, TargetError
from stepwell.support.host import cpu_features

__all__ = ["THREADS_VARIABLE", "check_can_run", "cpu_features", "thread_count"]

THREADS_VARIABLE = "STEPWELL_NUM_THREADS"
_MOST_THREADS = 1024


def thread_count() -> int:
    if not (text := os.environ.get(THREADS_VARIABLE, "").strip()):
        return host.usable_cores()
    if not text.isdecimal() or not 1 <= int(text) <= _MOST_THREADS:
        raise StepwellError(f"{THREADS_VARIABLE} must be from 1 to {_MOST_THREADS}, not '{text}'")
    return int(text)


def check_can_run(target: Mapping[str, Any]) -> None:
    """Refuse code that would end in an illegal instruction."""
    needed, present = (
        (target["architecture"], target["system"]),
        (host.architecture(), host.system()),
    )
    if needed != present:
        how = "with no -host" if target.get("gpu") else "with --target llvm"
        raise TargetError(
            f"the model was compiled for {' '.join(needed)}, and this machine is "
            f"{' '.join(present)}; compile it here {how}"
        )
    if missing := sorted(set(target["features"]) - cpu_features()):
        raise TargetError(
            f"the model was compiled for {target['cpu']} and needs {', '.join(missing)}, which "
            "this CPU lacks; compile it here with --target llvm, or name this CPU with -mcpu"
        )
