"""What schedules and limits need to know of a GPU."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from stepwell.support.errors import TargetError, suggest
from stepwell.support.gpu_abi import LONGEST_GRID

OPTIONS = {
    "cuda": ("arch", "multiprocessors", "host"),
    "nvptx": ("mcpu", "multiprocessors", "host"),
    "rocm": ("mcpu", "multiprocessors", "host"),
}
"""For each kind of target. The first names the architecture, and `host` is a triple."""
MOST_THREADS = 1024
"""In one block."""
LONGEST_AXES = {**LONGEST_GRID, "threadIdx.x": 1024, "threadIdx.y": 1024, "threadIdx.z": 64}
MOST_LOCAL_BYTES = 128 << 10
"""For one thread. The hardware allows a little more, but reserves it for every thread at once."""
VECTOR_BYTES = 16
"""The widest load or store. Every buffer that a host function is given is aligned to it."""


class _Chip(NamedTuple):
    multiprocessors: int
    """Of the best-known card."""
    warp_size: int = 32


_NVIDIA = {
    "sm_75": _Chip(40),
    "sm_80": _Chip(108),
    "sm_86": _Chip(82),
    "sm_87": _Chip(16),
    "sm_89": _Chip(128),
    "sm_90": _Chip(132),
    "sm_100": _Chip(148),
    "sm_120": _Chip(170),
}
_AMD = {
    "gfx908": _Chip(120, 64),
    "gfx90a": _Chip(104, 64),
    "gfx942": _Chip(304, 64),
    "gfx1030": _Chip(80),
    "gfx1100": _Chip(96),
}
_DEFAULT_ARCHITECTURES = {"cuda": "sm_80", "nvptx": "sm_80", "rocm": "gfx90a"}


@dataclass(frozen=True)
class Gpu:
    kind: str
    """How its code is generated: "cuda", "nvptx" or "rocm"."""
    architecture: str
    multiprocessors: int
    warp_size: int

    @property
    def shared_bytes(self) -> int:
        """The most that one block may declare."""
        return (64 if self.kind == "rocm" else 48) << 10

    def to_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "architecture": self.architecture, "warp_size": self.warp_size}


def architecture_for(capability: int) -> str:
    """The newest whose code runs on an NVIDIA card, whose compute capability 8.6 is given as 86."""
    suited = [name for name in _NVIDIA if int(name.removeprefix("sm_")) <= capability]
    if not suited:
        raise TargetError(
            f"a GPU of sm_{capability} is too old; Stepwell's code needs {next(iter(_NVIDIA))} or "
            "a later one"
        )
    return suited[-1]


def gpu_from(kind: str, options: Mapping[str, str]) -> Gpu:
    known = _AMD if kind == "rocm" else _NVIDIA
    name = options.get(OPTIONS[kind][0], _DEFAULT_ARCHITECTURES[kind])
    if name not in known:
        advice = suggest(name, known)
        if known is _NVIDIA and (numbered := re.fullmatch(r"sm_(\d{2,3})", name)):
            advice = f"; use '{architecture_for(int(numbered[1]))}', whose code runs on it"
        raise TargetError(f"unknown GPU '{name}' for {kind}{advice}")
    count = options.get("multiprocessors", str(known[name].multiprocessors))
    if not count.isdecimal() or int(count) < 1:
        raise TargetError(f"-multiprocessors must be a positive whole number, not '{count}'")
    return Gpu(kind, name, int(count), known[name].warp_size)
