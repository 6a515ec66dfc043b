"""TE: what each element of a tensor is, and beside it a schedule that says in which order."""

from xdsl.ir import Dialect

from stepwell.dialects.te.compute import ComputeOp, ReadOp, YieldOp, yielded
from stepwell.dialects.te.schedule import (
    AxesOp,
    ComputeAtOp,
    ComputeInlineOp,
    FuseOp,
    LoopType,
    MarkLoopOp,
    ParallelOp,
    PlacementOp,
    ReorderOp,
    ScheduleOp,
    SchedulePrimitive,
    SplitOp,
    UnrollOp,
    VectorizeOp,
    is_reduced,
    stage_of,
)

Te = Dialect(
    "te",
    [
        ComputeOp,
        ReadOp,
        YieldOp,
        ScheduleOp,
        AxesOp,
        SplitOp,
        FuseOp,
        ReorderOp,
        ParallelOp,
        VectorizeOp,
        UnrollOp,
        ComputeAtOp,
        ComputeInlineOp,
    ],
    [LoopType],
)

__all__ = [
    "AxesOp",
    "ComputeAtOp",
    "ComputeInlineOp",
    "ComputeOp",
    "FuseOp",
    "LoopType",
    "MarkLoopOp",
    "ParallelOp",
    "PlacementOp",
    "ReadOp",
    "ReorderOp",
    "ScheduleOp",
    "SchedulePrimitive",
    "SplitOp",
    "Te",
    "UnrollOp",
    "VectorizeOp",
    "YieldOp",
    "is_reduced",
    "stage_of",
    "yielded",
]
