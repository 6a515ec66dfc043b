"""Target strings, and the description of a CPU that schedules are computed from."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace

import llvmlite.binding as llvm

from stepwell.support import host
from stepwell.support.errors import TargetError, suggest
from stepwell.support.memory import ALIGNMENT
from stepwell.targets import cpus, gpu
from stepwell.targets.gpu import Gpu
from stepwell.targets.vta.config import Memory, VtaConfig

_OPTIONS = (
    "mcpu",
    "mtriple",
    "mattr",
    "num-cores",
    "mfloat-abi",
    "mabi",
    "device",
    "keys",
    "model",
)
"""The last three are labels in TVM's target strings, which change nothing here."""
_VTA_OPTIONS = {key.lower().replace("_", "-"): key for key in VtaConfig().to_json()}
_VTA_FLAGS = {"0": False, "1": True}
_KINDS = {"llvm": _OPTIONS, "vta": (*_OPTIONS, *_VTA_OPTIONS), **gpu.OPTIONS}
_ON_MACOS = ("x86_64", "aarch64")
_ABIS = {"armv7": ["aapcs-linux"], "riscv64": ["lp64d"]}
_USUAL_TRIPLES = {name: f"{name}-linux-gnu" for name in cpus.PROCESSORS} | {
    "armv7": "armv7l-linux-gnueabihf"
}
_DEFAULT_CORES = 8
"""How many cores to divide work for when the machine is not this one."""


@dataclass(frozen=True)
class CpuTarget:
    text: str
    triple: str
    architecture: str
    system: str
    cpu: str
    features: frozenset[str]
    l1_bytes: int
    l2_bytes: int
    cores: int
    vta: VtaConfig | None = None
    """The accelerator that this CPU drives."""
    gpu: Gpu | None = None
    """The GPU that runs every kernel. This CPU then only launches them."""

    @property
    def alignment(self) -> int:
        """Of each buffer, in bytes. VTA addresses DRAM in whole elements."""
        return max([ALIGNMENT, *(map(self.vta.element_bytes, Memory) if self.vta else ())])

    @property
    def vector_bytes(self) -> int:
        return 64 if "avx512f" in self.features else 32 if "avx" in self.features else 16

    @property
    def vector_registers(self) -> int:
        if self.architecture == "riscv64" and "v" not in self.features:
            return 8  # a vector is then four of its 32 scalar registers
        return 32 if self.features & {"avx512f", "v"} or self.architecture == "aarch64" else 16

    @property
    def pointer_bytes(self) -> int:
        return 4 if self.architecture == "armv7" else 8

    @property
    def tile_registers(self) -> int:
        """How many are left for a product's accumulators and weights.

        One holds the broadcast input, and without a multiply-add another holds the product. On
        ARM, LLVM loads inputs ahead, and spills unless it has two more for that.
        """
        if self.architecture == "x86_64":
            return self.vector_registers - (1 if "fma" in self.features else 2)
        return self.vector_registers - (1 if self.architecture == "riscv64" else 3)

    @property
    def spills_when_unrolled(self) -> bool:
        """Whether LLVM runs out of registers if it is given several steps of a product at once."""
        return self.architecture == "armv7" or self.vector_registers < 16

    @property
    def is_host_platform(self) -> bool:
        return (self.architecture, self.system) == (host.architecture(), host.system())

    def lanes(self, item_bytes: int) -> int:
        return self.vector_bytes // item_bytes


@functools.cache
def parse_target(text: str) -> CpuTarget:
    """`llvm [-mcpu=NAME] [-mtriple=TRIPLE] [-mattr=+a,-b] [-num-cores=N]`; bare, it is this CPU.

    `vta` takes those options for its host, and each setting of its configuration: `-log-block=5`.
    `cuda`, `nvptx` and `rocm` name a GPU.
    """
    options = _parse_options(text)
    if (kind := text.split()[0]) in gpu.OPTIONS:
        # The baseline of any architecture will do for launching, and has a GPU's 16-byte vectors.
        launcher = parse_target(f"llvm -mtriple={options.get('host', llvm.get_process_triple())}")
        if launcher.pointer_bytes != 8:
            raise TargetError(f"the host of a GPU must be 64-bit, and '{options['host']}' is not")
        return replace(launcher, text=" ".join(text.split()), gpu=gpu.gpu_from(kind, options))
    triple, architecture, system = _platform(options)
    same_platform = (architecture, system) == (host.architecture(), host.system())
    name = options.get("mcpu", cpus.BASELINE[architecture] if "mtriple" in options else "native")
    if name == "native" and same_platform:
        name, processor, cores = llvm.get_host_cpu_name(), _host_processor(), host.usable_cores()
    else:
        processor, cores = _named_processor(name, architecture), _DEFAULT_CORES
    if (count := options.get("num-cores")) is not None:
        if not count.isdecimal() or int(count) < 1:
            raise TargetError(f"-num-cores must be a positive whole number, not '{count}'")
        cores = int(count)
    features = _edit_features(architecture, set(processor.features), options.get("mattr", ""))
    return CpuTarget(
        text=" ".join(text.split()),
        triple=triple,
        architecture=architecture,
        system=system,
        cpu=name,
        features=frozenset(features),
        l1_bytes=processor.l1_bytes,
        l2_bytes=processor.l2_bytes,
        cores=cores,
        vta=_vta_config(options) if kind == "vta" else None,
    )


def _platform(options: dict[str, str]) -> tuple[str, str, str]:
    """The triple as LLVM needs it, the architecture and the system."""
    triple = options.get("mtriple", llvm.get_process_triple())
    architecture = host.canonical_architecture(triple.split("-")[0])
    system = "darwin" if "apple" in triple else "linux" if "linux" in triple else None
    if system is None or architecture not in (_ON_MACOS if system == "darwin" else cpus.PROCESSORS):
        raise TargetError(
            f"unsupported triple '{triple}'; Stepwell generates code for x86_64 and aarch64 on "
            "Linux and macOS, and for armv7 and riscv64 on Linux (for example aarch64-linux-gnu)"
        )
    for option, accepted in {
        "mfloat-abi": ["hard"],
        "mabi": _ABIS.get(architecture, []),
        "device": ["cpu", "arm_cpu"],
    }.items():
        if option in options and options[option] not in accepted:
            advice = f"use {' or '.join(accepted)}" if accepted else "leave it out"
            raise TargetError(
                f"-{option}={options[option]} is not supported on {architecture}; {advice}"
            )
    if architecture == "armv7":
        if "android" in triple or not (triple.endswith("hf") or "mfloat-abi" in options):
            raise TargetError(
                f"triple '{triple}' passes floats in integer registers, and Stepwell generates "
                f"only hard-float code; use {_USUAL_TRIPLES[architecture]}"
            )
        triple = "armv7-unknown-linux-gnueabihf"  # LLVM finds the ABI in the fourth part
    return triple, architecture, system


def _vta_config(options: dict[str, str]) -> VtaConfig:
    settings: dict[str, object] = {}
    for option, key in _VTA_OPTIONS.items():
        if (value := options.get(option)) is not None:
            settings[key] = _VTA_FLAGS.get(value, value) if key.endswith("_EN") else value
            if key.startswith("LOG_") and value.isdecimal():
                settings[key] = int(value)
    return VtaConfig.from_json(settings)


def vta_target(config: VtaConfig, host: str = "llvm") -> str:
    """The target string for this accelerator, driven by the CPU of the target `host`."""
    settings, defaults = config.to_json(), VtaConfig().to_json()
    own = [
        f"-{option}={int(settings[key]) if key.endswith('_EN') else settings[key]}"
        for option, key in _VTA_OPTIONS.items()
        if settings[key] != defaults[key]
    ]
    cpu = [f"-{k}={value}" for k, value in _parse_options(host).items() if k in _OPTIONS]
    return " ".join(["vta", *own, *cpu])


def _parse_options(text: str) -> dict[str, str]:
    kind, *words = text.split() or [""]
    if kind not in _KINDS:
        raise TargetError(f"unknown target '{kind}'" + suggest(kind, _KINDS))
    options = {}
    for word in words:
        key, _, value = word.lstrip("-").partition("=")
        if key not in _KINDS[kind]:
            known = [f"-{option}" for option in _KINDS[kind]]
            raise TargetError(f"unknown target option '-{key}'" + suggest(f"-{key}", known))
        if not value:
            raise TargetError(f"target option '{word}' needs a value, as in -{key}=VALUE")
        options[key] = value
    return options


def _named_processor(name: str, architecture: str) -> cpus.Processor:
    known = cpus.PROCESSORS[architecture]
    if name in known:
        return known[name]
    for other, processors in cpus.PROCESSORS.items():
        if name in processors:
            raise TargetError(f"CPU '{name}' is {other}; add -mtriple={_USUAL_TRIPLES[other]}")
    raise TargetError(f"unknown {architecture} CPU '{name}'" + suggest(name, known, list_up_to=99))


def _host_processor() -> cpus.Processor:
    architecture = host.architecture()
    known = cpus.PROCESSORS[architecture]
    typical = known.get(llvm.get_host_cpu_name(), known[cpus.BASELINE[architecture]])
    features = typical.features
    if architecture == "x86_64":  # a virtual machine may hide some of its processor's features
        present = llvm.get_host_cpu_features()
        features = tuple(name for name in cpus.PREREQUISITES[architecture] if present.get(name))
    elif host.system() == "linux":  # its processor may be one that has no row here
        found = host.cpu_features() & cpus.PREREQUISITES[architecture].keys()
        features = (*known[cpus.BASELINE[architecture]].features, *sorted(found))
    return cpus.Processor(
        features, host.cache_bytes(1) or typical.l1_bytes, host.cache_bytes(2) or typical.l2_bytes
    )


def _edit_features(architecture: str, features: set[str], edits: str) -> set[str]:
    features = cpus.with_prerequisites(architecture, features)
    known = cpus.PREREQUISITES[architecture]
    baseline = cpus.PROCESSORS[architecture][cpus.BASELINE[architecture]]
    required = cpus.with_prerequisites(architecture, set(baseline.features))
    for edit in filter(None, edits.split(",")):
        name = edit.lstrip("+-")
        if name not in known:
            hint = suggest(name, known, list_up_to=99)
            raise TargetError(f"unknown {architecture} feature '{name}' in -mattr{hint}")
        if edit.startswith("-") and name in required:
            raise TargetError(f"{architecture} code cannot be generated without {name}")
        if edit.startswith("-"):
            features = {
                f for f in features if name not in cpus.with_prerequisites(architecture, {f})
            }
        else:
            features = cpus.with_prerequisites(architecture, features | {name})
    return features
