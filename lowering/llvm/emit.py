"""Turn a module of low TIR into LLVM IR."""

import json
import re
from dataclasses import dataclass
from importlib import resources
from typing import Any

from llvmlite import ir
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from stepwell.dialects import relay, tir
from stepwell.dialects.locations import describe
from stepwell.dialects.module import LLVM_IMPORTS, entry_of, functions, names_attribute, target_of
from stepwell.dialects.tir.gpu import GPU_KERNEL
from stepwell.lowering.gpu.device_code import device_constant, emit_device_code
from stepwell.lowering.llvm.body import check_types
from stepwell.lowering.llvm.codegen import link_imports, object_code
from stepwell.lowering.llvm.function import FunctionEmitter
from stepwell.lowering.llvm.interface import ENTRY_SYMBOL, check_address_space, describe_interface
from stepwell.lowering.llvm.platforms import SPIN_HINTS, c_integer_attributes, data_layout
from stepwell.lowering.llvm.ranges import IndexRanges
from stepwell.lowering.llvm.runtime_calls import POOL_PREFIX, call_pool
from stepwell.lowering.llvm.values import (
    BYTE,
    INDEX,
    INT32,
    POINTER,
    TargetModule,
    llvm_type,
    resized,
    word_type,
)
from stepwell.passes.compiled import Compiled, compiled_kernels
from stepwell.passes.gpu.verify_launches import verify_launches
from stepwell.support.errors import IRError
from stepwell.support.formats import ARCHIVE_FORMAT, INTERFACE_MARKER
from stepwell.targets.target import CpuTarget


def _function(module: ir.Module, source: func.FuncOp, name: str) -> ir.Function:
    arguments = [*map(llvm_type, source.function_type.inputs), POINTER]
    # The prefix keeps a name such as `main` or `exp` apart from the C library's.
    return ir.Function(module, ir.FunctionType(ir.VoidType(), arguments), f"tir.{name}")


def _declare(module: ir.Module, source: func.FuncOp, target: CpuTarget) -> ir.Function:
    check_types(source, source.args)
    if source.function_type.outputs.data or len(source.body.blocks) > 1:
        raise IRError(f"{describe(source)}: must be one block, and write its results to buffers")
    function = _function(module, source, source.sym_name.data)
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
    """`int32_t stepwell_run(void **arguments, pool *)`, which returns 0 on success."""
    entry = ir.Function(main.module, ir.FunctionType(INT32, [POINTER, POINTER]), ENTRY_SYMBOL)
    builder, (slots, pool) = ir.IRBuilder(entry.append_basic_block()), entry.args
    for attribute in c_integer_attributes(main.module.target, INT32):
        entry.return_value.add_attribute(attribute)
    call_pool(builder, "start", pool)

    def argument(position: int, type_: ir.Type) -> ir.Value:
        address = builder.gep(slots, [INDEX(position)], source_etype=POINTER)
        if type_ != INDEX:
            return builder.load(address, typ=type_)
        return resized(builder, builder.load(address, typ=word_type(main.module)), INDEX)

    arguments = [argument(k, formal.type) for k, formal in enumerate(main.args[:-1])]
    builder.call(main, [*arguments, pool])
    builder.ret(call_pool(builder, "finish", pool, result=INT32))


def _embed(module: ir.Module, interface: dict[str, Any]) -> None:
    """A function's object describes itself, so that a library that a user links can be loaded."""
    content = bytearray(
        INTERFACE_MARKER + json.dumps({"format": ARCHIVE_FORMAT, **interface}).encode() + b"\0"
    )
    text = ir.Constant(ir.ArrayType(BYTE, len(content)), content)
    variable = ir.GlobalVariable(module, text.type, "stepwell_interface")
    variable.initializer, variable.global_constant = text, True


def _thread_pool(target: CpuTarget) -> str:
    call, declaration = SPIN_HINTS[target.architecture]
    text = resources.files(__package__).joinpath("thread_pool.ll").read_text()
    text = re.sub(r"(?<!; )WORD", f"i{8 * target.pointer_bytes}", text)
    return text.replace("  PAUSE\n", f"  {call}\n") + declaration + "\n"


def _emit_functions(
    source: ModuleOp, failures: list[str]
) -> tuple[ir.Module, dict[str, ir.Function]]:
    module = TargetModule(target := target_of(source))
    ranges = IndexRanges(source) if target.pointer_bytes == 4 else None
    ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER]), "free")  # the pool calls it too
    on_host = [f for f in functions(source) if GPU_KERNEL not in f.attributes]
    declared = {f.sym_name.data: _declare(module, f, target) for f in on_host}
    external: dict[str, ir.Function] = {}
    for op in source.ops:
        if isinstance(op, func.FuncOp) and (compiled := Compiled.of(op)):
            if compiled.name not in external:
                external[compiled.name] = _function(module, op, compiled.name)
            declared[op.sym_name.data] = external[compiled.name]
    for function in on_host:
        FunctionEmitter(function, declared, failures, ranges).emit()
    return module, declared


def emit_kernel(source: ModuleOp, name: str) -> str | None:
    """LLVM IR for a module with no entry, whose kernel `name` other objects can call.

    None if a run of it can fail, since only a whole module can number its failures.
    """
    failures: list[str] = []
    module, declared = _emit_functions(source, failures)
    declared[name].linkage = "hidden"
    return None if failures else str(module)


def _with_pool(module: ir.Module, source: ModuleOp) -> str:
    for name in [name for name in module.globals if name.startswith(POOL_PREFIX)]:
        del module.globals[name]  # the pool's text defines them
    # A user's code may call a C function that the pool does, and LLVM wants it declared once.
    pool = re.sub(
        r"^declare [^@\n]*@([\w.]+)\(.*\n",
        lambda found: "" if found[1] in module.globals else found[0],
        _thread_pool(target_of(source)),
        flags=re.MULTILINE,
    )
    if compiled_kernels(source):
        pool = pool.replace(f"internal void @{POOL_PREFIX}", f"hidden void @{POOL_PREFIX}")
    return f"{module}\n\n{pool}"


def emit_pool(target: CpuTarget) -> str:
    """The thread pool as a module of its own, for those that were emitted without it."""
    pool = re.sub(rf"internal(?= \w+ @{POOL_PREFIX})", "hidden", _thread_pool(target))
    header = f'target triple = "{target.triple}"\ntarget datalayout = "{data_layout(target)}"'
    return f"{header}\ndeclare void @free(ptr)\n{pool}"


def emit_llvm(source: ModuleOp, *, with_pool: bool = True) -> None:
    """Replace the functions with a `tir.llvm`, and for a GPU its `tir.device_code`."""
    interface, device_code = describe_interface(source), []
    check_address_space(source)
    if (gpu := target_of(source).gpu) is not None:
        verify_launches(source, gpu)  # the text may have been edited since that pass
        device_code = emit_device_code(source, gpu, interface["failures"])
    module, declared = _emit_functions(source, interface["failures"])
    _emit_entry(declared[entry_of(source).sym_name.data])
    if "arguments" in interface:
        _embed(module, interface)
    text = _with_pool(module, source) if with_pool else str(module)
    if imports := names_attribute(source, LLVM_IMPORTS):
        text = link_imports(text, imports)
    for op in [op for op in source.ops if not isinstance(op, relay.PrepareOp)]:
        source.body.block.erase_op(op)
    source.body.block.add_ops([tir.LlvmOp(json.dumps(interface), text), *device_code])


def native_op(module: ModuleOp) -> tir.LlvmOp:
    return next(op for op in module.ops if isinstance(op, tir.LlvmOp))


def native_object(module: ModuleOp) -> bytes:
    """Of a module that is LLVM IR."""
    return object_code(native_op(module).text.data + device_constant(module), target_of(module))


@dataclass(frozen=True)
class EmitLlvmPass(ModulePass):
    """Replace the module's functions with one `tir.llvm` op that holds their LLVM IR.

    A GPU's kernels become `tir.device_code`.
    """

    name = "emit-llvm"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(isinstance(inner, tir.LlvmOp) for inner in op.ops):
            emit_llvm(op)
