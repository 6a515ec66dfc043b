"""Which tuner searches a task, and what it knows at the start."""

from collections.abc import Mapping, Sequence
from typing import Any

from stepwell.auto_scheduler._arguments import instances, refuse
from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike
from stepwell.targets.record_files import read_records
from stepwell.targets.records import Record
from stepwell.tuning.space import Space
from stepwell.tuning.tuners import RandomTuner, Tuner, tuner_named

RETRAINED = "the model is trained anew from the records, which takes under a second"


class XGBModel:
    """The learned model. Without xgboost the search is genetic, and says so."""

    def __init__(
        self,
        verbose_eval: int = 25,
        num_warmup_sample: int = 100,
        seed: int | None = None,
        model_file: PathLike | None = None,
        adaptive_training: bool = False,
    ) -> None:
        refuse("XGBModel", model_file=(model_file, RETRAINED))
        self._seed, self._records = seed, list[Record]()

    def update_from_file(self, file_name: PathLike, n_lines: int | None = None) -> None:
        self._records += read_records(file_name)[:n_lines]


class RandomModel:
    """No model: every candidate is a random one."""


class PreloadMeasuredStates:
    """Start from a file's trials, which then do not count towards `num_measure_trials`."""

    def __init__(self, filename: PathLike) -> None:
        self.filename = filename


class SketchPolicy:
    def __init__(
        self,
        task: Any,
        program_cost_model: XGBModel | RandomModel | None = None,
        params: Mapping[str, Any] | None = None,
        seed: int | None = None,
        verbose: int = 1,
        init_search_callbacks: Sequence[PreloadMeasuredStates] | None = None,
    ) -> None:
        refuse("SketchPolicy", params=(params, "the search takes its settings from the target"))
        if not isinstance(model := program_cost_model or XGBModel(), XGBModel | RandomModel):
            raise StepwellError(f"a cost model is an XGBModel or a RandomModel, not {model!r}")
        self.search_task, self._model, self._seed = task, model, seed
        preloads = instances("init_search_callbacks", init_search_callbacks, PreloadMeasuredStates)
        self._preloaded = [record for own in preloads for record in read_records(own.filename)]

    def _known(self) -> list[Record]:
        return self._preloaded + (self._model._records if isinstance(self._model, XGBModel) else [])

    def _tuner(self, space: Space, default_seed: int) -> Tuner:
        seeds = [self._seed, getattr(self._model, "_seed", None), default_seed]
        kind = tuner_named(None) if isinstance(self._model, XGBModel) else RandomTuner
        return kind(space, next(seed for seed in seeds if seed is not None))
