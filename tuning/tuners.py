"""The strategies that choose which schedules to measure next."""

import itertools
import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from random import Random

import numpy as np
from numpy.typing import NDArray

from stepwell.support.errors import StepwellError, StepwellWarning, suggest
from stepwell.targets.knobs import Knobs, format_knobs
from stepwell.tuning.cost_model import INSTALL_HINT, CostModel, has_xgboost
from stepwell.tuning.space import Space

_PATIENCE = 200
"""After so many repeats for each schedule wanted, a strategy has nothing new to offer."""


class Tuner(ABC):
    """Ask it for schedules, and tell it their costs. It never offers one twice."""

    def __init__(self, space: Space, seed: int = 0) -> None:
        self.space, self.random, self._seed = space, Random(seed), seed
        self.measured: dict[str, tuple[Knobs, float]] = {}
        self._offered: set[str] = set()
        self._rest = space.grid()

    def tell(self, knobs: Knobs, cost: float) -> None:
        """The cost of a schedule that failed is infinite."""
        self._offered.add(text := format_knobs(knobs))
        self.measured[text] = knobs, cost

    def is_new(self, knobs: Knobs) -> bool:
        return format_knobs(knobs) not in self._offered

    def ask(self, count: int) -> list[Knobs]:
        """Fewer than `count` only when the space is used up."""
        # So that a resumed search does not spend its patience on the first run's draws.
        self.random.seed(f"{self._seed} {len(self._offered)}")
        chosen = []
        proposals = itertools.islice(self.proposals(count), _PATIENCE * count)
        for knobs in filter(self.is_new, itertools.chain(proposals, self._rest)):
            self._offered.add(format_knobs(knobs))
            chosen.append(knobs)
            if len(chosen) >= count:
                break
        return chosen

    @abstractmethod
    def proposals(self, count: int) -> Iterator[Knobs]:
        """Best first. They may repeat, and only the first `count` new ones are taken."""


class GridTuner(Tuner):
    def __init__(self, space: Space, seed: int = 0) -> None:
        if space.size is None:
            raise StepwellError("these schedules cannot be listed, so a grid search is impossible")
        super().__init__(space, seed)

    def proposals(self, count: int) -> Iterator[Knobs]:
        return iter(())  # every tuner ends with the grid


class RandomTuner(Tuner):
    def proposals(self, count: int) -> Iterator[Knobs]:
        while True:
            yield self.space.sample(self.random)


class GeneticTuner(Tuner):
    """Breeds the fastest schedules so far, with a few strangers."""

    first_generation = 16
    elite = 6
    strangers = 0.1
    second_mutation = 0.3

    def fastest(self, count: int) -> list[Knobs]:
        """Knobs of exactly equal cost gave one program, so only the first of them counts."""
        by_cost = {cost: knobs for knobs, cost in reversed(self.measured.values())}
        return [by_cost[cost] for cost in sorted(by_cost)[:count] if cost < math.inf]

    def child(self, parents: Sequence[Knobs]) -> Knobs:
        """Earlier parents breed more."""
        space, random = self.space, self.random
        odds = [1 / (rank + 1) for rank in range(len(parents))]
        first, second = random.choices(parents, odds, k=2)
        if first is not second and random.random() < 0.4:
            first = space.cross(first, second, random)
            if random.random() < 0.5:
                return first
        first = space.mutate(first, random)
        return space.mutate(first, random) if random.random() < self.second_mutation else first

    def proposals(self, count: int) -> Iterator[Knobs]:
        yield from self.space.starts()
        parents = self.fastest(self.elite)
        # Without a good start, the first generation has to look around.
        is_early = len(self.measured) < self.first_generation and not self.space.starts()
        for attempt in itertools.count():
            stuck = attempt > _PATIENCE * count // 2
            if is_early or not parents or stuck or self.random.random() < self.strangers:
                yield self.space.sample(self.random)
            else:
                yield self.child(parents)


class ModelTuner(GeneticTuner):
    """Evolves many schedules under a learned model, and measures only the most promising.

    By its ranks alone, trials would all go to the best so far, varied in knobs that do not matter.
    So a schedule also gains for being unlike those measured, in the features that do.
    """

    least_measured = 16
    population = 128
    generations = 4
    curiosities = (0.5, 2, 1, 4)
    """What a schedule like no other gains, in standard deviations of speed. Trials take turns."""

    def __init__(self, space: Space, seed: int = 0, model: CostModel | None = None) -> None:
        super().__init__(space, seed)
        self._model = model or CostModel(seed=seed)
        self._rows: dict[str, Sequence[float]] = {}

    def _row(self, text: str, knobs: Knobs) -> Sequence[float]:
        if text not in self._rows:
            self._rows[text] = self.space.features(knobs)
        return self._rows[text]

    def _choose(self, rows: NDArray[np.float32], known: NDArray[np.float32]) -> Iterator[int]:
        """Positions in `rows`. Each choice makes its likes less new."""
        speeds, crowds = self._model.speeds(rows), self._model.likeness(rows, known).sum(1)
        for turn in range(len(known), len(known) + len(rows)):
            curiosity = self.curiosities[turn % len(self.curiosities)]
            yield (best := int(np.argmax(speeds + curiosity / np.sqrt(1 + crowds))))
            speeds[best] = -math.inf
            crowds += self._model.likeness(rows, rows[best : best + 1])[:, 0]

    def _evolve(self, count: int) -> list[Knobs]:
        """Up to `count` schedules that have not been offered."""
        known = np.array([self._row(t, k) for t, (k, _) in self.measured.items()], np.float32)
        self._model.fit(known, [cost for _, cost in self.measured.values()])
        seen, survivors, rows = set(self._offered), list[Knobs](), known[:0]
        parents = self.fastest(self.elite)
        young = [self.space.sample(self.random) for _ in range(self.population)]
        for _ in range(self.generations):
            young += [self.child(parents) for _ in range(self.population)]
            fresh = {text: knobs for knobs in young if (text := format_knobs(knobs)) not in seen}
            if not fresh:
                break
            seen.update(fresh)
            survivors += fresh.values()
            rows = np.vstack([rows, np.array(list(map(self.space.features, fresh.values())), "f")])
            chosen = list(
                itertools.islice(self._choose(rows, known), max(self.population // 4, count))
            )
            survivors, rows = [survivors[position] for position in chosen], rows[chosen]
            parents, young = list(survivors), []
        return survivors[:count]

    def proposals(self, count: int) -> Iterator[Knobs]:
        bred = filter(self.is_new, itertools.islice(super().proposals(count), _PATIENCE * count))
        if len(self.measured) >= self.least_measured and self.fastest(1):
            # A share is left to plain breeding, which can find what the model is wrong about.
            yield from self._evolve(count - count // 8)
        yield from bred


TUNERS: dict[str, type[Tuner]] = {
    "xgb": ModelTuner,
    "ga": GeneticTuner,
    "random": RandomTuner,
    "gridsearch": GridTuner,
}


def tuner_named(name: str | None) -> type[Tuner]:
    """By default the learned model, or without xgboost the genetic tuner, with a warning."""
    if name is None and not has_xgboost():
        message = f"xgboost is not installed, so the genetic tuner is used ({INSTALL_HINT})"
        warnings.warn(message, StepwellWarning, stacklevel=2)
        return GeneticTuner
    if (name := name or "xgb") not in TUNERS:
        raise StepwellError(f"unknown tuner '{name}'" + suggest(name, TUNERS))
    if name == "xgb" and not has_xgboost():
        raise StepwellError(f"the tuner 'xgb' needs xgboost: {INSTALL_HINT}; or choose 'ga'")
    return TUNERS[name]
