"""Finding a kernel by its name or an ONNX node's, and cutting any level's text down to it."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from io import StringIO
from typing import Any

from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.printer import Printer

from stepwell.dialects import relay, tir
from stepwell.dialects.locations import node_names
from stepwell.dialects.module import ARGUMENTS, functions, is_private, public_functions
from stepwell.dialects.relay.graphs import blocks_in
from stepwell.support.errors import StepwellError, suggest

Calls = list[tuple[str, list[str]]]
"""Each call in order: its kernel, and the nodes that it computes."""

LLVM_FUNCTION = re.compile(r'^define [^@\n]*@"?tir\.([^"(\n]+)"?\(.*?^}$', re.M | re.S)
_ASM_FUNCTION = re.compile(r'^"?_?((?:tir\.|stepwell_)[^\n":]+)"?:.*$', re.M)
_ASM_INSTRUCTION = re.compile(r"^\t[a-z].*$", re.M)
_ASM_CONSTANT = re.compile(
    r"^(\.?[Ll]CPI\d+_\d+):.*\n(?:\t\.(?:byte|short|long|quad|[hx]?word|zero|space)\s.*\n)*", re.M
)


def calls_of(interface: Mapping[str, Any]) -> Calls:
    if "arguments" in interface:
        return [(interface["name"], [])]
    return [(call["kernel"], call["nodes"]) for call in interface["graph"]]


def calls_in(module: ModuleOp) -> Calls:
    """Layers may share a kernel, so only its calls know all of its nodes."""
    for op in module.ops:
        if isinstance(op, tir.LlvmOp):
            return calls_of(json.loads(op.interface.data))
    calls: Calls = []
    for function in public_functions(module):
        if ARGUMENTS in function.attributes:
            calls.append((function.sym_name.data, []))
        calls += [
            (op.callee.string_value(), node_names(op.location))
            for op in function.walk()
            if isinstance(op, relay.CallOp | func.CallOp | tir.CallOp)
        ]
    return calls


def nodes_by_kernel(calls: Calls) -> dict[str, list[str]]:
    kernels: dict[str, list[str]] = {}
    for kernel, nodes in calls:
        kernels[kernel] = list(dict.fromkeys([*kernels.get(kernel, ()), *nodes]))
    return kernels


def select(calls: Calls, name: str) -> dict[str, list[str]]:
    """The kernel of that name, or else those that compute the node, each with all its nodes."""
    kernels = nodes_by_kernel(calls)
    if name in kernels:
        return {name: kernels[name]}
    if found := {kernel: nodes for kernel, nodes in kernels.items() if name in nodes}:
        return found
    known = dict.fromkeys([*kernels, *(node for _, nodes in calls for node in nodes)])
    raise StepwellError(
        f"no kernel is named '{name}', or computes a node of that name" + suggest(name, known)
    )


def ops_of_nodes(module: ModuleOp, nodes: Collection[str]) -> list[Operation]:
    """The ops of an unfused graph that came from these nodes."""
    return [
        op
        for function in public_functions(module)
        for block in blocks_in(function.body.block)
        for op in block.ops
        if any(node in nodes for node in node_names(op.location))
    ]


def belongs(function: str, kernels: Collection[str]) -> bool:
    """What is outlined from a kernel is named after it, as in `KERNEL.task`."""
    return any(function == kernel or function.startswith(f"{kernel}.") for kernel in kernels)


def print_ops(ops: Iterable[Operation]) -> str:
    printer = Printer(stream := StringIO())
    for op in ops:
        printer.print_op(op)
        printer.print_string("\n")
    return stream.getvalue()


def cut_ir(module: ModuleOp, kernels: Collection[str]) -> str:
    return "".join(
        print_ops([function])
        for function in functions(module)
        if belongs(function.sym_name.data, kernels)
        and (is_private(function) or ARGUMENTS in function.attributes)
    )


def cut_llvm(text: str, kernels: Collection[str]) -> str:
    found = (match for match in LLVM_FUNCTION.finditer(text) if belongs(match[1], kernels))
    return "\n".join(f"{match[0]}\n" for match in found)


def cut_assembly(text: str, kernels: Collection[str]) -> str:
    """Each function from its label to its last instruction, then the constants that they load."""
    labels, parts = list(_ASM_FUNCTION.finditer(text)), []
    for label, end in zip(labels, [*(m.start() for m in labels[1:]), len(text)], strict=True):
        if belongs(label[1].removeprefix("tir."), kernels):
            instructions = _ASM_INSTRUCTION.finditer(text, label.end(), end)
            last = max((match.end() for match in instructions), default=label.end())
            parts.append(text[label.start() : last] + "\n")
    used = set(re.findall(r"\.?[Ll]CPI\d+_\d+", "".join(parts)))
    return "\n".join(parts + [m[0] for m in _ASM_CONSTANT.finditer(text) if m[1] in used])
