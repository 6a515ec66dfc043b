"""The job that runs a whole model in a worker, and times each kernel where it stands."""

import statistics
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from stepwell.runtime.executable import Array, Executable, Instance
from stepwell.runtime.profile import trace_run
from stepwell.runtime.trials.arguments import Fill, formals_of, inputs_for, mismatch
from stepwell.runtime.trials.kernels import (
    Code,
    aligned,
    counts_cycles,
    load,
    run_once,
    threads_for,
)
from stepwell.runtime.trials.rounds import median_and_spread
from stepwell.support.errors import RunError
from stepwell.support.outcomes import Outcome, Unit

WHOLE = "the whole model"
_FILL = Fill(-1, 1, 32, 1)
"""Wide integers are tokens, masks and indices, for which 0 and 1 are safe."""
_TOLERANCE = 1e-4
_SETTLING_SECONDS = 0.002
"""For the other model's threads to stop spinning."""
_CACHEABLE_BYTES = 64 << 20
_LEAST_ROUNDS, _RUNS_PER_TURN = 4, 2


class BuiltModel(NamedTuple):
    code: Code
    params: Array


@dataclass(frozen=True)
class Race:
    """The last model against the first, for each group of kernels and for `WHOLE`.

    With one model, it is a profile. A group that never runs, as in a branch not taken, has no time.
    """

    models: Sequence[BuiltModel]
    groups: Mapping[str, str]
    """By kernel name."""
    cores: int
    seconds: float

    def __call__(self) -> dict[str, Outcome]:
        instances = [
            Instance(
                Executable(code.interface, load(code), aligned(params)), threads_for(self.cores)
            )
            for code, params in self.models
        ]
        inputs = inputs_for(formals_of(self.models[0].code.interface["inputs"]), _FILL)
        outputs = [run_once(instance, inputs)[0] for instance in instances]
        if error := mismatch(outputs[-1], outputs[0], _TOLERANCE):
            raise RunError(error)
        names = [WHOLE, *self.groups.values()]
        if counts_cycles(instances[0]):
            before, after = self._cycles(instances[0]), self._cycles(instances[-1])
            return {name: Outcome(after[name], before[name], unit=Unit.CYCLES) for name in names}
        runs: list[list[dict[str, float]]] = [[] for _ in instances]
        end, order = time.perf_counter() + self.seconds, list(range(len(instances)))
        while len(runs[0]) < _LEAST_ROUNDS * _RUNS_PER_TURN or time.perf_counter() < end:
            for which in order:
                runs[which] += self._turn(instances[which])
            order.reverse()
        return {name: self._outcome(name, runs[0], runs[-1]) for name in names}

    def _cycles(self, instance: Instance) -> Counter[str]:
        graph, cycles = instance.executable.manifest["graph"], Counter[str]()
        for call, streams in instance.pool.streams.items():
            own = sum(stream.cycles for stream in streams)
            cycles[WHOLE] += own
            if call is not None and (group := self.groups.get(graph[call]["kernel"])):
                cycles[group] += own
        return cycles

    def _turn(self, instance: Instance) -> list[dict[str, float]]:
        time.sleep(_SETTLING_SECONDS)
        if instance.executable.params.array.nbytes < _CACHEABLE_BYTES:
            instance.run()  # alone, it would find its weights in cache
        runs = []
        for _ in range(_RUNS_PER_TURN):
            seconds = dict.fromkeys([WHOLE, *self.groups.values()], 0.0)
            for call in trace_run(instance):
                seconds[WHOLE] += call.seconds
                if call.kernel in self.groups:
                    seconds[self.groups[call.kernel]] += call.seconds
            runs.append(seconds)
        return runs

    @staticmethod
    def _outcome(
        name: str, before: Sequence[Mapping[str, float]], after: Sequence[Mapping[str, float]]
    ) -> Outcome:
        pairs = zip(before, after, strict=True)
        if not (ratios := [new[name] / old[name] for old, new in pairs if old[name] and new[name]]):
            return Outcome(0, 0)
        ratio, spread = median_and_spread(ratios)
        default = statistics.median(run[name] for run in before)
        return Outcome(ratio * default, default, spread)
