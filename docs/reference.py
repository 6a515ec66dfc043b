"""The text of reference.md, from the definitions and docstrings of the ops and passes."""

import ast
import dataclasses
import inspect
import itertools
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from xdsl.dialects.builtin import FloatAttr, IntAttr, StringAttr, UnitAttr
from xdsl.ir import Dialect
from xdsl.irdl import IRDLOperation, OptionalDef, VariadicDef
from xdsl.passes import ModulePass

from stepwell.dialects import relay, te, tir, vta
from stepwell.dialects.settings import IntsAttr, SizesAttr
from stepwell.lowering.pipelines import PASSES, PIPELINES, STEPS, Level, Options
from stepwell.targets.target import parse_target

OpType = type[IRDLOperation]

INTRODUCTION = """\
# Op and pass reference

`make docs` writes this page from the code, so change a docstring rather than the page.
[ir.md](ir.md) explains the text format, and [walkthrough.md](walkthrough.md) shows it at work.

An op with operands or settings listed is written `%y = NAME %a, %b setting VALUE flag`, followed in
Relay by `: TYPE`. The others have a syntax of their own."""

PIPELINES_NOTE = """\
A pipeline starts from whatever level its input is at, and runs every pass from there to its own
last one. `-O` is the lowest optimisation level that runs a pass. A required pass runs at every
level, and cannot be disabled."""

PASSES_NOTE = "Options follow the name: `stepwell-opt FILE -p 'relay-fuse-ops{max-ops=1}'`."

PLACEHOLDERS = {
    IntAttr: " INT",
    IntsAttr: " [INT, ...]",
    SizesAttr: " [SIZE, ...]",
    FloatAttr: " FLOAT",
    StringAttr: ' "TEXT"',
    UnitAttr: "",
}


def _paragraphs(documented: object) -> list[str]:
    """Of its own docstring, since an inherited one would hide that it has none."""
    if not (text := vars(documented).get("__doc__")):
        raise ValueError(f"{documented} needs a docstring for the reference")
    return inspect.cleandoc(text).split("\n\n")


def _is_example(paragraph: str) -> bool:
    return paragraph.lstrip().startswith("%")


def _prose(documented: object) -> str:
    return " ".join(" ".join(p for p in _paragraphs(documented) if not _is_example(p)).split())


def _filled(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the columns that are empty."""
    columns = [column for column in zip(header, *rows, strict=True) if any(column[1:])]
    lines = [
        "| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |"
        for row in zip(*columns, strict=True)
    ]
    return "\n".join([lines[0], "|---" * len(columns) + "|", *lines[1:]])


def _operands_and_settings(op: OpType) -> tuple[str, str]:
    parser = next(base for base in op.__mro__ if "parse" in vars(base))
    if parser not in (relay.RelayOp, te.SchedulePrimitive):
        return "", ""
    definition = op.get_irdl_definition()
    operands = [
        f"`{name}{'...' * isinstance(operand, VariadicDef)}`"
        for name, operand in definition.operands
    ]
    settings = []
    for name, setting in definition.properties.items():
        kinds = setting.constr.get_bases() or set()
        (kind,) = {SizesAttr} if SizesAttr in kinds else kinds
        optional = "optional " * isinstance(setting, OptionalDef)
        settings.append(f"{optional}`{name}{PLACEHOLDERS[kind]}`")
    return ", ".join(operands), ", ".join(settings)


def _family_notes(ops: Sequence[OpType]) -> Iterator[str]:
    """What the base classes in the ops' own file say about several of them."""
    for base in dict.fromkeys(base for op in ops for base in op.__mro__[1:]):
        members = [f"`{op.name}`" for op in ops if issubclass(op, base)]
        if base.__module__ == ops[0].__module__ and base.__doc__ and len(members) > 1:
            yield _filled(f"{', '.join(members)}: {_prose(base)}")


def _dialect(dialect: Dialect) -> Iterator[str]:
    yield f"## {dialect.name}"
    files: dict[str, list[OpType]] = {}
    for op in dialect.operations:
        assert issubclass(op, IRDLOperation)
        files.setdefault(op.__module__, []).append(op)
    for module, ops in files.items():
        yield f"### {dialect.name}: {module.rpartition('.')[2]}"
        yield from _paragraphs(sys.modules[module])
        yield _table(
            ["Op", "Operands", "Settings", "Meaning"],
            ([f"`{op.name}`", *_operands_and_settings(op), _prose(op)] for op in ops),
        )
        yield from _family_notes(ops)
        for op in ops:
            yield from (f"```mlir\n{p}\n```" for p in _paragraphs(op) if _is_example(p))


def _attribute_docstrings(cls: type) -> dict[str, str]:
    """Python discards the string below a field, so these come from the source."""
    found = {}
    for base in reversed(cls.__mro__[: cls.__mro__.index(ModulePass)]):
        (definition,) = ast.parse(inspect.getsource(base)).body
        assert isinstance(definition, ast.ClassDef)
        for pair in itertools.pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    found[name] = " ".join(text.split())
    return found


def _options(cls: type[ModulePass]) -> Iterator[str]:
    meanings, rows = _attribute_docstrings(cls), []
    for field in dataclasses.fields(cls):
        default = "none" if field.default is None else f"`{str(field.default).lower()}`"
        rows.append([f"`{field.name.replace('_', '-')}`", default, meanings.get(field.name, "")])
    if rows:
        yield _table(["Option", "Default", "Meaning"], rows)


def _steps(level: Level) -> Iterator[list[str]]:
    by_default = {
        step.name for step in Options("vta" if level is Level.VTA else None).passes_to(level)
    }
    gpu = parse_target("nvptx")
    for step in STEPS[level]:
        run, from_level, otherwise = step
        when = "required" if from_level is None else str(from_level)
        if step.suits(gpu) and not step.suits(None):
            when += ", for a GPU"
        elif run.name not in by_default:
            when = "on request" if step.suits(None) else "for VTA"
        elif level is not Level.VTA and not step.suits(gpu):
            when += ", not for a GPU"
        if otherwise is not None:
            when += f"; otherwise `{str(otherwise.pipeline_pass_spec()).replace('_', '-')}`"
        yield [f"[`{run.name}`](#{run.name})", when, _prose(type(run))]


def _pipelines() -> Iterator[str]:
    yield from ("## Pipelines", PIPELINES_NOTE, "Every pipeline takes these options.")
    (options,) = {table for pipeline in PIPELINES.values() for table in _options(pipeline)}
    yield options
    ending_at = {vars(pipeline)["until"]: pipeline for pipeline in PIPELINES.values()}
    for level in STEPS:
        if pipeline := ending_at.get(level):
            yield from (f"### `{pipeline.name}`", _filled(_prose(pipeline)))
        else:
            yield "### After the pipelines"
        yield _table(["Pass", "-O", "What it does"], _steps(level))


def _passes() -> Iterator[str]:
    yield from ("## Passes", PASSES_NOTE)
    for name, cls in sorted(PASSES.items()):
        yield from (f"### `{name}`", _filled(_prose(cls)))
        # The first paragraph of a pass's file repeats its class's docstring; the rest says why.
        yield from _paragraphs(sys.modules[cls.__module__])[1:]
        yield from _options(cls)


def page() -> str:
    ops = [part for dialect in (relay.Relay, te.Te, tir.Tir, vta.Vta) for part in _dialect(dialect)]
    return "\n\n".join([INTRODUCTION, *ops, *_pipelines(), *_passes()]) + "\n"
