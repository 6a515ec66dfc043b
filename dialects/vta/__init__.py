"""VTA: the accelerator's instructions, among the loops of TIR that issue them."""

from xdsl.ir import Dialect

from stepwell.dialects.vta.kernels import (
    AluImmediateOp,
    AluOp,
    GemmOp,
    KernelOp,
    Level,
    ResetOp,
)
from stepwell.dialects.vta.sram import SCOPES, InstructionOp, SramOp, config_of, sram_of
from stepwell.dialects.vta.tokens import PopOp, PushOp, SyncOp, TokenOp
from stepwell.dialects.vta.transfers import Block2D, CpuPointerOp, LoadOp, StoreOp, TransferOp

Vta = Dialect(
    "vta",
    [
        SramOp,
        LoadOp,
        StoreOp,
        ResetOp,
        GemmOp,
        AluOp,
        AluImmediateOp,
        PushOp,
        PopOp,
        SyncOp,
        CpuPointerOp,
    ],
)

__all__ = [
    "SCOPES",
    "AluImmediateOp",
    "AluOp",
    "Block2D",
    "CpuPointerOp",
    "GemmOp",
    "InstructionOp",
    "KernelOp",
    "Level",
    "LoadOp",
    "PopOp",
    "PushOp",
    "ResetOp",
    "SramOp",
    "StoreOp",
    "SyncOp",
    "TokenOp",
    "TransferOp",
    "Vta",
    "config_of",
    "sram_of",
]
