"""Dividing a kernel's stages into launches, and giving each its schedule.

A launch stores one stage. It also does a reduction that only that stage needs, and whatever is
inlined. Stages pass from one launch to the next through the workspace.
"""

from collections.abc import Callable
from functools import partial

from xdsl.dialects import func
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import te
from stepwell.dialects.locations import describe
from stepwell.dialects.symbols import symbols_in
from stepwell.lowering.loops.add_stages import cache_write
from stepwell.lowering.operators.rows import RowTag
from stepwell.lowering.schedules.gpu.contractions import Contraction, find_contraction
from stepwell.lowering.schedules.gpu.elements import schedule_elements
from stepwell.lowering.schedules.gpu.externs import bind_extern
from stepwell.lowering.schedules.gpu.padded_products import pad_product
from stepwell.lowering.schedules.gpu.products import MatrixView, choose_tiling, schedule_product
from stepwell.lowering.schedules.gpu.reductions import (
    is_worth_sharing,
    schedule_rows,
    schedule_scalar,
)
from stepwell.lowering.schedules.gpu.tracing import Trace
from stepwell.lowering.schedules.kernel import tag_of
from stepwell.support.errors import IRError
from stepwell.support.index import variable
from stepwell.targets.gpu import Gpu


def _is_needed_whole(stage: te.ComputeOp) -> bool:
    users = (use.operation for result in stage.results for use in result.uses)
    return any(isinstance(user, func.ReturnOp | te.StageOp) for user in users)


class _Launches:
    def __init__(self, kernel: func.FuncOp, schedule: te.ScheduleOp, gpu: Gpu) -> None:
        self._block, self._schedule, self._gpu = kernel.body.block, schedule, gpu
        self._stored = {op for op in self._computes() if op.is_reduction or _is_needed_whole(op)}
        self._placed: set[te.ComputeOp] = set()
        self._schedulers: list[Callable[[], None]] = []

    def _computes(self) -> list[te.ComputeOp]:
        return [op for op in self._block.ops if isinstance(op, te.ComputeOp)]

    def _trace(self, stage: te.ComputeOp) -> Trace:
        return Trace(stage, self._stored)

    def _unplaced(self) -> list[te.ComputeOp]:
        return [op for op in self._computes() if op in self._stored and op not in self._placed]

    def _sole_reader(self, reduction: te.ComputeOp) -> Trace | None:
        """The one stage that reads it, if that is free to take it into its launch."""
        traces = (self._trace(op) for op in self._computes() if op in self._stored)
        readers = [trace for trace in traces if trace.reads_of(reduction)]
        if len(readers) != 1 or _is_needed_whole(reduction):
            return None
        reader = readers[0].stage
        return None if reader.is_reduction or reader in self._placed else readers[0]

    def _place_product(self, contraction: Contraction) -> None:
        stage, tiling = contraction.stage, choose_tiling(contraction.product, self._gpu)
        host, view = None, None
        if tiling.parts == 1 and (reader := self._sole_reader(stage)) is not None:
            if (point := reader.sole_point(stage)) is not None:
                host, view = reader.stage, MatrixView.of(reader.stage, contraction.position(point))
        padded = pad_product(contraction, tiling, stored=view is None)
        if padded.partial is not None:
            host = padded.partial
            view = MatrixView.of(host, list(map(variable, host.axes)))
        assert host is not None and view is not None
        own = {*padded.tiles, *padded.fragments, padded.sums, host}
        self._stored |= own
        self._placed |= own
        if padded.result.is_reduction or _is_needed_whole(padded.result):
            self._stored.add(padded.result)
        self._schedulers.append(
            partial(schedule_product, padded, tiling, host, view, self._schedule, self._stored)
        )

    def _place_rows(self) -> None:
        """A softmax or a norm is one launch, whose threads pass over each row several times."""
        if len(stages := self._unplaced()) < 2 or stages[-1].is_reduction:
            return
        *ops, output = stages
        for op in ops:
            one_a_row = op.shape == (*output.shape[:-1], 1) and tag_of(op) == RowTag.ROW
            if not one_a_row or not op.is_reduction or _is_needed_whole(op):
                return
        self._placed |= {output, *ops}
        self._schedulers.append(
            partial(schedule_rows, output, ops, self._schedule, self._gpu, with_columns=True)
        )

    def _place_reduction(self, reduction: te.ComputeOp) -> None:
        if not reduction.shape:
            self._placed.add(reduction)
            self._schedulers.append(partial(schedule_scalar, reduction, self._schedule, self._gpu))
            return
        reader = self._sole_reader(reduction)
        if reader is None or not reader.stage.shape or reader.sole_point(reduction) is None:
            request = te.CacheWriteOp(reduction.results[0])
            self._schedule.body.block.add_op(request)
            request.location = reduction.location
            self._stored.add(copy := cache_write(request))
            reader = self._trace(copy)
        self._placed |= {reader.stage, reduction}
        self._schedulers.append(partial(self._schedule_reduction, reader.stage, reduction))

    def _schedule_reduction(self, output: te.ComputeOp, reduction: te.ComputeOp) -> None:
        if is_worth_sharing(trace := self._trace(reduction), self._gpu):
            schedule_rows(output, [reduction], self._schedule, self._gpu, with_columns=False)
        else:
            schedule_elements(self._trace(output), trace, self._schedule, self._gpu)

    def schedule(self) -> None:
        """Stages are added and replaced first, since that would outdate a primitive."""
        for contraction in filter(None, map(find_contraction, self._computes())):
            self._place_product(contraction)
        self._place_rows()
        for reduction in [op for op in self._unplaced() if op.is_reduction]:
            self._place_reduction(reduction)
        for op in self._computes():
            if op not in self._stored:
                self._schedule.body.block.add_op(te.ComputeInlineOp(op.results[0]))
        for scheduler in self._schedulers:
            scheduler()
        for op in self._unplaced():
            schedule_elements(self._trace(op), None, self._schedule, self._gpu)


def schedule_for_gpu(kernel: func.FuncOp, gpu: Gpu) -> None:
    ops = list(kernel.body.block.ops)
    if symbols := symbols_in(kernel):
        raise IRError(
            f"{describe(ops[0])}: a model for a GPU must have fixed shapes, and {min(symbols)} is "
            "symbolic or depends on data; give --input-shapes, or compile for a CPU"
        )
    for op in ops:
        if isinstance(op, te.ScanOp):
            raise IRError(f"{describe(op)}: has no default schedule on a GPU; bind its loops")
        if isinstance(op, te.ExternOp):
            bind_extern(op)
    Rewriter.insert_op(schedule := te.ScheduleOp(), InsertPoint.before(ops[-1]))
    _Launches(kernel, schedule, gpu).schedule()
