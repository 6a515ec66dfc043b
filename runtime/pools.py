"""Choosing the kind of pool that some code needs."""

from collections.abc import Mapping
from typing import Any

from stepwell.runtime.gpu.pool import GpuPool
from stepwell.runtime.library import Library
from stepwell.runtime.ndarray import Device
from stepwell.runtime.pool import Pool
from stepwell.runtime.vta_pool import VtaPool


def create_pool(
    owner: object,
    library: Library,
    manifest: Mapping[str, Any],
    device: Device,
    threads: int | None,
) -> Pool:
    if device.is_gpu:
        return GpuPool(owner, library, manifest, device)
    return (Pool if library.accelerator is None else VtaPool)(owner, library, manifest, threads)
