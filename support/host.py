"""Questions about the machine that this process runs on, answered without LLVM."""

import math
import os
import platform
import re
from pathlib import Path


def canonical_architecture(name: str) -> str:
    # A 64-bit kernel calls itself armv8l to a 32-bit system.
    if re.fullmatch(r"arm|armv7[al]?|armv8l", name.lower()):
        return "armv7"
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name.lower(), name.lower())


def architecture() -> str:
    return canonical_architecture(platform.machine())


def system() -> str:
    """`linux` or `darwin`, as in a target triple."""
    return platform.system().lower()


def usable_cores(cgroup_root: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores this process may really use, given its affinity and its cgroup's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, min([cores, *map(math.ceil, _quotas(cgroup_root))]))


def _quotas(root: Path) -> list[float]:
    """The CPU quotas, in cores, of this process's cgroup and of those above it."""
    groups = {Path()}
    for line in _read(Path("/proc/self/cgroup")).splitlines():
        own = Path(line.split(":", 2)[-1].lstrip("/"))
        groups |= {own, *own.parents}
    quotas = []
    for group in groups:
        version_1 = [_read(root / "cpu" / group / f"cpu.cfs_{n}_us") for n in ("quota", "period")]
        for fields in (_read(root / group / "cpu.max").split(), version_1):
            if len(fields) == 2 and all(field.isdigit() for field in fields):
                quotas.append(int(fields[0]) / int(fields[1]))
    return quotas


def cache_bytes(level: int) -> int | None:
    """The size of the first core's data cache at `level`, where the system tells."""
    for cache in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        if _read(cache / "level") == str(level) and _read(cache / "type") != "Instruction":
            kibibytes = _read(cache / "size").removesuffix("K")
            return int(kibibytes) * 1024 if kibibytes.isdigit() else None
    return None


def _read(path: Path) -> str:
    try:
        return path.read_text().strip()
    except OSError:
        return ""
