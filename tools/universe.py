"""What Stepwell registers with xDSL, so that stock `xdsl-opt` knows it too.

Every xDSL tool imports this file at start-up, so each entry loads only when it is used.
"""

import functools
import importlib
from typing import Any

from xdsl.universe import Universe

PASS_NAMES = (
    "emit-llvm",
    "gpu-expand-vthreads",
    "gpu-insert-barriers",
    "gpu-lower-allreduce",
    "gpu-prefetch-tiles",
    "gpu-split-kernels",
    "gpu-unify-threads",
    "gpu-verify-launches",
    "relay-apply-tuning",
    "relay-calibrate",
    "relay-cse",
    "relay-dce",
    "relay-expand-conv-transpose",
    "relay-fold-constants",
    "relay-fold-pads",
    "relay-fold-scales",
    "relay-fuse-chains",
    "relay-fuse-ops",
    "relay-generate-external",
    "relay-gradient",
    "relay-hoist-epilogues",
    "relay-inline",
    "relay-integer-products",
    "relay-join-in-place",
    "relay-lift-weights",
    "relay-match-patterns",
    "relay-merge-regions",
    "relay-pack-dots",
    "relay-pack-layouts",
    "relay-partition-vta",
    "relay-plan-memory",
    "relay-propagate-layouts",
    "relay-quantize",
    "relay-recognize-attention",
    "relay-recognize-gelu",
    "relay-recognize-norms",
    "relay-simplify-inference",
    "relay-sink-dequantize",
    "relay-sink-transposes",
    "relay-to-te",
    "relay-use-winograd",
    "relay-widen-halves",
    "stepwell-set-target",
    "te-add-stages",
    "te-default-schedule",
    "te-inline",
    "te-to-tir",
    "tir-bind-symbols",
    "tir-check-bounds",
    "tir-contract",
    "tir-expand-math",
    "tir-flatten",
    "tir-outline-parallel",
    "tir-partition-loops",
    "tir-place-storage",
    "tir-simplify",
    "tir-vectorize",
    "to-fused",
    "to-low-tir",
    "to-te",
    "to-tir",
    "to-vta",
    "vta-allocate-sram",
    "vta-bind-handles",
    "vta-claim-sram",
    "vta-expand-threads",
    "vta-fold-loops",
    "vta-insert-syncs",
    "vta-insert-tokens",
    "vta-recognize-alu",
    "vta-recognize-dma",
    "vta-recognize-gemm",
    "vta-refresh-output",
    "vta-reuse-accumulators",
    "vta-specialize-kernels",
    "vta-to-runtime-calls",
)


def _dialect(name: str) -> Any:
    return getattr(importlib.import_module(f"stepwell.dialects.{name}"), name.capitalize())


def _pass(name: str) -> Any:
    from stepwell.lowering.pipelines import PASSES, PIPELINES

    return (PASSES | PIPELINES)[name]


UNIVERSE = Universe(
    all_dialects={
        name: functools.partial(_dialect, name) for name in ("relay", "te", "tir", "vta")
    },
    all_passes={name: functools.partial(_pass, name) for name in PASS_NAMES},
)
