"""Questions about the machine that this process runs on, answered without LLVM."""

import functools
import math
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

_LLVM_NAMES = {
    "pni": "sse3",
    "sse4_1": "sse4.1",
    "sse4_2": "sse4.2",
    "avx1.0": "avx",
    "avx512_vnni": "avx512vnni",
    "avx_vnni": "avxvnni",
    "asimd": "neon",
    "asimddp": "dotprod",
    "vfpv3": "vfp3",
    "vfpv4": "vfp4",
    "idiva": "hwdiv-arm",
}


def canonical_architecture(name: str) -> str:
    # A 64-bit kernel calls itself armv8l to a 32-bit system.
    if re.fullmatch(r"arm|armv7[al]?|armv8l", name.lower()):
        return "armv7"
    return {"amd64": "x86_64", "arm64": "aarch64"}.get(name.lower(), name.lower())


def architecture() -> str:
    """Of this process, which may be a 32-bit one on a 64-bit kernel."""
    name = canonical_architecture(platform.machine())
    return {"aarch64": "armv7", "x86_64": "i686"}.get(name, name) if sys.maxsize < 2**32 else name


def system() -> str:
    """`linux` or `darwin`, as in a target triple."""
    return platform.system().lower()


@functools.cache
def cpu_features() -> frozenset[str]:
    """This processor's features, by LLVM's names."""
    if (architecture(), system()) == ("aarch64", "darwin"):
        return frozenset({"neon", "dotprod"})  # every Mac with such a processor has both
    if system() == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.features", "machdep.cpu.leaf7_features"]
        flags = subprocess.run(command, capture_output=True, text=True, check=False).stdout.lower()
        return frozenset(_LLVM_NAMES.get(flag, flag) for flag in flags.split())
    return features_in(_read(Path("/proc/cpuinfo")))


def features_in(cpuinfo: str) -> frozenset[str]:
    """Those of the first processor in the text of Linux's /proc/cpuinfo."""
    if isa := re.search(r"^isa\s*: rv64([a-z]+)", cpuinfo, re.MULTILINE):
        letters = re.split("[sxz]", isa[1])[0]  # these begin the names of longer extensions
        return frozenset({"64bit", *letters.replace("g", "imafd")})
    line = re.search(r"^(?:flags|Features)\s*:(.*)", cpuinfo, re.MULTILINE)
    flags = line[1].split() if line else []
    if "asimd" in flags:  # what a 32-bit process has on a 64-bit ARM
        flags += ["vfpv3", "vfpv4", "idiva"]
    return frozenset(_LLVM_NAMES.get(flag, flag) for flag in flags)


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
