"""What a runtime must know about a module's code: signature, memory, and the machine it needs."""

from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import DictionaryAttr, IntegerAttr, ModuleOp
from xdsl.ir import SSAValue

from stepwell.dialects import tir
from stepwell.dialects.locations import describe, node_names
from stepwell.dialects.module import INPUTS, OUTPUTS, PARAMS, entry_of, names_attribute, target_of
from stepwell.support.errors import IRError

ENTRY_SYMBOL = "stepwell_run"


def _tensor(name: str, buffer: SSAValue) -> dict[str, Any]:
    type_ = tir.buffer_type(buffer)
    return {"name": name, "shape": list(type_.static_shape), "dtype": type_.dtype.name}


def describe_interface(module: ModuleOp) -> dict[str, Any]:
    """The JSON that an archive's manifest is built on, from low TIR."""
    entry, target = entry_of(module), target_of(module)
    inputs, outputs = names_attribute(entry, INPUTS), names_attribute(entry, OUTPUTS)
    if not isinstance(offsets := entry.attributes.get(PARAMS), DictionaryAttr):
        raise IRError(f"{describe(entry)}: has no storage yet; run to-low-tir first")
    if inputs is None or outputs is None or len(inputs + outputs) + 2 != len(entry.args):
        raise IRError(f"{describe(entry)}: {INPUTS} and {OUTPUTS} must together name its arguments")
    if not all(
        isinstance(type_, tir.BufferType) and not type_.symbols
        for type_ in entry.body.block.arg_types
    ):
        raise IRError(f"{describe(entry)}: must take only buffers of fixed shape")
    *tensors, params, workspace = entry.args
    tasks = [op.task for op in module.walk() if isinstance(op, tir.LaunchOp)]
    return {
        "target": {
            "string": target.text,
            "architecture": target.architecture,
            "system": target.system,
            "cpu": target.cpu,
            "features": sorted(target.features),
        },
        "inputs": list(map(_tensor, inputs, tensors)),
        "outputs": list(map(_tensor, outputs, tensors[len(inputs) :])),
        "memory": {
            "params": tir.buffer_type(params).static_bytes,
            "workspace": tir.buffer_type(workspace).static_bytes,
            "scratch": max(
                (tir.buffer_type(task.args[2]).static_bytes for task in tasks), default=0
            ),
        },
        "params": {k: o.value.data for k, o in offsets.data.items() if isinstance(o, IntegerAttr)},
        "graph": [
            {"kernel": op.callee.string_value(), "nodes": node_names(op.location)}
            for op in entry.walk()
            if isinstance(op, func.CallOp)
        ],
    }
