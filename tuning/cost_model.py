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
_RELEVANCE_ROUNDS, _MOST_RELEVANT = 12, 16
_STRANGENESS = 6
"""Schedules that differ in every feature that matters are alike by e to the minus this."""

Rows = Sequence[Sequence[float]] | NDArray[np.float32]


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
        self._relevance = self._speeds = self._scores = np.zeros(0)

    def fit(self, rows: Rows, costs: Sequence[float]) -> None:
        """A schedule that failed has an infinite cost."""
        import xgboost

        speeds = 1 / np.maximum(costs, 1e-12)
        speeds /= speeds.max() or 1
        data = xgboost.DMatrix(table := np.array(rows, np.float32), speeds, nthread=1)
        self._booster = xgboost.train(self._settings, data, _ROUNDS)
        self._speeds, self._scores = np.sort(speeds), np.sort(self.scores(table))
        # To ranks, noise among equals is as large as any effect, so relevance takes a regression.
        settings = self._settings | {"objective": _OBJECTIVES["reg"], "eta": 0.3}
        gains = xgboost.train(settings, data, _RELEVANCE_ROUNDS).get_score("", "total_gain")
        self._relevance = np.sqrt([gains.get(f"f{k}", 0) for k in range(table.shape[1])])

    def scores(self, rows: Rows) -> NDArray[np.float64]:
        """Higher is faster."""
        return np.asarray(self._booster.inplace_predict(np.array(rows, np.float32)), float)

    def speeds(self, rows: Rows) -> NDArray[np.float64]:
        """Those of the measured schedules that rank alike, in standard deviations."""
        scores = self.scores(rows)
        speeds = np.interp(scores, self._scores, self._speeds) / (self._speeds.std() or 1)
        return np.asarray(speeds + 0.05 * scores / (self._scores.std() or 1))  # to break ties

    def likeness(self, rows: Rows, others: Rows) -> NDArray[np.float64]:
        """For each pair, from 0 to 1: how far they agree in the features that affect speed."""
        columns = np.argsort(-self._relevance)[:_MOST_RELEVANT]
        first, second = (np.nan_to_num(np.asarray(r)[:, columns], nan=-1) for r in (rows, others))
        weights = self._relevance[columns] / (self._relevance[columns].sum() or 1)
        return np.asarray(np.exp(-_STRANGENESS * ((first[:, None] != second) @ weights)))
