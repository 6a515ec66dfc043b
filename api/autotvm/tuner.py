"""The strategies of search. Each takes a `seed`, which fixes all but the timings."""

import warnings

from stepwell.autotvm._task import Task
from stepwell.autotvm._tuner import Tuner
from stepwell.support.errors import StepwellError, StepwellWarning, suggest
from stepwell.tuning import tuners
from stepwell.tuning.cost_model import INSTALL_HINT, CostModel, has_xgboost
from stepwell.tuning.space import Space

__all__ = ["GATuner", "GridSearchTuner", "RandomTuner", "Tuner", "XGBTuner"]

_FEATURE_TYPES = ("knob", "itervar", "curve")


def _refuse_range(range_idx: object) -> None:
    if range_idx is not None:
        raise StepwellError("range_idx is not supported; narrow the template's knobs instead")


class GridSearchTuner(Tuner):
    """In the order of `config_space.get`."""

    def __init__(self, task: Task, range_idx: None = None, *, seed: int = 0) -> None:
        _refuse_range(range_idx)
        super().__init__(task, tuners.GridTuner, seed)


class RandomTuner(Tuner):
    def __init__(self, task: Task, range_idx: None = None, *, seed: int = 0) -> None:
        _refuse_range(range_idx)
        super().__init__(task, tuners.RandomTuner, seed)


class GATuner(Tuner):
    """After `pop_size` random trials, breeds from the `elite_num` fastest so far."""

    def __init__(
        self,
        task: Task,
        pop_size: int = tuners.GeneticTuner.first_generation,
        elite_num: int = tuners.GeneticTuner.elite,
        mutation_prob: float = tuners.GeneticTuner.second_mutation,
        *,
        seed: int = 0,
    ) -> None:
        if pop_size < 1 or elite_num < 1 or not 0 <= mutation_prob <= 1:
            raise StepwellError(
                "pop_size and elite_num must be at least 1, and mutation_prob from 0 to 1, not "
                f"{pop_size}, {elite_num} and {mutation_prob}"
            )

        def strategy(space: Space, seed: int) -> tuners.Tuner:
            tuner = tuners.GeneticTuner(space, seed)
            tuner.first_generation, tuner.elite = pop_size, elite_num
            tuner.second_mutation = mutation_prob
            return tuner

        super().__init__(task, strategy, seed)


class XGBTuner(Tuner):
    """Measures what a model of boosted trees ranks first, and trains it again after each batch."""

    def __init__(
        self,
        task: Task,
        plan_size: int | None = None,
        feature_type: str = "knob",
        loss_type: str = "rank",
        num_threads: int | None = None,
        optimizer: str = "sa",
        diversity_filter_ratio: float | None = None,
        log_interval: int = 50,
        *,
        seed: int = 0,
    ) -> None:
        if not has_xgboost():
            raise StepwellError(f"XGBTuner needs xgboost: {INSTALL_HINT}; or use GATuner")
        if optimizer != "sa":
            raise StepwellError("another optimizer is not supported; leave it out")
        if feature_type not in _FEATURE_TYPES:
            hint = suggest(feature_type, _FEATURE_TYPES)
            raise StepwellError(f"unknown feature_type '{feature_type}'{hint}")
        if feature_type != "knob":
            message = f"feature_type '{feature_type}' runs as 'knob'"
            warnings.warn(message, StepwellWarning, stacklevel=2)
        model = CostModel(loss_type, seed)
        super().__init__(task, lambda space, seed: tuners.ModelTuner(space, seed, model), seed)
