"""The tasks of a model."""

from collections.abc import Iterable, Mapping
from typing import Any

from numpy.typing import ArrayLike

from stepwell._ir_module import IRModule
from stepwell._relay_expr import Op
from stepwell._relay_function import Function
from stepwell._tuning import fused_model
from stepwell.autotvm._config import ConfigSpace
from stepwell.autotvm._task import Task
from stepwell.autotvm._templates import TENSOR
from stepwell.dialects import relay
from stepwell.relay.op import get as op_named
from stepwell.support.errors import StepwellError
from stepwell.target import Target
from stepwell.tuning.kernel_tasks import KernelTask, kernel_tasks
from stepwell.tuning.space import UnionSpace

_CONVOLUTIONS = ("packed_conv", "depthwise_conv", "winograd_conv", "dot_conv", "tile_conv")
_BECOMES = {
    "relay.conv": _CONVOLUTIONS,
    "relay.conv_transpose": ("conv", *_CONVOLUTIONS),
    "relay.matmul": ("packed_matmul", "dot_matmul", "batch_matmul", "attend", "tile_conv"),
}
"""What an op may be by the time that it is in a kernel."""


def _op_names(ops: Iterable[Op | str]) -> set[str]:
    names = set()
    for op in [ops] if isinstance(ops, Op | str) else ops:
        if not isinstance(op, Op | str):
            raise StepwellError(f'ops takes the like of relay.op.get("nn.conv2d"), not {op!r}')
        name = op_named(op if isinstance(op, str) else op.name).name
        names |= {name, *(f"relay.{later}" for later in _BECOMES.get(name, ()))}
    return names


def _arguments(task: KernelTask) -> tuple[Any, ...]:
    """The main op's operands, and then any strides, padding and dilations, as TVM lists them."""
    ops = [op for op in task._kernel.body.ops if isinstance(op, relay.RelayOp) and op.operands]
    main = next((op for op in ops if op.FUSION is relay.FusionKind.ANCHOR), ops[0])
    shapes = [tuple(type_.static_shape) for type_ in main.input_types]
    if isinstance(main, relay.TileConvOp):  # TVM's packed layouts have no axis for groups
        (batch, groups, inputs, *image), (_, _, outputs, *taps) = shapes
        shapes = [(batch, groups * inputs, *image), (groups * outputs, inputs, *taps)]
    pairs = zip(shapes, main.input_types, strict=True)
    tensors = tuple((TENSOR, shape, type_.dtype.name) for shape, type_ in pairs)
    if isinstance(main, relay.WindowOp):
        return *tensors, *(tuple(sizes.data) for sizes in (main.strides, main.pads, main.dilations))
    return tensors


def extract_from_program(
    mod: IRModule | Function,
    params: Mapping[str, ArrayLike] | None = None,
    target: str | Target | None = None,
    target_host: str | Target | None = None,
    ops: Iterable[Op | str] | None = None,
) -> list[Task]:
    """A task for each distinct kernel that has knobs; with `ops`, for those that hold one."""
    chosen = Target(target or Target.current() or "llvm", target_host)
    wanted, found = None if ops is None else _op_names(ops), []
    for task in kernel_tasks(*fused_model(mod, params, chosen)):
        if wanted is None or any(op.name in wanted for op in task._kernel.body.ops):
            assert isinstance(task.space, UnionSpace)
            space = ConfigSpace(task.space)
            found.append(Task(task.workload.name, _arguments(task), chosen, task, space))
    return found
