"""The space of sketches: the schedules that rules derive from a definition, with no template."""

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from random import Random

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp

from stepwell.dialects.module import functions
from stepwell.lowering.schedules.sketch_knobs import KnobReader, Outline, Tiling, sketch_knobs
from stepwell.lowering.schedules.sketch_nests import covered_stages, nests_of, sizes_of
from stepwell.lowering.schedules.sketch_stages import factor_reductions
from stepwell.lowering.signatures import holds_stages
from stepwell.support.errors import ScheduleError, TargetError
from stepwell.targets.knobs import Knobs
from stepwell.targets.target import CpuTarget
from stepwell.tuning.sketch_annotation import Annotator
from stepwell.tuning.sketch_costs import NestCosts
from stepwell.tuning.sketch_features import features_of
from stepwell.tuning.sketch_layout import Layout
from stepwell.tuning.sketch_outlines import WeighedDataflow, outlines_of
from stepwell.tuning.space import Space
from stepwell.tuning.tasks import Task

_MOST_DESCRIBED_NESTS = 4
_OUTLINE_CHANGES = 0.08
"""Their share of mutations."""
_FIELD_GROUPS = (
    ("vector", "registers", "unroll"),
    ("tasks", "order", "parallel", "site"),
    ("passes", "block"),
    ("packs",),
)
"""The fields of a tiling that a child inherits together."""


class SketchSpace(Space):
    """`kernel` holds stages, and no primitives."""

    def __init__(self, kernel: func.FuncOp, target: CpuTarget) -> None:
        self._kernel, self._target = kernel.clone(), target
        self._annotators: dict[Outline, Annotator] = {}

    @functools.cached_property
    def outlines(self) -> list[Outline]:
        return outlines_of(self._kernel, self._target)

    @functools.cached_property
    def _odds(self) -> list[float]:
        cycles = (self._annotator(outline).least_cycles for outline in self.outlines)
        return list(itertools.accumulate(count**-2 for count in cycles))

    @functools.cached_property
    def _slots(self) -> int:
        counts = (len(self._annotator(outline).nests) for outline in self.outlines)
        return min(max(counts), _MOST_DESCRIBED_NESTS)

    def _annotator(self, outline: Outline) -> Annotator:
        if outline not in self._annotators:
            stages = factor_reductions(kernel := self._kernel.clone(), outline.factors)
            nests = nests_of(flow := WeighedDataflow(kernel), stages, outline)
            costs = [NestCosts(nest, flow, self._target) for nest in nests]
            self._annotators[outline] = Annotator(costs, self._target)
        return self._annotators[outline]

    def _read(self, knobs: Knobs) -> tuple[Outline, dict[str, Tiling]]:
        outline = (reader := KnobReader(knobs)).outline()
        tilings = {
            nest.label: reader.tiling(nest.label, len(nest.shape), len(nest.terms), nest.packable)
            for nest in self._annotator(outline).nests
        }
        reader.refuse_the_rest()
        return outline, tilings

    @property
    def size(self) -> None:
        return None

    def __contains__(self, knobs: Knobs) -> bool:
        try:
            outline, tilings = self._read(knobs)
        except ScheduleError:
            return False
        return bool(tilings) and self._annotator(outline).layout_of(tilings) is not None

    def _random_outline(self, random: Random) -> Outline:
        return random.choices(self.outlines, cum_weights=self._odds)[0]

    def sample(self, random: Random) -> Knobs:
        """The better of two by the rough count of cycles, which weeds out most bad luck."""
        outlines = [self._random_outline(random) for _ in range(2)]
        drawn = [(own, self._annotator(own).completed({}, random)) for own in outlines]
        outline, layout = min(drawn, key=lambda pair: pair[1].cycles)
        return sketch_knobs(outline, layout.tilings)

    def _carried_over(
        self, tilings: Mapping[str, Tiling], old: Outline, new: Outline, random: Random
    ) -> Layout:
        extents = {nest.label: (nest.shape, nest.terms) for nest in self._annotator(old).nests}
        kept = {
            nest.label: tilings[nest.label]
            for nest in self._annotator(new).nests
            if extents.get(nest.label) == (nest.shape, nest.terms)
        }
        return self._annotator(new).completed(kept, random)

    def mutate(self, knobs: Knobs, random: Random) -> Knobs:
        outline, tilings = self._read(knobs)
        if random.random() < _OUTLINE_CHANGES and (new := self._random_outline(random)) != outline:
            return sketch_knobs(new, self._carried_over(tilings, outline, new, random).tilings)
        return sketch_knobs(outline, self._annotator(outline).mutated(tilings, random).tilings)

    def cross(self, first: Knobs, second: Knobs, random: Random) -> Knobs:
        (outline, tilings), (other, others) = self._read(first), self._read(second)
        if other != outline:
            return first
        for label, fields in itertools.product(tilings, _FIELD_GROUPS):
            if random.random() < 0.5:
                inherited = {field: getattr(others[label], field) for field in fields}
                tilings[label] = tilings[label]._replace(**inherited)
        return sketch_knobs(outline, self._annotator(outline).completed(tilings, random).tilings)

    def features(self, knobs: Knobs) -> Sequence[float]:
        outline, tilings = self._read(knobs)
        layout = (annotator := self._annotator(outline)).layout_of(tilings)
        assert layout is not None
        choices = len(outline.inlined), len(outline.factors)
        return [*choices, *features_of(layout, annotator.busiest, self._slots)]


def refuse_accelerator(target: CpuTarget) -> None:
    if target.vta is not None or target.gpu is not None:
        raise TargetError(
            f"the auto-scheduler has no rules for {'a GPU' if target.gpu else 'VTA'}; tune its "
            "templates instead, with autotvm or with `stepwell tune` and no --enable-autoscheduler"
        )


def sketches_of(definition: ModuleOp, target: CpuTarget) -> SketchSpace | None:
    """For the one function of the module that holds stages. None if there is nothing to choose."""
    refuse_accelerator(target)
    for kernel in filter(holds_stages, functions(definition)):
        if any(math.prod(sizes_of(op.extents)) > 1 for op in covered_stages(kernel)):
            return SketchSpace(kernel, target)
    return None


def sketch_space(task: Task) -> Space | None:
    return sketches_of(task.definition(), task.target)
