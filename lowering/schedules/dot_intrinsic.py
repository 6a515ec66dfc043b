"""A dot-product instruction as a `te.intrinsic`, for `te.tensorize`."""

import numpy as np
from xdsl.builder import Builder
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from stepwell.dialects import relay, te, tir
from stepwell.dialects.types import scalar_type, with_lanes
from stepwell.lowering.operators.integer import INT32, dot_term
from stepwell.lowering.operators.stages import Stages, Tensor
from stepwell.support.index import variable
from stepwell.targets.dots import Dot


def dot_intrinsic(dot: Dot, lanes: int, width: int) -> te.IntrinsicOp:
    """`sums[v] += data[k] * weights[v, k]` for `lanes` sums, `width` to an instruction."""
    assert dot.instruction is not None
    tensors = [
        relay.TensorType([dot.group], dot.data),
        relay.TensorType([lanes, dot.group], dot.weight),
    ]
    stages = _stages_in(description := Block(arg_types=tensors))
    data, weights = (Tensor(stages, argument) for argument in description.args)
    stages.reduce(
        "sums",
        [lanes],
        [dot.group],
        lambda at, k: dot_term(data[k], weights[*at, *k]),
        axes=["v", "k"],
    )

    buffers = [tir.BufferType([t.size], t.dtype) for t in tensors]
    buffers.append(tir.BufferType([lanes], np.int32))
    reset, update = Block(arg_types=buffers), Block(arg_types=buffers)
    zeros = _stages_in(reset).constant(0, INT32, lanes)
    reset.add_op(tir.StoreOp(zeros.value, reset.args[-1], [variable(tir.LANE)]))
    group, block, sums = (_load_whole(buffer, update) for buffer in update.args)
    update.add_op(added := tir.DotOp(sums, group, block, dot.instruction, width))
    update.add_op(tir.StoreOp(added.result, update.args[-1], [variable(tir.LANE)]))

    regions = [Region(description), Region(), Region(reset), Region(update)]
    return te.IntrinsicOp(dot.instruction, [[1], [dot.group, 1], [1]], regions)


def _stages_in(block: Block) -> Stages:
    return Stages(Builder(InsertPoint.at_end(block)))


def _load_whole(buffer: SSAValue, block: Block) -> SSAValue:
    type_ = tir.buffer_type(buffer)
    vector = with_lanes(scalar_type(type_.dtype), type_.static_shape[0])
    block.add_op(load := tir.LoadOp.assemble([buffer], [variable(tir.LANE)], [vector]))
    return load.result
