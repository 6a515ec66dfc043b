"""A VTA configuration, as the constants that schedules are written with."""

import functools
import os
from collections.abc import Mapping
from typing import Any

from stepwell import te
from stepwell.support.errors import TargetError
from stepwell.support.files import PathLike
from stepwell.target import Target, _VtaScope
from stepwell.targets.vta.config import Memory, VtaConfig, load_config
from stepwell.vta._gemm import gemm_intrinsic


class Environment(_VtaScope):
    """Settings as in `vta_config.json`, or that file's path. Those left out have their defaults.

    Inside `with environment:`, it is what `get_env()` and the target "ext_dev" mean.
    """

    inp_scope, wgt_scope, acc_scope = "local.inp_buffer", "local.wgt_buffer", "local.acc_buffer"
    dma_copy, alu = "dma_copy", "alu"
    target_host = "llvm"
    """The simulator runs in this process, whichever board `TARGET` has it model."""

    def __init__(self, cfg: Mapping[str, Any] | PathLike | None = None) -> None:
        if isinstance(cfg, str | os.PathLike):
            config = load_config(cfg)
        elif isinstance(cfg, Mapping | None):
            config = VtaConfig.from_json(cfg or {})
        else:
            raise TargetError(
                f"a VTA configuration is a dictionary or a path, not a {type(cfg).__name__}"
            )
        self._config = config
        self.TARGET, self.HW_VER = config.target, config.hw_ver
        self.BITSTREAM, self.MODEL = config.name, f"{config.target}_{config.name}"
        self.BATCH, self.BLOCK_IN, self.BLOCK_OUT = config.batch, config.block, config.block
        inp, wgt, acc, out = memories = Memory.INP, Memory.WGT, Memory.ACC, Memory.OUT
        widths = list(map(config.lane_bits, memories))
        sizes = list(map(config.element_bytes, memories))
        self.INP_WIDTH, self.WGT_WIDTH, self.ACC_WIDTH, self.OUT_WIDTH = widths
        self.inp_dtype, self.wgt_dtype, self.acc_dtype, self.out_dtype = (f"int{w}" for w in widths)
        self.INP_ELEM_BYTES, self.WGT_ELEM_BYTES, self.ACC_ELEM_BYTES, self.OUT_ELEM_BYTES = sizes
        self.INP_ELEM_BITS, self.WGT_ELEM_BITS = 8 * self.INP_ELEM_BYTES, 8 * self.WGT_ELEM_BYTES
        self.ACC_ELEM_BITS, self.OUT_ELEM_BITS = 8 * self.ACC_ELEM_BYTES, 8 * self.OUT_ELEM_BYTES
        (
            self.UOP_BUFF_SIZE,
            self.INP_BUFF_SIZE,
            self.WGT_BUFF_SIZE,
            self.ACC_BUFF_SIZE,
            self.OUT_BUFF_SIZE,
        ) = (config.depth(m) * config.element_bytes(m) for m in (Memory.UOP, inp, wgt, acc, out))

    def __getattr__(self, name: str) -> int:
        """`LOG_BATCH`, `LOG_ACC_BUFF_SIZE` and the like: the logarithm of any size."""
        size = vars(self).get("BLOCK_IN" if name == "LOG_BLOCK" else name.removeprefix("LOG_"))
        if not isinstance(size, int):
            raise AttributeError(f"a VTA environment has no attribute '{name}'")
        return size.bit_length() - 1

    @property
    def cfg_dict(self) -> dict[str, Any]:
        """A copy of the settings, to edit and make another environment from."""
        return self._config.to_json()

    @property
    def target(self) -> Target:
        with self:
            return Target("ext_dev")

    @property
    def target_vta_cpu(self) -> Target:
        """The host alone, to compare with."""
        return Target(self.target_host)

    @functools.cached_property
    def gemm(self) -> te.TensorIntrin:
        """For `tensorize`: a `[BATCH, BLOCK_IN]` tile by a `[BLOCK_OUT, BLOCK_IN]` one."""
        return gemm_intrinsic(
            self.BATCH, self.BLOCK_IN, self.inp_dtype, self.wgt_dtype, self.acc_dtype
        )

    def __repr__(self) -> str:
        return f"<stepwell.vta.Environment {self.MODEL}>"


_DEFAULT = Environment()


def get_env() -> Environment:
    """The innermost environment; outside any, the default configuration."""
    return Environment._innermost() or _DEFAULT
