"""The rules that derive a kernel's outlines: what to inline, fuse, and reduce in two steps."""

import itertools
import math
from collections.abc import Container, Iterator

from xdsl.dialects import arith, func
from xdsl.ir import Operation, Region

from stepwell.dialects import te, tir
from stepwell.lowering.schedules.sketch_knobs import PARTS, STRANDS, Factor, Outline
from stepwell.lowering.schedules.sketch_nests import Dataflow, axis_groups, computes_of, sizes_of
from stepwell.support.index import Index, substitute
from stepwell.targets.target import CpuTarget
from stepwell.tuning.sketch_accesses import accesses_of, lanes_of

_FUNCTION_WEIGHT = 12
"""About how many operations `exp` and its kin become."""
_HEAVIEST_RECOMPUTED = 8
_SLIGHT_REUSE = 1.25
_MOST_SINGLE_CHOICES = 4
_LEAST_SHARED_TERMS = 1 << 15
_PARTS_PER_CORE = 4
_MOST_STRAND_VECTORS = 4


def _weight(op: Operation) -> int:
    if op.regions:
        return max(map(_region_weight, op.regions))
    if op.dialect_name() == "math" or isinstance(op, tir.CallExternOp):
        return _FUNCTION_WEIGHT
    return bool(op.results) and not isinstance(op, arith.ConstantOp)


def _region_weight(region: Region) -> int:
    return sum(_weight(op) for block in region.blocks for op in block.ops)


class WeighedDataflow(Dataflow):
    """It also follows how many operations each stage's body has, and which indices it tests."""

    def __init__(self, kernel: func.FuncOp) -> None:
        super().__init__(kernel)
        self.weights = {op: sum(map(_region_weight, op.regions)) for op in self.reads}
        self.tests: dict[te.ComputeOp, list[Index]] = {
            op: [i for test in op.walk() if isinstance(test, tir.TestOp) for i in test.indices]
            for op in self.reads
        }

    def inline(self, stage: te.ComputeOp) -> None:
        for reader, indices in self.readings(stage):
            point = dict(zip(stage.axes, indices, strict=True))
            self.weights[reader] += self.weights[stage] - 1
            self.tests[reader] += [substitute(test, point) for test in self.tests[stage]]
        super().inline(stage)


def _finishing_stages(flow: Dataflow) -> set[object]:
    """The reductions, and the element-wise stages that follow them."""
    found: set[object] = set()
    for op in flow.covered:
        sources = ((r, r.tensor.owner) for r in flow.reads[op] if r.tensor.owner in found)
        if op.is_reduction or any(
            isinstance(source, te.ComputeOp) and axis_groups(op, read.indices, source.shape)
            for read, source in sources
        ):
            found.add(op)
    return found


def _inlining(kernel: func.FuncOp, recomputed: Container[int]) -> tuple[Outline, list[int]]:
    """The outline that inlines these of the doubtful stages, and all the doubtful ones it met."""
    flow, inlined, doubtful = WeighedDataflow(kernel), [], []
    finishing, stages = _finishing_stages(flow), list(enumerate(computes_of(kernel)))
    for number, op in reversed(stages):
        if not flow.can_inline(op):
            continue
        readers = [reader for reader, _ in flow.readings(op)]
        uses = sum(math.prod(sizes_of(reader.extents)) for reader in readers)
        tested_in_sum = flow.tests[op] and any(reader.is_reduction for reader in readers)
        if op in finishing:  # the last of these is stored, so that the reduction has a follower
            inline = flow.follower(op) is not None
        elif uses <= _SLIGHT_REUSE * math.prod(sizes_of(op.shape)) and not tested_in_sum:
            inline = True
        elif flow.weights[op] <= _HEAVIEST_RECOMPUTED and len(op.reads) <= 2:
            doubtful.append(number)
            inline = number in recomputed
        else:
            inline = False
        if inline:
            flow.inline(op)
            inlined.append(number)
    # Of several reductions with one follower, the last is fused.
    fused = {
        found[0]: number
        for number, op in stages
        if op.is_reduction and op in flow.covered and (found := flow.follower(op))
    }
    return Outline(tuple(sorted(inlined)), tuple(sorted(fused.values()))), doubtful


def _factors(
    flow: Dataflow, op: te.ComputeOp, number: int, vectors: int, parts: bool, target: CpuTarget
) -> Iterator[Factor]:
    """Strands where memory runs along a reduced axis, and parts where threads would be idle."""
    rank, terms, lanes = len(op.shape), sizes_of(op.reduce_extents), lanes_of(op, target)
    accesses, size = accesses_of(flow.reads[op], op), math.prod(sizes_of(op.shape))
    along = None
    for axis, extent in enumerate(terms):
        strides = {access.strides[rank + axis] for access in accesses}
        if vectors and extent >= 2 * lanes and strides - {0} == {1}:
            along = axis
    count = _PARTS_PER_CORE * target.cores
    width = 1 if along is None else lanes * min(vectors, terms[along] // (2 * lanes))
    if parts and target.cores > 1 and size < count * lanes:
        axis = max(range(len(terms)), key=lambda k: min(terms[k], count))
        unit = width if axis == along else 1
        length = math.ceil(terms[axis] / count / unit) * unit
        if size * math.prod(terms) >= _LEAST_SHARED_TERMS and length < terms[axis]:
            yield Factor(number, PARTS, axis, length)
    if along is not None:
        yield Factor(number, STRANDS, along, width)


def outlines_of(kernel: func.FuncOp, target: CpuTarget) -> list[Outline]:
    """The first stores every doubtful stage, and factors nothing."""
    stages = computes_of(kernel)
    first, doubtful = _inlining(kernel, ())
    choices = [*([number] for number in doubtful[:_MOST_SINGLE_CHOICES]), range(len(stages))]
    outlines = []
    for outline in dict.fromkeys([first, *(_inlining(kernel, own)[0] for own in choices)]):
        flow = Dataflow(kernel)
        for number in reversed(outline.inlined):
            flow.inline(stages[number])
        for vectors, parts in itertools.product((0, 1, _MOST_STRAND_VECTORS), (False, True)):
            factors = (
                factor
                for number, op in enumerate(stages)
                if op.is_reduction and op in flow.covered
                for factor in _factors(flow, op, number, vectors, parts, target)
            )
            outlines.append(outline._replace(factors=tuple(factors)))
    return list(dict.fromkeys(outlines))
