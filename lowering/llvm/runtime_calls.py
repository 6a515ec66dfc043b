"""The calls that emitted code makes to the pool: launches, failures, and notices of kernels."""

from collections.abc import Sequence

from llvmlite import ir

from stepwell.lowering.llvm.values import INDEX, INT32, POINTER, call_external

POOL_PREFIX = "stepwell_pool_"
"""Functions with this prefix are defined by `thread_pool.ll`."""


def call_pool(
    builder: ir.IRBuilder, name: str, *arguments: ir.Value, result: ir.Type | None = None
) -> ir.Value:
    return call_external(builder, POOL_PREFIX + name, result or ir.VoidType(), arguments)


def fail(builder: ir.IRBuilder, pool: ir.Value, failures: list[str], message: str) -> None:
    """The run's status becomes the position of `message` in `failures`, counting from 1."""
    if message not in failures:
        failures.append(message)
    call_pool(builder, "fail", pool, INT32(failures.index(message) + 1))


def as_record(builder: ir.IRBuilder, values: Sequence[ir.Value]) -> ir.Value:
    record = ir.Constant(ir.LiteralStructType([value.type for value in values]), ir.Undefined)
    for position, value in enumerate(values):
        record = builder.insert_value(record, value, position)
    return record


def trampoline(task: ir.Function, record_type: ir.LiteralStructType) -> ir.Value:
    """The task under the signature that the pool calls: `(begin, end, scratch, record, pool)`."""
    name = f"{task.name}.unpack"
    if name not in task.module.globals:
        signature = ir.FunctionType(ir.VoidType(), [INDEX, INDEX, POINTER, POINTER, POINTER])
        function = ir.Function(task.module, signature, name)
        function.linkage = "internal"
        builder = ir.IRBuilder(function.append_basic_block())
        record = builder.load(function.args[3], typ=record_type)
        captured = [builder.extract_value(record, k) for k in range(len(record_type.elements))]
        builder.call(task, [*function.args[:3], *captured, function.args[4]])
        builder.ret_void()
    return ir.FormattedConstant(POINTER, task.module.globals[name].get_reference())


def callback(function: ir.Function) -> ir.Value:
    """The function as C's `int (*)(void *)`. It gets no pool."""
    name = f"{function.name}.callback"
    if name not in function.module.globals:
        wrapper = ir.Function(function.module, ir.FunctionType(INT32, [POINTER]), name)
        wrapper.linkage = "internal"
        builder = ir.IRBuilder(wrapper.append_basic_block())
        builder.call(function, [wrapper.args[0], POINTER(None)])
        builder.ret(INT32(0))
    return ir.FormattedConstant(POINTER, function.module.globals[name].get_reference())
