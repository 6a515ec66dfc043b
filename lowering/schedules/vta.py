"""The schedule of a VTA kernel: convolutions of tiles, and the element-wise work after them.

It is what one would write by hand. `targets/vta/tiling.py` chooses the sizes, unless the kernel's
attribute `stepwell.tiling` gives them: `"GROUPS OUTPUTS HEIGHT WIDTH INPUTS KEPT"`.
"""

import functools
from collections.abc import Sequence

from xdsl.dialects import arith, func
from xdsl.ir import SSAValue

from stepwell.dialects import relay, te, tir
from stepwell.dialects.locations import describe, hint_name
from stepwell.dialects.module import string_attribute
from stepwell.lowering.loops.add_stages import cache_read
from stepwell.lowering.operators.stages import Tag
from stepwell.lowering.schedules.builder import Loop, Stage
from stepwell.lowering.schedules.knobs import choose
from stepwell.support.errors import ScheduleError
from stepwell.support.index import substitute
from stepwell.support.index.expr import coefficient_of
from stepwell.support.window import Window
from stepwell.targets.vta.config import VtaConfig
from stepwell.targets.vta.tiling import Convolution, Kept, Tiling, choose_tiling, ranked_tilings

TILING = "stepwell.tiling"
_OFFERED_TILINGS = 96
_INP, _WGT, _ACC = tir.SRAM_SCOPES


def _windows(product: te.ComputeOp, fetch: te.ComputeOp) -> list[Window]:
    """The geometry of the convolution, from the indices of its two stages."""
    read, source, windows = product.reads[0], fetch.reads[0], []
    for axis, tap, kernel in zip((3, 4), product.axes[8:], product.extents[8:], strict=False):
        stride, dilation, skip = (
            coefficient_of(op.indices[axis], counter) or 1
            for op, counter in ((read, product.axes[axis]), (read, tap), (source, fetch.axes[axis]))
        )
        before = -substitute(source.indices[axis], {fetch.axes[axis]: 0})
        beyond = (fetch.shape[axis] - 1) * skip + 1 - relay.tensor_type(source.tensor).shape[axis]
        assert isinstance(kernel, int) and isinstance(before, int) and isinstance(beyond, int)
        windows.append(Window(kernel, stride * skip, dilation, before, max(beyond - before, 0)))
    return windows


def _numbers(tiling: Tiling) -> tuple[int, ...]:
    return *tiling[:5], list(Kept).index(tiling.kept), tiling.parts


def _tiling(kernel: func.FuncOp, conv: Convolution, config: VtaConfig) -> Tiling:
    if (text := string_attribute(kernel, TILING)) is None:
        if (tiling := choose_tiling(conv, config)) is None:
            raise ScheduleError(f"{describe(kernel)}: not even one output fits in VTA's SRAMs")
        ranked = functools.partial(ranked_tilings, conv, config, _OFFERED_TILINGS)
        *sizes, kept, parts = choose("tiling", _numbers(tiling), lambda: map(_numbers, ranked()))
        groups, outputs, height, width, inputs = sizes
        doubled = tiling.double_buffered
        return Tiling(groups, outputs, height, width, inputs, list(Kept)[kept], doubled, parts)
    try:
        *words, operand = text.split()
        groups, outputs, height, width, inputs = map(int, words)
        return Tiling(groups, outputs, height, width, inputs, Kept(operand))
    except ValueError:
        raise ScheduleError(
            f"{describe(kernel)}: {TILING} must give groups, outputs, height, width and inputs, "
            f"and then one of {', '.join(Kept)}; it is '{text}'"
        ) from None


def _copy(
    tensor: SSAValue, reader: te.ComputeOp, name: str, schedule: te.ScheduleOp
) -> te.ComputeOp:
    schedule.body.block.add_op(primitive := te.CacheReadOp(tensor, reader.results[0]))
    primitive.location = reader.location
    hint_name((copy := cache_read(primitive)).results[0], name)
    return copy


def _alu_steps(stages: Sequence[te.ComputeOp]) -> int:
    ops = (op for stage in stages for op in stage.body.ops)
    return sum(op.dialect_name() == "arith" and not isinstance(op, arith.ConstantOp) for op in ops)


def schedule_for_vta(kernel: func.FuncOp, schedule: te.ScheduleOp, config: VtaConfig) -> None:
    *computes, last = (op for op in kernel.body.ops if isinstance(op, te.ComputeOp))
    products = [op for op in computes if op.tag is not None and op.tag.data == Tag.TILES]
    fetches = [op for op in computes if op.tag is not None and op.tag.data == Tag.STAGING]
    if not products or len(fetches) != len(products) or relay.tensor_type(last.results[0]).symbols:
        raise ScheduleError(f"{describe(kernel)}: a VTA kernel needs a fixed-size relay.tile_conv")
    for constant in (op for op in computes if not op.reads):
        schedule.body.block.add_op(te.ComputeInlineOp(constant.results[0]))
    elementwise = [op for op in computes if op.reads and op not in (*products, *fetches)]
    weights = [_copy(op.reads[1].tensor, op, "wgt", schedule) for op in products]
    operands = [
        _copy(tensor, op, "per_channel", schedule)
        for op in elementwise
        for tensor in dict.fromkeys(read.tensor for read in op.reads)
        if tensor in kernel.args
    ]

    images, groups, outputs, height, width, *_ = relay.tensor_type(last.results[0]).static_shape
    source = relay.tensor_type(fetches[0].reads[0].tensor).static_shape
    down, across = _windows(products[0], fetches[0])
    conv = Convolution(
        *(images, groups, outputs, height, width, source[2]),
        (down, across),
        source[4],
        len(products),
        _alu_steps(elementwise),
        len(operands),
    )
    tiling = _tiling(kernel, conv, config)

    output = Stage(last, schedule)
    n, *tiled = output.spatial[:5]
    (g, c, h, w), inner = zip(*map(output.split, tiled, tiling[:4]), strict=True)
    outer = (n, g, h, w, c) if tiling.kept is Kept.INPUTS else (g, c, n, h, w)
    output.make_innermost(*outer, *inner, *output.spatial[5:])
    output.pragma("dma_copy")

    def place(op: te.ComputeOp, scope: str, pragma: str | None, site: Loop) -> Stage:
        stage = Stage(op, schedule)
        stage.set_scope(scope, pragma)
        stage.compute_at(site)
        if tiling.double_buffered and op not in operands:
            stage.double_buffer()
        return stage

    for op, fetch, weight in zip(products, fetches, weights, strict=True):
        product = place(op, _ACC, None, outer[-1])
        step, blocks = product.split(product.reduced[0], tiling.inputs)
        *pixels, rows, lanes = product.spatial
        _, *taps, depth = product.reduced
        part = step
        if tiling.parts > 1:
            part, pixels[2] = product.split(pixels[2], tiling.outputs // tiling.parts)
            product.make_innermost(step, part)
        product.make_innermost(*pixels, blocks, *taps, rows, lanes, depth)
        place(fetch, _INP, "dma_copy", w if tiling.kept is Kept.INPUTS else step)
        place(weight, _WGT, "dma_copy", c if tiling.kept is Kept.WEIGHTS else part)
    for op in operands:
        place(op, _ACC, "dma_copy", c)
    for op in elementwise:
        place(op, _ACC, "alu", outer[-1])
