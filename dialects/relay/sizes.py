"""Tensors that are made from sizes alone."""

from collections.abc import Iterable, Sequence

from xdsl.irdl import irdl_op_definition, prop_def

from stepwell.dialects.relay.base import TensorType, require
from stepwell.dialects.relay.movement import MovementOp
from stepwell.dialects.settings import SizesAttr
from stepwell.support.index import Index


@irdl_op_definition
class SizesOp(MovementOp):
    """Size expressions as i64 elements, in row-major order: `relay.sizes values [N, N * 2]`."""

    name = "relay.sizes"
    values = prop_def(SizesAttr)

    def __init__(self, values: Sequence[Index], shape: Iterable[int]) -> None:
        self._build([], TensorType(shape, "int64"), values=SizesAttr(tuple(values)))

    def infer_type(self) -> TensorType:
        count = len(self.values.data)
        require(count > 0, "needs at least one value")
        require(count == self.type.size, f"lists {count} values, which do not fill {self.type}")
        return TensorType(self.type.shape, "int64")


@irdl_op_definition
class IotaOp(MovementOp):
    """The i64 numbers from 0, as many as the result's one axis holds."""

    name = "relay.iota"

    def __init__(self, count: Index) -> None:
        self._build([], TensorType([count], "int64"))

    def infer_type(self) -> TensorType:
        return TensorType([self.type.size], "int64")
