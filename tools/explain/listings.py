"""Cutting a module's text, at any level, into the graph's part and each kernel's."""

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from stepwell._kernels import LLVM_FUNCTION, print_ops
from stepwell.dialects import tir
from stepwell.dialects.module import ENTRY

GRAPH = ENTRY
"""The owner of all that is not a kernel's: the entry, and the preparation of weights."""

_DERIVED = re.compile(r"(\.(task|kernel|reset|gemm|alu|alu_imm)(_\d+)?)?(\.specialized\.\d+)?$")
_LLVM_INSTRUCTION = re.compile(r"^  (?:%\S+ = )?(\w+)", re.MULTILINE)
_FUNCTION_LABEL = re.compile(r'"?_?tir\.([^":]+)"?:')
_BLOCK_LABEL = re.compile(r"\.?L(BB|tmp|loh)")
_SCHEDULE = re.compile(r"^( +)te\.schedule \{\n.*?^\1\}\n", re.MULTILINE | re.DOTALL)


class Listing(NamedTuple):
    text: str
    counts: Counter[str]
    """How many ops of each name it has."""


def _owner(function: str) -> str:
    """The kernel that a function is, or was cut from."""
    return _DERIVED.sub("", function, count=1)


def _joined(parts: Iterable[tuple[str, Listing]]) -> dict[str, Listing]:
    owned = defaultdict[str, list[Listing]](list)
    for owner, part in parts:
        owned[owner].append(part)
    return {
        owner: Listing("\n".join(p.text for p in own), sum((p.counts for p in own), Counter()))
        for owner, own in owned.items()
    }


def _parts(op: Operation) -> Iterable[tuple[str, Listing]]:
    if isinstance(op, tir.LlvmOp):
        for function in LLVM_FUNCTION.finditer(op.text.data):
            counts = Counter(_LLVM_INSTRUCTION.findall(function[0]))
            yield _owner(function[1]), Listing(function[0], counts)
    elif not isinstance(op, tir.DeviceCodeOp):
        counts = Counter(inner.name for inner in op.walk() if inner is not op)
        owner = _owner(op.sym_name.data) if isinstance(op, FuncOp) else GRAPH
        yield owner, Listing(print_ops([op]).rstrip(), counts)


def split_module(module: ModuleOp) -> dict[str, Listing]:
    return _joined(part for op in module.ops for part in _parts(op))


def split_assembly(text: str) -> dict[str, str]:
    """Each kernel's labels and instructions, without directives."""
    owned = defaultdict[str, list[str]](list)
    lines: list[str] = []
    for line in text.splitlines():
        if label := _FUNCTION_LABEL.match(line):
            lines = owned[_owner(label[1])]
        elif not line.strip() or line.startswith("\t."):
            continue
        elif not line[0].isspace() and not _BLOCK_LABEL.match(line):
            lines = []  # what follows is no kernel's
        lines.append(re.sub(r"^\t(\S+)\t", lambda found: f"  {found[1]:13} ", line).expandtabs(2))
    return {owner: "\n".join(own) for owner, own in owned.items()}


def split_schedule(text: str) -> tuple[str, str]:
    """A kernel's stages and its schedule, which are printed together so that their names agree."""
    found = _SCHEDULE.search(text)
    if found is None:
        return text, ""
    return text[: found.start()] + text[found.end() :], textwrap.dedent(found[0]).rstrip()
