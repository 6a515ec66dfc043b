"""A tuner's trials to match the best of 300 random ones: `python -m benchmarks.tuners`.

A configuration's cost is its time over that of a fixed rival, with which it takes turns. Each is
measured once and remembered in a file, so an interrupted run goes on where it stopped; delete the
file to measure anew. Each seed draws its 300 random trials from one pool, and its tuner starts from
nothing and stops at the mark. Both sides can owe their best to luck, so the two are then timed
against each other for longer.
"""

import argparse
import json
import math
import statistics
from pathlib import Path
from random import Random

from benchmarks import templates  # noqa: F401, since importing them registers them
from benchmarks.timing import header, row
from stepwell import autotvm
from stepwell.runtime.trials.rounds import Timing
from stepwell.support.errors import StepwellError
from stepwell.support.outcomes import Outcome
from stepwell.targets.history import History
from stepwell.targets.knobs import Knobs, format_knobs, parse_knobs
from stepwell.targets.record_files import RecordWriter
from stepwell.targets.records import Record, machine_of
from stepwell.tuning.measurer import Measurer
from stepwell.tuning.tasks import Task
from stepwell.tuning.tuners import TUNERS, RandomTuner, Tuner

RANDOM_TRIALS, MOST_TRIALS, BATCH = 300, 150, 8
POOL_SEED = -1
TIMING = Timing(number=2, repeat=3, min_repeat_ms=8)
IMAGE_RIVAL = (
    "tile_y=-1,1,1 tile_x=-1,1,4 tile_c=-1,1,16 order=0,1,2 padding=whole unroll_tile=True"
)
CASES = {
    "matmul": (
        (192,),
        "tile_y=-1,1,4 tile_x=-1,1,16 tile_k=-1,1 order=0,1,2,3 unroll_tile=True unroll_k=False",
    ),
    "conv3x3": ((24, 32), f"{IMAGE_RIVAL} unroll_taps=False tile_k=-1,32 order_k=0,1,2"),
    "depthwise3x3": ((48, 96), f"{IMAGE_RIVAL} unroll_taps=False"),
}
"""Each template's arguments, and its rival: a tile of 4 by 16, as one might guess."""


class Costs:
    """Those of one task's configurations."""

    def __init__(self, task: Task, rival: Knobs, measurer: Measurer, file: RecordWriter) -> None:
        self.task, self.rival, self.measurer, self.file = task, task.program(rival), measurer, file
        earlier = History(file.existing).of(task.workload, task.target)
        self.known = {format_knobs(record.knobs): record.outcome.cost for record in earlier}

    def remember(self, knobs: Knobs, outcome: Outcome) -> None:
        self.file(
            record := Record(self.task.workload, machine_of(self.task.target), knobs, outcome)
        )
        stored = Record.from_json(json.loads(record.to_line()))  # as a rerun will read it
        self.known[format_knobs(knobs)] = stored.outcome.cost

    def of(self, batch: list[Knobs]) -> list[float]:
        new, programs = [], []
        for knobs in (knobs for knobs in batch if format_knobs(knobs) not in self.known):
            try:
                programs.append(self.task.program(knobs))
                new.append(knobs)
            except StepwellError as error:
                self.remember(knobs, Outcome(error=str(error)))
        if new:
            for position, outcome in self.measurer.measure(self.task, programs, rival=self.rival):
                self.remember(new[position], outcome)
        return [self.known[format_knobs(knobs)] for knobs in batch]

    def ratio(self, first: Knobs, second: Knobs) -> float:
        own, other = map(self.task.program, (first, second))
        ((_, outcome),) = self.measurer.measure(self.task, [own], rival=other, care=8)
        return outcome.cost


def trials_to_reach(mark: float, tuner: Tuner, costs: Costs) -> tuple[float, Knobs]:
    """Failures count too. Also returns the best configuration so far."""
    while len(tuner.measured) < MOST_TRIALS:
        batch = tuner.ask(BATCH)
        for knobs, cost in zip(batch, costs.of(batch), strict=True):
            tuner.tell(knobs, cost)
            if cost <= mark:
                return len(tuner.measured), knobs
    return math.inf, min(tuner.measured.values(), key=lambda pair: pair[1])[0]


def compare(name: str, costs: Costs, options: argparse.Namespace) -> str:
    space, pool = costs.task.space, []
    sampler = RandomTuner(space, POOL_SEED)
    while len(pool) < options.pool:
        batch = sampler.ask(min(5 * BATCH, options.pool - len(pool)))
        pool += zip(costs.of(batch), batch, strict=True)
    counts, ratios = [], []
    for seed in range(options.seeds):
        mark, best = min(Random(seed).sample(pool, RANDOM_TRIALS), key=lambda pair: pair[0])
        count, found = trials_to_reach(mark, TUNERS[options.tuner](space, seed), costs)
        counts.append(count)
        ratios.append(costs.ratio(found, best))

    def shown(count: float) -> str:
        return f"{count:g}" if count <= MOST_TRIALS else f"over {MOST_TRIALS}"

    pooled = [cost for cost, _ in pool]
    return row(
        name,
        f"{space.size:,}",
        f"{statistics.median(pooled) / min(pooled):.1f}",
        ", ".join(map(shown, counts)),
        shown(statistics.median(counts or [0])),
        ", ".join(f"{ratio:.2f}" for ratio in ratios),
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--tuner", choices=TUNERS, default="xgb")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--pool", type=int, default=600, help="random trials to draw from")
    parser.add_argument("--file", type=Path, default=Path("build/tuners.jsonl"))
    options = parser.parse_args(arguments)
    options.file.parent.mkdir(parents=True, exist_ok=True)
    file = RecordWriter(options.file)
    columns = ("Random median over best", "Trials to match, by seed", "Median", "Timed again")
    print(header("Template", "Configurations", *columns))
    with Measurer(TIMING) as measurer:
        for name in options.cases:
            args, rival = CASES[name]
            task = autotvm.task.create(f"benchmark/{name}", args, "llvm")._task
            costs = Costs(task, parse_knobs(rival), measurer, file)
            print(compare(name, costs, options), flush=True)


if __name__ == "__main__":
    main()
