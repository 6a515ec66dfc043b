"""TIR: loops over buffers. TE borrows its scalar ops for the bodies of its stages."""

from xdsl.ir import Dialect

from stepwell.dialects.index_syntax import LANE
from stepwell.dialects.tir.control import ForOp, IfOp, LaunchOp, LoopKind, YieldOp
from stepwell.dialects.tir.indexed import IndexedOp, IndicesAttr
from stepwell.dialects.tir.memory import (
    AccessOp,
    AllocOp,
    BufferType,
    LoadOp,
    MaskedLoadOp,
    MaskedStoreOp,
    ParamOp,
    ReadingOp,
    ScratchOp,
    StoreOp,
    ViewOp,
    WritingOp,
    buffer_type,
    byte_buffer,
)
from stepwell.dialects.tir.native import LlvmOp
from stepwell.dialects.tir.scalar import (
    BroadcastOp,
    CastOp,
    CmpOp,
    IndexOp,
    MulAddOp,
    SelectOp,
    TestOp,
)

Tir = Dialect(
    "tir",
    [
        ForOp,
        IfOp,
        YieldOp,
        LaunchOp,
        AllocOp,
        ScratchOp,
        ParamOp,
        ViewOp,
        LoadOp,
        MaskedLoadOp,
        StoreOp,
        MaskedStoreOp,
        LlvmOp,
        IndexOp,
        TestOp,
        CmpOp,
        SelectOp,
        CastOp,
        MulAddOp,
        BroadcastOp,
    ],
    [BufferType, IndicesAttr],
)

__all__ = [
    "LANE",
    "AccessOp",
    "AllocOp",
    "BroadcastOp",
    "BufferType",
    "CastOp",
    "CmpOp",
    "ForOp",
    "IfOp",
    "IndexOp",
    "IndexedOp",
    "IndicesAttr",
    "LaunchOp",
    "LlvmOp",
    "LoadOp",
    "LoopKind",
    "MaskedLoadOp",
    "MaskedStoreOp",
    "MulAddOp",
    "ParamOp",
    "ReadingOp",
    "ScratchOp",
    "SelectOp",
    "StoreOp",
    "TestOp",
    "Tir",
    "ViewOp",
    "WritingOp",
    "YieldOp",
    "buffer_type",
    "byte_buffer",
]
