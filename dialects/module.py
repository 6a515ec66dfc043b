"""The attributes and conventions of a Stepwell module, at every level."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

from xdsl.builder import Builder
from xdsl.dialects.builtin import ArrayAttr, IntegerAttr, ModuleOp, StringAttr, i64
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.rewriter import InsertPoint

from stepwell.support.errors import IRError
from stepwell.targets.target import CpuTarget, parse_target

FORMAT_VERSION = 1
"""The version of the IR text format. A module that states none is version 1."""

FORMAT = "stepwell.format"
TARGET = "stepwell.target"
WEIGHTS = "stepwell.weights"
INPUTS = "stepwell.inputs"
OUTPUTS = "stepwell.outputs"
PARAMS = "stepwell.params"
SYMBOLS = "stepwell.symbols"
SLOTS = "stepwell.slots"
SIZED_OUTPUTS = "stepwell.sized_outputs"
ARGUMENTS = "stepwell.arguments"
DEVICE = "stepwell.device"
BAND = "stepwell.band"
KNOBS = "stepwell.knobs"
LAYERS = "stepwell.layers"
HANDLES = "stepwell.handles"
LLVM_IMPORTS = "stepwell.llvm_imports"
BACKENDS = "stepwell.backends"
BACKEND = "stepwell.backend"
PATTERN = "stepwell.pattern"
NAMES = "stepwell.names"
EXTERNAL_CODE = "stepwell.external_code"
ENTRY = "main"


def new_module(ops: Sequence[Operation]) -> ModuleOp:
    return ModuleOp(list(ops), {FORMAT: IntegerAttr(FORMAT_VERSION, i64)})


def string_attribute(op: Operation, name: str) -> str | None:
    attribute = op.attributes.get(name)
    if attribute is not None and not isinstance(attribute, StringAttr):
        raise IRError(f"attribute {name} must be a string, not {attribute}")
    return None if attribute is None else attribute.data


def names_attribute(op: Operation, name: str) -> list[str] | None:
    attribute = op.attributes.get(name)
    if attribute is None:
        return None
    if not isinstance(attribute, ArrayAttr) or not all(
        isinstance(a, StringAttr) for a in attribute
    ):
        raise IRError(f"attribute {name} must be a list of strings, not {attribute}")
    return [item.data for item in attribute]


def set_names_attribute(op: Operation, name: str, names: Sequence[str]) -> None:
    op.attributes[name] = ArrayAttr(map(StringAttr, names))


def input_names(function: FuncOp) -> list[str]:
    return names_attribute(function, INPUTS) or [f"input_{n}" for n in range(len(function.args))]


class Placement(NamedTuple):
    """Where one layer of a model for an accelerator or a back end runs."""

    node: str
    op: str
    device: str
    why: str


def layers_of(module: ModuleOp) -> list[Placement]:
    rows = module.attributes.get(LAYERS, ArrayAttr([]))
    try:
        return [Placement(*(cell.data for cell in row)) for row in cast(Any, rows)]
    except (TypeError, AttributeError):
        raise IRError(f"attribute {LAYERS} must list four strings for each layer") from None


def set_layers(module: ModuleOp, layers: Sequence[Placement]) -> None:
    module.attributes[LAYERS] = ArrayAttr(ArrayAttr(map(StringAttr, row)) for row in layers)


def target_of(module: ModuleOp) -> CpuTarget:
    """The target that the module names; this CPU if it names none."""
    return parse_target(string_attribute(module, TARGET) or "llvm")


def functions(module: ModuleOp) -> list[FuncOp]:
    """The functions that have a body."""
    return [op for op in module.ops if isinstance(op, FuncOp) and not op.is_declaration]


def is_private(function: FuncOp) -> bool:
    """Kernels are private. A public function is a graph at the upper levels, and an entry below."""
    return function.sym_visibility == StringAttr("private")


def public_functions(module: ModuleOp) -> list[FuncOp]:
    return [function for function in functions(module) if not is_private(function)]


def entry_of(module: ModuleOp) -> FuncOp:
    """`@main`, or else a function built from tensor expressions, which may have any name."""
    for function in public_functions(module):
        if function.sym_name.data == ENTRY or ARGUMENTS in function.attributes:
            return function
    raise IRError(f"the module has no public function @{ENTRY} to run")


def ancestors(op: Operation) -> Iterator[Operation]:
    """The ops around `op`, innermost first."""
    parent = op.parent_op()
    while parent is not None:
        yield parent
        parent = parent.parent_op()


@contextmanager
def appending_to(block: Block, builder: Builder) -> Iterator[None]:
    """Have the builder's ops go to the end of `block` for a while."""
    outside = builder.insertion_point
    builder.insertion_point = InsertPoint.at_end(block)
    try:
        yield
    finally:
        builder.insertion_point = outside


def fresh_name(base: str, taken: set[str]) -> str:
    """A name that is not in `taken`, and is then added to it."""
    name, count = base, 0
    while name in taken:
        count += 1
        name = f"{base}_{count}"
    taken.add(name)
    return name
