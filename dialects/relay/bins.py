"""Pooling over parts of an image whose places and sizes are data."""

from typing import ClassVar

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from stepwell.dialects.locations import describe
from stepwell.dialects.relay.base import (
    FusionKind,
    RelayOp,
    TensorType,
    require,
    require_kind,
    require_one_of,
    require_same_dtype,
)
from stepwell.dialects.types import format_shape


@irdl_op_definition
class PoolBinsOp(RelayOp):
    """The "sum" or "max" of a lattice of samples, for each bin of each region.

    Input `[N, H, W, C]`, images `[R]`, rows `[R, A, 3]` and columns `[R, B, 3]` give
    `[R, A, B, C]`. Each triple is a bin's first coordinate, its step and its count of samples. A
    sample reads the pixel that it falls in. With `bilinear` it is four terms: the pixels around
    it, weighted. Up to a pixel outside, it moves to the edge, and further out it is 0. So is an
    empty bin. An image that does not exist fails the run.
    """

    name = "relay.pool_bins"
    FUSION: ClassVar[FusionKind] = FusionKind.OPAQUE
    input = operand_def(TensorType)
    images = operand_def(TensorType)
    rows = operand_def(TensorType)
    columns = operand_def(TensorType)
    kind = prop_def(StringAttr)
    bilinear = opt_prop_def(UnitAttr)

    def __init__(
        self,
        input: SSAValue,
        images: SSAValue,
        rows: SSAValue,
        columns: SSAValue,
        kind: str,
        bilinear: bool = False,
    ) -> None:
        self._build([input, images, rows, columns], kind=kind, bilinear=bilinear)

    @property
    def failure(self) -> str:
        """What a run reports for an image that does not exist."""
        return f"{describe(self)}: a region's image is outside the batch"

    def infer_type(self) -> TensorType:
        source, images, rows, columns = self.input_types
        require_one_of("kind", self.kind, ("sum", "max"))
        require_kind(source, "f")
        require_kind(images, "i")
        require_same_dtype([source, rows, columns])
        require(
            source.rank == 4 and 0 not in source.shape[:3],
            f"needs images [N, H, W, C] with some pixels, not {format_shape(source.shape)}",
        )
        for bins in (rows, columns):
            require(
                bins.rank == 3 and bins.shape[::2] == (*images.shape, 3),
                f"bins {format_shape(bins.shape)} must be triples for each of the regions, "
                f"whose images are {format_shape(images.shape)}",
            )
        return source.with_shape([*rows.shape[:2], columns.shape[1], source.shape[3]])
