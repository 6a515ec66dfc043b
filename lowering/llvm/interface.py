"""What a runtime must know about a module's code: signature, memory, and the machine it needs."""

from collections.abc import Mapping, Sequence
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, IntegerAttr, ModuleOp
from xdsl.ir import SSAValue

from stepwell.dialects import tir
from stepwell.dialects.locations import describe, node_names
from stepwell.dialects.module import (
    ARGUMENTS,
    DEVICE,
    HANDLES,
    INPUTS,
    OUTPUTS,
    PARAMS,
    SIZED_OUTPUTS,
    SLOTS,
    SYMBOLS,
    entry_of,
    functions,
    layers_of,
    names_attribute,
    string_attribute,
    target_of,
)
from stepwell.dialects.tir.gpu import Grid, gpu_kernels
from stepwell.lowering.gpu.kernels import kernel_symbol
from stepwell.passes.compiled import compiled_kernels
from stepwell.support.errors import IRError, TargetError
from stepwell.support.formats import SLOT_WORDS
from stepwell.support.index import variable
from stepwell.support.index.encoding import to_json
from stepwell.support.limits import format_bytes

ENTRY_SYMBOL = "stepwell_run"


def _tensor(name: str, type_: tir.BufferType) -> dict[str, Any]:
    return {"name": name, "shape": list(map(to_json, type_.shape)), "dtype": type_.dtype.name}


def _outputs(
    entry: func.FuncOp, names: Sequence[str], types: Sequence[tir.BufferType]
) -> list[dict[str, Any]]:
    """Where an output's size depends on data, its argument is a slot, followed by its shape."""
    stated = entry.attributes.get(SIZED_OUTPUTS, ArrayAttr(types))
    own = [t for t in getattr(stated, "data", ()) if isinstance(t, tir.BufferType)]
    if len(own) != len(types) or any(
        given not in (type_, tir.BufferType([SLOT_WORDS + type_.rank], "int64"))
        for type_, given in zip(own, types, strict=True)
    ):
        raise IRError(f"{describe(entry)}: {SIZED_OUTPUTS} must give the type of each output")
    return [
        _tensor(name, type_) | ({"sized": True} if type_ != given else {})
        for name, type_, given in zip(names, own, types, strict=True)
    ]


def _describe_symbols(entry: func.FuncOp, inputs: Sequence[tir.BufferType]) -> dict[str, Any]:
    """A model's caller finds them in the shapes of its inputs."""
    symbols = names_attribute(entry, SYMBOLS) or []
    for symbol in symbols:
        if not any(variable(symbol) in type_.shape for type_ in inputs):
            raise IRError(
                f"{describe(entry)}: nothing tells the size {symbol}; make it a whole dimension of "
                "an input"
            )
    return {"symbols": symbols} if symbols else {}


def _describe_function(entry: func.FuncOp, tensors: Sequence[SSAValue]) -> dict[str, Any]:
    """A function's caller passes arrays in its own order, and their shapes bind the symbols."""
    arguments, symbols = (names_attribute(entry, key) or [] for key in (ARGUMENTS, SYMBOLS))
    names = [name for key in (INPUTS, OUTPUTS) for name in names_attribute(entry, key) or ()]
    if (
        len(set(names)) < len(names)
        or not set(names) <= set(arguments)
        or len(set(arguments)) < len(arguments)
    ):
        raise IRError(f"{describe(entry)}: {ARGUMENTS} must list each input and output once")
    extents = {extent for tensor in tensors for extent in tir.buffer_type(tensor).shape}
    for symbol in symbols:
        if variable(symbol) not in extents and symbol not in set(arguments) - set(names):
            raise IRError(
                f"{describe(entry)}: nothing tells the size {symbol}; make it a whole dimension of "
                "an argument, or an argument itself"
            )
    return {"name": entry.sym_name.data, "arguments": arguments, "symbols": symbols}


def scratch_bytes(module: ModuleOp) -> int:
    """How much each thread needs."""
    named = {function.sym_name.data: function for function in functions(module)}
    launches = (op for op in module.walk() if isinstance(op, tir.LaunchOp))
    tasks = [named[launch.callee.string_value()] for launch in launches]
    sizes = [tir.buffer_type(task.args[2]).static_bytes for task in tasks]
    return max([0, *sizes, *(kernel.scratch for kernel in compiled_kernels(module).values())])


def check_address_space(module: ModuleOp) -> None:
    """On a 32-bit target, no C library allocates half of the address space at once."""
    entry, target = entry_of(module), target_of(module)
    types = [a.type for a in entry.args if isinstance(a.type, tir.BufferType)]
    sizes = [scratch_bytes(module), *(type_.static_bytes for type_ in types if not type_.symbols)]
    space = 256**target.pointer_bytes
    for what, size, limit in (("one buffer", max(sizes), space // 2), ("all", sum(sizes), space)):
        if size >= limit:
            raise TargetError(
                f"the model needs {format_bytes(size)} in {what}, and on {target.architecture} "
                f"that must be under {format_bytes(limit)}; use a smaller batch, or a 64-bit target"
            )


def _describe_call(
    op: func.CallOp | tir.CallOp, devices: Mapping[str, str | None], on_gpu: bool
) -> dict[str, Any]:
    device = devices.get(op.callee.string_value())
    call: dict[str, Any] = {"kernel": op.callee.string_value(), "nodes": node_names(op.location)}
    if on_gpu:  # its launcher keeps the call's buffers, for a profile or a check to look in
        call["arguments"] = sum(isinstance(t, tir.BufferType) for t in op.operand_types)
    return call if device is None else {**call, "device": device}


def _describe_kernel(kernel: func.FuncOp) -> dict[str, Any]:
    return {
        "name": kernel.sym_name.data,
        "symbol": kernel_symbol(kernel),
        "block": Grid.of(kernel).block_shape,
        "arguments": len(kernel.args),
        "nodes": node_names(Grid.of(kernel).root.location),
    }


def describe_interface(module: ModuleOp) -> dict[str, Any]:
    """The JSON that an archive's manifest is built on, from low TIR."""
    entry, target = entry_of(module), target_of(module)
    inputs, outputs = names_attribute(entry, INPUTS), names_attribute(entry, OUTPUTS)
    if not isinstance(offsets := entry.attributes.get(PARAMS), DictionaryAttr):
        raise IRError(f"{describe(entry)}: has no storage yet; run to-low-tir first")
    if (target.vta is not None) != (HANDLES in entry.attributes):
        raise IRError(
            f"{describe(entry)}: takes handles to device memory exactly when the target is vta; "
            "lower it again with to-low-tir"
        )
    symbols = names_attribute(entry, SYMBOLS) or []
    buffers = entry.args[: len(entry.args) - len(symbols)]
    if inputs is None or outputs is None or len(inputs + outputs) + 2 != len(buffers):
        raise IRError(f"{describe(entry)}: {INPUTS} and {OUTPUTS} must together name its arguments")
    if not all(
        isinstance(b.type, tir.BufferType) and set(b.type.symbols) <= set(symbols) for b in buffers
    ):
        raise IRError(f"{describe(entry)}: must take only buffers, and then the sizes in them")
    *tensors, params, workspace = buffers
    types, slots = list(map(tir.buffer_type, tensors)), entry.attributes.get(SLOTS)
    devices = {f.sym_name.data: string_attribute(f, DEVICE) for f in functions(module)}
    return {
        "target": {
            "string": target.text,
            "architecture": target.architecture,
            "system": target.system,
            "cpu": target.cpu,
            "features": sorted(target.features),
            **({"vta": target.vta.to_json()} if target.vta else {}),
            **({"gpu": target.gpu.to_json()} if target.gpu else {}),
        },
        "inputs": list(map(_tensor, inputs, types)),
        "outputs": _outputs(entry, outputs, types[len(inputs) :]),
        "memory": {
            "params": tir.buffer_type(params).static_bytes,
            "workspace": tir.buffer_type(workspace).static_bytes,
            "scratch": scratch_bytes(module),
            **({"slots": slots.value.data} if isinstance(slots, IntegerAttr) else {}),
        },
        "params": {k: o.value.data for k, o in offsets.data.items() if isinstance(o, IntegerAttr)},
        "failures": [],
        **(
            _describe_function(entry, tensors)
            if ARGUMENTS in entry.attributes
            else _describe_symbols(entry, types[: len(inputs)])
        ),
        "graph": [
            _describe_call(op, devices, target.gpu is not None)
            for op in entry.walk()
            if isinstance(op, func.CallOp | tir.CallOp)
        ],
        **({"gpu_kernels": list(map(_describe_kernel, gpu_kernels(module)))} if target.gpu else {}),
        **({"layers": [row._asdict() for row in rows]} if (rows := layers_of(module)) else {}),
    }
