"""Turn a module of low TIR into LLVM IR."""

import json
from dataclasses import dataclass
from importlib import resources

from llvmlite import ir
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell.dialects import relay, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import ENTRY, functions, target_of
from stepwell.lowering.llvm.function import LAUNCH, FunctionEmitter, check_types
from stepwell.lowering.llvm.interface import ENTRY_SYMBOL, describe_interface
from stepwell.lowering.llvm.values import INDEX, INT32, POINTER, call_external, llvm_type
from stepwell.support.errors import IRError
from stepwell.targets.target import CpuTarget

_START = "stepwell_pool_start"
_SPIN_HINTS = {
    "x86_64": ("call void @llvm.x86.sse2.pause()", "declare void @llvm.x86.sse2.pause()"),
    "aarch64": ("call void @llvm.aarch64.isb(i32 15)", "declare void @llvm.aarch64.isb(i32)"),
}


def _declare(module: ir.Module, source: func.FuncOp, target: CpuTarget) -> ir.Function:
    check_types(source, source.args)
    if source.function_type.outputs.data or len(source.body.blocks) > 1:
        raise IRError(f"{describe(source)}: must be one block, and write its results to buffers")
    signature = ir.FunctionType(ir.VoidType(), [*(llvm_type(a.type) for a in source.args), POINTER])
    # The prefix keeps a name such as `main` or `exp` apart from the C library's.
    function = ir.Function(module, signature, f"tir.{source.sym_name.data}")
    function.linkage = "internal"
    attributes = ["noinline", "nounwind", f'"tune-cpu"="{target.cpu}"']
    if target.architecture == "x86_64":
        attributes.append(f'"prefer-vector-width"="{target.vector_bytes * 8}"')
    # llvmlite knows no string attributes, and prints only those that it knows.
    function.attributes = _VerbatimAttributes(attributes)
    for argument, formal in zip(source.args, function.args, strict=False):
        formal.name = argument.name_hint or "arg"
        if isinstance(argument.type, tir.BufferType):
            formal.add_attribute("noalias")
    function.args[-1].name = "pool"
    return function


class _VerbatimAttributes(ir.values.FunctionAttributes):  # type: ignore[misc]
    def __init__(self, attributes: list[str]) -> None:
        super().__init__()
        set.update(self, attributes)


def _emit_entry(main: ir.Function) -> None:
    """`int32_t stepwell_run(void **buffers, pool *)`, which returns 0 on success."""
    entry = ir.Function(main.module, ir.FunctionType(INT32, [POINTER, POINTER]), ENTRY_SYMBOL)
    builder, (buffers, pool) = ir.IRBuilder(entry.append_basic_block()), entry.args
    call_external(builder, _START, ir.VoidType(), [pool])
    slots = [
        builder.gep(buffers, [INDEX(k)], source_etype=POINTER) for k in range(len(main.args) - 1)
    ]
    builder.call(main, [*(builder.load(slot, typ=POINTER) for slot in slots), pool])
    builder.ret(INT32(0))


def _thread_pool(target: CpuTarget) -> str:
    call, declaration = _SPIN_HINTS[target.architecture]
    text = resources.files(__package__).joinpath("thread_pool.ll").read_text()
    return text.replace("  PAUSE\n", f"  {call}\n") + declaration + "\n"


def emit_llvm(source: ModuleOp) -> str:
    target = target_of(source)
    module = ir.Module("stepwell")
    module.triple = target.triple
    declared = {f.sym_name.data: _declare(module, f, target) for f in functions(source)}
    for function in functions(source):
        FunctionEmitter(function, declared).emit()
    _emit_entry(declared[ENTRY])
    for name in (LAUNCH, _START):  # the pool's text defines them
        module.globals.pop(name, None)
    return f"{module}\n\n{_thread_pool(target)}"


@dataclass(frozen=True)
class EmitLlvmPass(ModulePass):
    """Replace the module's functions with one `tir.llvm` op that holds their LLVM IR."""

    name = "emit-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if any(isinstance(inner, tir.LlvmOp) for inner in op.ops):
            return
        native = tir.LlvmOp(json.dumps(describe_interface(op)), emit_llvm(op))
        for inner in list(op.ops):
            if not isinstance(inner, relay.PrepareOp):
                op.body.block.erase_op(inner)
        op.body.block.add_op(native)
