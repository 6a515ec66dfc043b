"""The instructions that add several products of integers to each int32 lane of a vector."""

from dataclasses import dataclass

from stepwell.targets.target import CpuTarget

NARROW = 64
"""Two weights within this of zero, each times a uint8, sum to at most 32640, which fits int16."""


@dataclass(frozen=True)
class Dot:
    instruction: str | None
    """None for plain arithmetic on vectors, which any target has."""
    data: str
    weight: str
    group: int
    """How many products each lane receives."""
    features: frozenset[str] | None = None
    """It needs one of these; with None, only its architecture."""
    is_narrow: bool = False
    """Whether it needs weights within `NARROW` of zero, or for int8 data none that is negative."""

    @property
    def needs_rectified(self) -> bool:
        return self.is_narrow and self.data == "int8"

    @property
    def weight_limits(self) -> tuple[int, int]:
        """The weights for which every sum is exact."""
        if self.is_narrow and not self.needs_rectified:
            return -NARROW, NARROW
        return (-128, 127) if self.weight == "int8" else (-32768, 32767)


_SSSE3, _VNNI = frozenset({"ssse3"}), frozenset({"avx512vnni", "avxvnni"})
_DOTS = {
    "x86_64": [
        Dot("vpdpbusd", "int8", "int8", 4, _VNNI, is_narrow=True),
        Dot("vpdpbusd", "uint8", "int8", 4, _VNNI),
        Dot("pmaddubsw", "int8", "int8", 4, _SSSE3, is_narrow=True),
        Dot("pmaddubsw", "uint8", "int8", 4, _SSSE3, is_narrow=True),
        Dot("vpdpwssd", "int16", "int16", 2, _VNNI),
        Dot("pmaddwd", "int16", "int16", 2),
    ],
    "aarch64": [Dot("sdot", "int8", "int8", 4, frozenset({"dotprod"}))],
    "armv7": [Dot("vmlal", "int16", "int16", 1)],
}
PORTABLE = Dot(None, "int16", "int16", 1)
INSTRUCTIONS = {dot.instruction: dot for dots in _DOTS.values() for dot in dots}
"""For each instruction, a use of it, which gives its group and the width of its operands."""


def dots_of(target: CpuTarget) -> list[Dot]:
    """Those that the target has, fastest first."""
    known = _DOTS.get(target.architecture, [])
    return [*(d for d in known if d.features is None or d.features & target.features), PORTABLE]


def instruction_lanes(target: CpuTarget) -> int:
    """The int32 lanes of one instruction. AVX and AVX-512F alone widen only other operations."""
    features = target.features
    if "avx512bw" in features and ("avx512vnni" in features or "avxvnni" not in features):
        return 16
    return 8 if "avx2" in features else 4


def block_lanes(target: CpuTarget) -> int:
    """The channels that are packed together, which is the width of a tile of accumulators.

    Each input is then loaded once for several vectors of sums, which narrow to bytes together.
    """
    return instruction_lanes(target) * (4 if target.architecture == "aarch64" else 2)
