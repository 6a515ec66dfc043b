"""Decide where every buffer lives, so that a run of fixed shapes allocates nothing.

A small buffer goes on the stack, where LLVM can keep it in registers. A larger one goes in the
thread's scratch memory if it is inside a parallel loop, and otherwise in a workspace that the
function takes as a last argument. An entry also takes one buffer with all its parameters. Only
a buffer of symbolic size goes on the heap. An entry's slots come first in its workspace.

For a GPU, the workspace is on the device, and a buffer inside a launch is a block's or a thread's.
"""

import itertools
from dataclasses import dataclass, field
from typing import TypeAlias

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from stepwell.dialects import relay, tir, vta
from stepwell.dialects.limits import check_arena
from stepwell.dialects.locations import describe
from stepwell.dialects.module import PARAMS, SLOTS, functions, is_private, target_of
from stepwell.dialects.tir.gpu import is_gpu_loop
from stepwell.dialects.tir.memory import users_of
from stepwell.passes.compiled import compiled_kernels
from stepwell.passes.tir.scopes import is_parallel_loop
from stepwell.support.errors import IRError, ScheduleError
from stepwell.support.memory import align

_Call: TypeAlias = func.CallOp | tir.CallOp


@dataclass
class _Arena:
    """Places in a buffer whose size is known only once they are all chosen."""

    alignment: int
    size: int = 0
    places: list[tuple[Operation, int, tir.BufferType]] = field(default_factory=list)

    def place(self, op: Operation, offset: int, type_: tir.BufferType) -> int:
        """Reserve memory for `op`, and return where it ends."""
        self.places.append((op, offset, type_))
        end = offset + align(type_.static_bytes, self.alignment)
        check_arena(op, end)
        self.size = max(self.size, end)
        return end

    def settle_in(self, buffer: SSAValue) -> None:
        for op, offset, type_ in self.places:
            view = tir.ViewOp(buffer, offset, type_)
            view.location = op.location
            if isinstance(op, _Call):
                assert op.parent is not None
                op.parent.insert_op_before(view, op)
                end = len(op.plain_operands if isinstance(op, tir.CallOp) else op.operands)
                op.operands = [*op.operands[:end], view.result, *op.operands[end:]]
            else:
                Rewriter.replace_op(op, view)


class _Placer:
    def __init__(self, module: ModuleOp, stack_bytes: int) -> None:
        self._stack_bytes, self._target = stack_bytes, target_of(module)
        self._functions = {function.sym_name.data: function for function in functions(module)}
        self._compiled = compiled_kernels(module)
        self._workspaces: dict[func.FuncOp, int | None] = {}

    def place_function(self, function: func.FuncOp) -> int:
        """Returns the size of the workspace that callers must now pass."""
        if function in self._workspaces:
            if (size := self._workspaces[function]) is None:
                raise IRError(f"{describe(function)}: recursion is not supported, but by tir.call")
            return size
        if any(
            isinstance(t, relay.TensorType)
            for t in (*function.function_type.inputs, *function.function_type.outputs)
        ):
            raise IRError(f"{describe(function)}: is not TIR yet; run to-tir first")
        self._workspaces[function] = shared = self._shared_by_recursion(function)
        workspace = _Arena(self._target.alignment)
        self._place_block(function.body.block, workspace, 0, False)
        if shared is not None and any(isinstance(op, tir.AllocOp) for op, *_ in workspace.places):
            raise IRError(f"{describe(function)}: is recursive, so it must keep buffers in slots")
        if not is_private(function):
            _place_params(function, self._target.alignment)
        if workspace.places or not is_private(function):
            workspace.settle_in(_add_argument(function, "workspace", workspace.size))
        self._workspaces[function] = workspace.size
        return workspace.size

    def _reached_from(self, function: func.FuncOp) -> list[func.FuncOp]:
        """By `tir.call`, which alone may be recursive."""
        reached: list[func.FuncOp] = []
        for caller in itertools.chain([function], reached):
            for op in caller.walk():
                if isinstance(op, tir.CallOp):
                    callee = self._functions.get(op.callee.string_value())
                    reached += [] if callee is None or callee in reached else [callee]
        return reached

    def _shared_by_recursion(self, function: func.FuncOp) -> int | None:
        """The workspace of a cycle of calls, which only what they call outside it uses."""
        if not is_private(function) or function not in (reached := self._reached_from(function)):
            return None
        cycle = {f.sym_name.data: f for f in reached if function in self._reached_from(f)}
        calls = (op for f in cycle.values() for op in f.walk() if isinstance(op, _Call))
        outside = [call for call in calls if call.callee.string_value() not in cycle]
        return align(max([0, *map(self._workspace_for, outside)]), self._target.alignment)

    def _place_block(self, block: Block, arena: _Arena, top: int, in_parallel: bool) -> None:
        for op in block.ops:
            if isinstance(op, tir.AllocOp):
                top = self._place_buffer(op, arena, top)
            elif isinstance(op, _Call):
                if size := self._workspace_for(op):
                    arena.place(op, top, tir.byte_buffer(size))  # free again after the call
            elif is_gpu_loop(op) and self._target.gpu:
                _place_on_device(op)
            elif is_parallel_loop(op) and not in_parallel:
                self._place_scratch(op.regions[0].block)
            else:
                for region in op.regions:
                    self._place_block(region.block, arena, top, in_parallel)

    def _workspace_for(self, call: _Call) -> int:
        if compiled := self._compiled.get(name := call.callee.string_value()):
            return compiled.workspace
        if (callee := self._functions.get(name)) is None or not is_private(callee):
            raise IRError(f"{describe(call)}: {call.callee} must be private and have a body")
        return self.place_function(callee)

    def _place_buffer(self, op: tir.AllocOp, arena: _Arena, top: int) -> int:
        type_, scope = op.result.type, "global" if op.scope is None else op.scope.data
        if scope in tir.SRAM_SCOPES:
            raise IRError(f"{describe(op)}: only VTA has {op.scope} memory; build for target vta")
        if scope == "slots":
            entry = op.parent_op()
            if not isinstance(entry, func.FuncOp) or is_private(entry) or top or type_.symbols:
                raise IRError(f"{describe(op)}: slots must be an entry's first buffer")
            entry.attributes[SLOTS] = IntegerAttr(type_.static_bytes // 8, i64)
            return arena.place(op, top, type_)
        if self._target.gpu:
            _check_in_device_memory(op, scope)
            return arena.place(op, top, type_)
        if scope not in ("global", "local", "stack"):
            or_gpu = ", or build for a GPU" * (scope == "shared")
            raise IRError(
                f'{describe(op)}: a CPU has no {op.scope} memory; use "local" or "global"{or_gpu}'
            )
        if type_.symbols:
            heap = tir.HeapAllocOp(type_)
            heap.location = op.location
            Rewriter.replace_op(op, heap)
        elif scope == "stack" or (
            type_.static_bytes <= self._stack_bytes and not self._may_be_transferred(op.result)
        ):
            op.scope = StringAttr("stack")
        else:
            return arena.place(op, top, type_)
        return top

    def _may_be_transferred(self, buffer: SSAValue) -> bool:
        """An accelerator cannot reach the stack."""
        users = users_of(buffer) if self._target.vta else ()
        return any(isinstance(user, vta.TransferOp | func.CallOp) for user in users)

    def _place_scratch(self, body: Block) -> None:
        scratch = _Arena(self._target.alignment)
        self._place_block(body, scratch, 0, True)
        if scratch.places and body.first_op is not None:
            body.insert_op_before(memory := tir.ScratchOp(scratch.size), body.first_op)
            memory.result.name_hint = "scratch"
            scratch.settle_in(memory.result)


def _check_in_device_memory(op: tir.AllocOp, scope: str) -> None:
    """A buffer outside every launch is there for all of them."""
    name = f"%{op.result.name_hint or 'buffer'}"
    if scope != "global":
        raise ScheduleError(
            f"{describe(op)}: {name} is {scope} memory, which lasts only as long as a block; "
            "compute it at a loop that is bound to blockIdx, or inside one"
        )
    if op.result.type.symbols:
        raise ScheduleError(
            f"{describe(op)}: on a GPU, the size of {name} cannot depend on "
            f"{min(op.result.type.symbols)}; inline it, compute it at a loop, or pass it in"
        )


def _place_on_device(launch: Operation) -> None:
    for op in launch.walk():
        if isinstance(op, tir.AllocOp):
            scope, name = op.scope.data if op.scope else "local", op.result.name_hint or "buffer"
            if scope not in ("shared", "local", "stack"):
                raise ScheduleError(
                    f'{describe(op)}: %{name} must be "shared" or "local", not "{scope}"'
                )
            op.scope = StringAttr("shared" if scope == "shared" else "stack")


def _add_argument(function: func.FuncOp, name: str, size: int) -> SSAValue:
    argument = function.body.block.insert_arg(tir.byte_buffer(size), len(function.args))
    argument.name_hint = name
    function.update_function_type()
    return argument


def _place_params(function: func.FuncOp, alignment: int) -> None:
    """Lay parameters out in the order of use, so that a run reads them as one stream."""
    params, offsets = _Arena(alignment), dict[str, int]()
    for op in function.walk():
        if isinstance(op, tir.ParamOp):
            params.place(op, offsets.setdefault(op.key.data, params.size), op.result.type)
    params.settle_in(_add_argument(function, "params", params.size))
    function.attributes[PARAMS] = DictionaryAttr(
        {k: IntegerAttr(o, i64) for k, o in offsets.items()}
    )


@dataclass(frozen=True)
class PlaceStoragePass(ModulePass):
    """Put each buffer on the stack, in per-thread scratch memory, or in the workspace."""

    name = "tir-place-storage"
    stack_bytes: int = 4096
    """The largest buffer to put on the stack."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        placer = _Placer(op, self.stack_bytes)
        for function in functions(op):
            if PARAMS not in function.attributes:
                placer.place_function(function)
