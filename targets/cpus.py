"""The processors that `-mcpu` can name, and the features that `-mattr` can.

Code is generated for an architecture's baseline plus the features listed here, and only tuned for
the named processor. So the features that an archive records are all that its code can use.
"""

from dataclasses import dataclass

KIB = 1024

PREREQUISITES: dict[str, dict[str, tuple[str, ...]]] = {
    "x86_64": {
        "sse3": (),
        "ssse3": ("sse3",),
        "sse4.1": ("ssse3",),
        "sse4.2": ("sse4.1",),
        "avx": ("sse4.2",),
        "avx2": ("avx",),
        "fma": ("avx",),
        "f16c": ("avx",),
        "bmi2": (),
        "avx512f": ("avx2", "fma", "f16c"),
        "avx512vl": ("avx512f",),
        "avx512bw": ("avx512f",),
        "avx512dq": ("avx512f",),
        "avx512vnni": ("avx512bw", "avx512vl"),
        "avxvnni": ("avx2",),
    },
    "aarch64": {"neon": (), "dotprod": ("neon",)},
    "armv7": {"vfp3": (), "neon": ("vfp3",), "vfp4": ("neon",), "hwdiv-arm": ()},
    "riscv64": {"64bit": (), "m": (), "a": (), "f": (), "d": ("f",), "c": (), "v": ("d",)},
}
"""For each architecture, its features by LLVM's names, and the features each one implies."""

BASELINE = {"x86_64": "x86-64", "aarch64": "generic", "armv7": "generic", "riscv64": "generic-rv64"}


@dataclass(frozen=True)
class Processor:
    features: tuple[str, ...]
    l1_bytes: int = 32 * KIB
    l2_bytes: int = 256 * KIB


_SSE4 = ("sse4.2",)
_AVX2 = ("avx2", "fma", "f16c", "bmi2")
_AVX512 = ("avx512vl", "avx512bw", "avx512dq", "bmi2")
_AVX2_VNNI = (*_AVX2, "avxvnni")
_AVX512_VNNI = (*_AVX512, "avx512vnni")
_NEON = ("neon",)
_DOTPROD = ("dotprod",)
_VFP4 = ("vfp4", "hwdiv-arm")
_RV64GC = ("64bit", "m", "a", "d", "c")


def _family(names: str, processor: Processor) -> dict[str, Processor]:
    return dict.fromkeys(names.split(), processor)


PROCESSORS: dict[str, dict[str, Processor]] = {
    "x86_64": {
        **_family("x86-64", Processor(())),
        **_family("x86-64-v2 nehalem westmere", Processor(_SSE4)),
        **_family("sandybridge ivybridge", Processor(("avx",))),
        **_family("x86-64-v3 core-avx2 haswell broadwell skylake", Processor(_AVX2)),
        **_family("alderlake raptorlake meteorlake", Processor(_AVX2_VNNI, 48 * KIB, 1280 * KIB)),
        **_family("znver1 znver2 znver3", Processor(_AVX2, 32 * KIB, 512 * KIB)),
        **_family("x86-64-v4 skylake-avx512", Processor(_AVX512, 32 * KIB, 1024 * KIB)),
        **_family("cascadelake cooperlake znver4", Processor(_AVX512_VNNI, 32 * KIB, 1024 * KIB)),
        **_family("icelake-client rocketlake", Processor(_AVX512_VNNI, 48 * KIB, 512 * KIB)),
        **_family("icelake-server tigerlake znver5", Processor(_AVX512_VNNI, 48 * KIB, 1024 * KIB)),
        **_family(
            "sapphirerapids emeraldrapids graniterapids",
            Processor(_AVX512_VNNI, 48 * KIB, 2048 * KIB),
        ),
    },
    "aarch64": {
        **_family("generic cortex-a53 cortex-a72", Processor(_NEON)),
        **_family("cortex-a55", Processor(_DOTPROD)),
        **_family("cortex-a76 cortex-a78", Processor(_DOTPROD, 64 * KIB, 512 * KIB)),
        **_family(
            "neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2",
            Processor(_DOTPROD, 64 * KIB, 1024 * KIB),
        ),
        **_family(
            "apple-m1 apple-m2 apple-m3 apple-m4", Processor(_DOTPROD, 128 * KIB, 2048 * KIB)
        ),
    },
    "armv7": {
        **_family("generic cortex-a8", Processor(_NEON)),
        **_family("cortex-a9", Processor(_NEON, 32 * KIB, 512 * KIB)),
        **_family("cortex-a7 cortex-a53", Processor(_VFP4)),
        **_family("cortex-a15 cortex-a17 cortex-a72", Processor(_VFP4, 32 * KIB, 512 * KIB)),
    },
    "riscv64": {
        **_family("generic-rv64", Processor(_RV64GC)),
        **_family("sifive-u54 sifive-u74", Processor(_RV64GC, 32 * KIB, 512 * KIB)),
        **_family("sifive-x280 sifive-p670 spacemit-x60", Processor((*_RV64GC, "v"))),
    },
}


def with_prerequisites(architecture: str, features: set[str]) -> set[str]:
    needed = {need for feature in features for need in PREREQUISITES[architecture][feature]}
    return features if needed <= features else with_prerequisites(architecture, features | needed)
