"""The learned model, which ranks schedules that have not been measured."""

import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stepwell.support.errors import StepwellError, suggest

INSTALL_HINT = "pip install 'stepwell[xgboost]'"
_OBJECTIVES = {"rank": "rank:pairwise", "reg": "reg:squarederror"}
_ROUNDS = 60

Rows = Sequence[Sequence[float]]


def has_xgboost() -> bool:
    return importlib.util.find_spec("xgboost") is not None


class CostModel:
    """Boosted trees. With the rank loss they learn only which of two schedules is faster."""

    def __init__(self, loss: str = "rank", seed: int = 0) -> None:
        if loss not in _OBJECTIVES:
            raise StepwellError(f"unknown loss '{loss}'" + suggest(loss, _OBJECTIVES))
        if not has_xgboost():
            raise StepwellError(f"the learned cost model needs xgboost: {INSTALL_HINT}")
        self._settings = {
            "objective": _OBJECTIVES[loss],
            "max_depth": 4,
            "eta": 0.2,
            "min_child_weight": 0,
            "lambda": 1,
            "colsample_bynode": 0.5,
            "nthread": 1,
            "seed": seed,
            "verbosity": 0,
        }
        self._booster: Any = None

    def fit(self, rows: Rows, costs: Sequence[float]) -> None:
        """A schedule that failed has an infinite cost."""
        import xgboost

        speeds = 1 / np.maximum(costs, 1e-12)
        data = xgboost.DMatrix(np.array(rows), speeds / (speeds.max() or 1), nthread=1)
        self._booster = xgboost.train(self._settings, data, _ROUNDS)

    def scores(self, rows: Rows) -> NDArray[np.float32]:
        """Higher is faster."""
        return np.asarray(self._booster.inplace_predict(np.array(rows, np.float32)))
