"""The listings of walkthrough.md: one convolution, compiled, and cut down at each level.

In the page, `<!-- listing: NAME -->` stands above each fenced block that is filled from here.
"""

import re
import textwrap
from collections.abc import Iterable
from io import StringIO

import numpy as np
import onnx
from onnx import helper, numpy_helper
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.printer import Printer

from stepwell.dialects import relay, te, tir
from stepwell.dialects.module import entry_of, functions, target_of
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.lowering.llvm.codegen import assembly
from stepwell.lowering.llvm.emit import native_op
from stepwell.lowering.pipelines import Level, Options, lower

TARGET = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"

_LISTING = re.compile(r"(<!-- listing: (\S+) -->\n```\w*\n).*?^```", re.DOTALL | re.MULTILINE)
_ADDRESS_ARITHMETIC = re.compile(r"(?:^.* = (?:add|mul|and|ashr|sdiv|srem)\b.* i64 .*\n){2,}", re.M)


def model() -> onnx.ModelProto:
    random = np.random.default_rng(0)
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["x", "w", "b"], ["c"], "conv", pads=[1, 1, 1, 1]),
            helper.make_node("Relu", ["c"], ["y"], "relu"),
        ],
        "layer",
        [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, [1, 8, 12, 12])],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [1, 16, 12, 12])],
        [
            numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
            for name, shape in (("w", (16, 8, 3, 3)), ("b", (16,)))
        ],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)


def _onnx_text(source: onnx.ModelProto) -> str:
    graph = onnx.GraphProto()
    graph.CopyFrom(source.graph)
    for weight in graph.initializer:
        weight.ClearField("raw_data")
    return re.sub(r" = +\{\}", "", onnx.printer.to_text(graph))


def _text(ops: Iterable[Operation]) -> str:
    printer = Printer(stream := StringIO())
    printer.print_list(ops, printer.print_op, "\n")
    return stream.getvalue()


def _holding(module: ModuleOp, kind: type[Operation]) -> Operation:
    """The first function with such an op."""
    return next(f for f in functions(module) if any(isinstance(op, kind) for op in f.walk()))


def _from_line(text: str, pattern: str) -> str:
    """The op on the first line that matches, with its regions."""
    found = re.search(rf"^( *)(?=\S).*{pattern}.*\n(?:\1[ }}].*\n)*", text, re.MULTILINE)
    assert found, f"no line matches {pattern}"
    return textwrap.dedent(found[0])


def _busiest_block(text: str, instruction: str) -> str:
    """The basic block, of LLVM IR or assembly, that has this instruction most often."""
    blocks = re.split(r"^(?=\S+:)", text, flags=re.MULTILINE)
    blocks = [block.partition("\n}")[0] for block in blocks]  # declarations follow a function
    block = max(blocks, key=lambda block: block.count(instruction))
    branch = re.search(r"^\s+(br|j\w+)\s.*", block, re.MULTILINE)
    assert branch and instruction in block, f"no loop uses {instruction}"
    return block[: branch.end()].expandtabs()


def _shortened_llvm(block: str) -> str:
    block = _ADDRESS_ARITHMETIC.sub("  ; index arithmetic\n", block)
    block = re.sub(r"<float undef[^>]*>", "undef", block)
    return re.sub(r"<i32 0(, i32 0)*>", "zeroinitializer", block).replace('"', "")


def listings() -> dict[str, str]:
    source, options = model(), Options(TARGET, disabled=frozenset(["relay-use-winograd"]))
    module = import_model(source, OnnxWeights(source, None))
    found = {"onnx": _onnx_text(source), "relay": _text([entry_of(module)])}

    lower(module, Level.FUSED, options)
    found["fused"] = _text([_holding(module, relay.PackedConvOp), entry_of(module)])
    found["prepare"] = _text(op for op in module.ops if isinstance(op, relay.PrepareOp))

    lower(module, Level.TE, options)
    kernel = _holding(module, te.ScheduleOp)
    found["te"] = _text(op for op in kernel.walk() if isinstance(op, te.StageOp))
    found["schedule"] = _from_line(_text([kernel]), "te.schedule")

    lower(module, Level.TIR, options)
    found["tir"] = _from_line(_text([module]), " parallel {")

    lower(module, Level.LOW_TIR, options)
    found["low-tir"] = _text([_holding(module, tir.MulAddOp)])

    lower(module, Level.LLVM, options)
    llvm = native_op(module).text.data
    found["llvm"] = _shortened_llvm(_busiest_block(llvm, "llvm.fmuladd"))
    found["assembly"] = _busiest_block(assembly(llvm, target_of(module)), "vfmadd")
    return {name: re.sub(r" +\n", "\n", text.strip()) for name, text in found.items()}


def refreshed(page: str) -> str:
    """The page, with each listing as the compiler prints it today."""
    current = listings()
    if (shown := [name for _, name in _LISTING.findall(page)]) != list(current):
        raise ValueError(f"the page has the listings {shown}, but should have {list(current)}")
    return _LISTING.sub(lambda match: f"{match[1]}{current[match[2]]}\n```", page)
