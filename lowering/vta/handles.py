"""Address DRAM as the runtime API does: by the handle of a whole allocation, and an offset.

An entry's buffers are handles, so the CPU reaches them through `vta.cpu_pointer`. A function that
transfers part of one takes the handle and the part's byte offset as two more arguments.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import IndexType, ModuleOp, UnitAttr
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from stepwell.dialects import tir, vta
from stepwell.dialects.locations import describe, hint_name, stamp
from stepwell.dialects.module import HANDLES, PARAMS, functions, is_private, target_of
from stepwell.dialects.tir.memory import root_of
from stepwell.support.errors import IRError
from stepwell.support.index import Index, variable

_HANDLE = tir.byte_buffer(0)
"""A handle is opaque, so its type claims no memory."""


def _before(user: Operation, op: Operation) -> SSAValue:
    stamp(op, user.location)
    Rewriter.insert_op(op, InsertPoint.before(user))
    return op.results[0]


class _Binder:
    def __init__(self, module: ModuleOp) -> None:
        self._functions = {function.sym_name.data: function for function in functions(module)}
        self._alignment = target_of(module).alignment
        self._transferred: dict[func.FuncOp, list[int]] = {}

    def bind(self, function: func.FuncOp) -> list[int]:
        """Returns the arguments for which callers must now add a handle and an offset."""
        if function in self._transferred:
            return self._transferred[function]
        block, places = function.body.block, dict[BlockArgument, tuple[SSAValue, Index]]()
        buffers = [a for a in function.args if isinstance(a.type, tir.BufferType)]
        pointers = {a: list(a.uses) for a in buffers}

        def place(buffer: SSAValue, unit: int, user: Operation) -> tuple[SSAValue, Index]:
            """The buffer's handle, and its offset in units of so many bytes."""
            root, offset = root_of(buffer)
            if not isinstance(root, BlockArgument) or offset % unit != 0:
                raise IRError(
                    f"{describe(user)}: %{root.name_hint or 'buffer'} is not in memory that VTA "
                    f"can reach: an argument or a buffer of fixed size, aligned to {unit} bytes"
                )
            if root not in places:
                places[root] = _add_handle(function, root) if is_private(function) else (root, 0)
            return places[root][0], places[root][1] // unit + offset // unit

        for op in list(function.walk()):
            if isinstance(op, vta.TransferOp):
                handle, offset = place(op.dram, vta.config_of(op).element_bytes(op.memory), op)
                # The view only carries the element type, which tells ACC from ACC_8BIT.
                typed = tir.ViewOp(handle, 0, tir.buffer_type(op.dram).with_shape([0]))
                moved = op.block._replace(dram_index=op.block.dram_index + offset)
                new = type(op)(op.sram, _before(op, typed), moved)
                new.location = op.location
                Rewriter.replace_op(op, new)
            elif isinstance(op, func.CallOp):
                for position in self.bind(self._functions[op.callee.string_value()]):
                    handle, offset = place(op.operands[position], self._alignment, op)
                    opaque = _before(op, tir.ViewOp(handle, 0, _HANDLE))
                    start = _before(op, tir.IndexOp(offset * self._alignment))
                    op.operands = [*op.operands, opaque, start]

        # The CPU's pointer comes from the handle too. As an argument, it would promise LLVM that
        # nothing else, the accelerator included, writes there.
        for argument in places if is_private(function) else buffers:
            if uses := [u for u in pointers[argument] if u.operation.parent is not None]:
                handle, offset = places.get(argument, (argument, 0))
                ops: list[Operation] = [pointer := vta.CpuPointerOp(handle, argument.type)]
                if offset != 0:
                    ops.append(tir.ViewOp(pointer.result, offset, tir.buffer_type(argument)))
                Rewriter.insert_op(ops, InsertPoint.at_start(block))
                hint_name(ops[-1].results[0], f"{argument.name_hint or 'buffer'}.cpu")
                for use in uses:
                    use.operation.operands[use.index] = ops[-1].results[0]
        function.attributes[HANDLES] = UnitAttr()
        self._transferred[function] = [root.index for root in places]
        return self._transferred[function]


def _add_handle(function: func.FuncOp, argument: BlockArgument) -> tuple[SSAValue, Index]:
    handle = function.body.block.insert_arg(_HANDLE, len(function.args))
    offset = function.body.block.insert_arg(IndexType(), len(function.args))
    hint_name(handle, f"{argument.name_hint or 'buffer'}.handle")
    hint_name(offset, f"{argument.name_hint or 'buffer'}.offset")
    function.update_function_type()
    return handle, variable(offset)


@dataclass(frozen=True)
class BindHandlesPass(ModulePass):
    """Make transfers name whole allocations, and give the CPU its pointers into those."""

    name = "vta-bind-handles"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        binder = _Binder(op)
        for function in functions(op):
            if not is_private(function) and HANDLES not in function.attributes:
                if PARAMS not in function.attributes:
                    raise IRError(f"{describe(function)}: must go through tir-place-storage first")
                binder.bind(function)
