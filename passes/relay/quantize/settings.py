"""What a user can choose about quantisation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real

from stepwell.dialects.types import Array
from stepwell.support.errors import StepwellError, suggest

METHODS = ("mse", "max")


@dataclass(frozen=True, eq=False)
class Quantization:
    data: str | tuple[Mapping[str, Array], ...] | None = field(default=None, repr=False)
    """Calibration samples: a file, or batches by input name. With None they are random."""
    keep_float: tuple[str, ...] = ()
    """Names of nodes, or globs, whose layers are not quantised."""
    keep_on_cpu: tuple[str, ...] = ()
    """Names of nodes, or globs, whose layers are quantised but not given to an accelerator."""
    method: str = "mse"
    """How a tensor's range follows from its values: least squared error, or their maximum."""
    fixed_range: float | None = None
    """One range for every activation, in place of calibration."""
    skip_convs: tuple[int, ...] = ()
    """Convolutions that are not quantised, by their position among the convolutions."""
    skip_dense: bool = False

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            hint = suggest(self.method, METHODS)
            raise StepwellError(f"unknown calibration method '{self.method}'{hint}")
        limit = self.fixed_range
        if limit is not None and not (isinstance(limit, Real) and 0 < limit < math.inf):
            raise StepwellError(
                f"the range of activations must be a positive number, not {limit!r}"
            )
