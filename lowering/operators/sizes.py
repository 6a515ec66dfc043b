"""Definitions of the ops that make tensors from sizes."""

from stepwell.dialects.relay.sizes import IotaOp, SizesOp
from stepwell.dialects.tir.builder import Scalar
from stepwell.lowering.operators.stages import Stages, Tensor, defines
from stepwell.support.index import Index, ravel


@defines(SizesOp)
def _sizes(stages: Stages, op: SizesOp) -> Tensor:
    def search(position: Index, low: int, high: int) -> Scalar:
        if high - low == 1:
            return stages.index_value(op.values.data[low], op.type.dtype)
        middle = (low + high) // 2
        return stages.when(
            [position - middle],
            lambda: search(position, middle, high),
            lambda: search(position, low, middle),
        )

    return stages.define(op, lambda at: search(ravel(at, op.type.shape), 0, len(op.values.data)))


@defines(IotaOp)
def _iota(stages: Stages, op: IotaOp) -> Tensor:
    return stages.define(op, lambda at: stages.index_value(at[0], op.type.dtype))
