"""Whether this machine can run a model's code, and on how many threads."""

import functools
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stepwell.support import host
from stepwell.support.errors import StepwellError, TargetError

THREADS_VARIABLE = "STEPWELL_NUM_THREADS"
_MOST_THREADS = 1024
_LLVM_NAMES = {
    "pni": "sse3",
    "sse4_1": "sse4.1",
    "sse4_2": "sse4.2",
    "avx1.0": "avx",
    "avx512_vnni": "avx512vnni",
    "avx_vnni": "avxvnni",
    "asimd": "neon",
    "asimddp": "dotprod",
}


def thread_count() -> int:
    if not (text := os.environ.get(THREADS_VARIABLE, "").strip()):
        return host.usable_cores()
    if not text.isdecimal() or not 1 <= int(text) <= _MOST_THREADS:
        raise StepwellError(f"{THREADS_VARIABLE} must be from 1 to {_MOST_THREADS}, not '{text}'")
    return int(text)


@functools.cache
def cpu_features() -> frozenset[str]:
    """This processor's features, by LLVM's names."""
    if (host.architecture(), host.system()) == ("aarch64", "darwin"):
        return frozenset({"neon", "dotprod"})  # every Mac with such a processor has both
    if host.system() == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.features", "machdep.cpu.leaf7_features"]
        flags = subprocess.run(command, capture_output=True, text=True, check=False).stdout.lower()
    else:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        flags = next((line for line in lines if line.startswith(("flags", "Features"))), "")
    return frozenset(_LLVM_NAMES.get(flag, flag) for flag in flags.split())


def check_can_run(target: Mapping[str, Any]) -> None:
    """Refuse code that would end in an illegal instruction."""
    needed, present = (
        (target["architecture"], target["system"]),
        (host.architecture(), host.system()),
    )
    if needed != present:
        raise TargetError(
            f"the model was compiled for {' '.join(needed)}, and this machine is "
            f"{' '.join(present)}; compile it here with --target llvm"
        )
    if missing := sorted(set(target["features"]) - cpu_features()):
        raise TargetError(
            f"the model was compiled for {target['cpu']} and needs {', '.join(missing)}, which "
            "this CPU lacks; compile it here with --target llvm, or name this CPU with -mcpu"
        )
