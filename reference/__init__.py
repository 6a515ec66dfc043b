"""The meaning of Relay in NumPy: the oracle for tests, and the evaluator of constants."""

from stepwell.reference.evaluate import (
    Weights,
    evaluate_op,
    read_weight,
)
from stepwell.reference.modules import prepared_params, run_module
from stepwell.support.packages import import_files

import_files(__name__)

__all__ = ["Weights", "evaluate_op", "prepared_params", "read_weight", "run_module"]
