"""The meaning of Relay in NumPy: the oracle for tests, and the evaluator of constants."""

from stepwell.reference import (  # noqa: F401
    elementwise,
    integer,
    movement,
    quantized,
    reductions,
    transformer,
    windows,
    winograd,
)
from stepwell.reference.evaluate import (
    Weights,
    evaluate_op,
    prepared_params,
    read_weight,
    run_module,
)

__all__ = ["Weights", "evaluate_op", "prepared_params", "read_weight", "run_module"]
