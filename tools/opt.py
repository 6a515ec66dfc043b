"""The `stepwell-opt` command: read a module, run passes on it, and print it.

It offers every dialect and pass that is registered with xDSL. It is not an `xDSLOptMain`, whose
errors are tracebacks with the whole module attached, and whose output is not written atomically.
"""

import argparse
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.universe import Universe
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from stepwell import __version__
from stepwell._loading import _named_weights, decode_text, load_onnx, load_text
from stepwell._pass_times import Timer, format_times
from stepwell._sources import source
from stepwell.dialects.module import WEIGHTS, string_attribute
from stepwell.dialects.text import print_module
from stepwell.dialects.types import Array
from stepwell.dialects.verify import verify_module
from stepwell.lowering.pipelines import (
    PASSES,
    PIPELINES,
    Level,
    Observer,
    Options,
    _Pipeline,
    internal_error,
    lower,
)
from stepwell.passes.relay.quantize.calibrate import CalibratePass
from stepwell.passes.relay.weight_values import WeightReadingPass
from stepwell.reference import Weights
from stepwell.support.errors import InputError, IRError, StepwellError, suggest
from stepwell.support.files import read_bytes, refuse_overwriting, write_text
from stepwell.tools.console import (
    ArgumentParser,
    add_input_shapes,
    parse_input_shapes,
    report_errors,
)
from stepwell.tools.options import add_dynamic, add_printing_arguments, printer_from

_SEPARATOR = "// -----"


def _parser() -> ArgumentParser:
    rows = [
        f"  {name:29}{(p.__doc__ or '').splitlines()[0]}"
        for name, p in (PIPELINES | PASSES).items()
    ]
    parser = ArgumentParser(
        prog="stepwell-opt",
        description="Run passes on an ONNX model or on IR, and print the result.",
        epilog="pipelines and passes (xDSL's own work too):\n" + "\n".join(rows),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        default="-",
        help=".onnx or IR text (default: standard input)",
    )
    parser.add_argument(
        "-p", "--passes", default="", help="such as 'to-te{target=\"llvm -mcpu=znver3\"},te-inline'"
    )
    parser.add_argument(
        "-t",
        "--target",
        choices=("mlir", "llvm-ir", "asm"),
        default="mlir",
        help="what to print; the last two finish the lowering",
    )
    parser.add_argument("-o", "--output-file", help="default: standard output")
    add_input_shapes(parser)
    add_dynamic(parser)
    add_printing_arguments(parser)
    for flag, text in (
        ("--print-debuginfo", "print locations, such as the ONNX node of each op"),
        ("--print-op-generic", "print ops in MLIR's generic form"),
        ("--split-input-file", f"treat the parts between '{_SEPARATOR}' lines as separate modules"),
        ("--verify-diagnostics", "print errors as output, and carry on"),
    ):
        parser.add_argument(flag, action="store_true", help=text)
    parser.add_argument("--version", action="version", version=f"stepwell-opt {__version__}")
    return parser


def _parse_passes(text: str, known: dict[str, Callable[[], type[ModulePass]]]) -> list[ModulePass]:
    try:
        specs = list(parse_pipeline(text))
    except ArgSpecParseError as error:
        reason = str(error).strip().splitlines()[-1].strip()
        raise StepwellError(f"cannot read the list of passes '{text}': {reason}") from None
    passes = []
    for spec in specs:
        if spec.name not in known:
            hint = suggest(spec.name, known) or "; --help lists them"
            raise StepwellError(f"unknown pass '{spec.name}'{hint}")
        try:
            passes.append(known[spec.name]().from_spec(spec))
        except ValueError as error:
            raise StepwellError(f"wrong options for pass '{spec.name}': {error}") from None
    return passes


def _loaders(arguments: argparse.Namespace, context: Context) -> Iterator[Callable[[], ModuleOp]]:
    shapes, path = parse_input_shapes(arguments.input_shapes), arguments.file
    if Path(path).suffix.lower() == ".onnx":
        yield lambda: load_onnx(path, shapes, arguments.dynamic)[0]
        return
    if arguments.dynamic:
        raise InputError("--dynamic is for ONNX models; the symbols in IR always stay")
    if shapes:
        raise InputError("--input-shapes is for ONNX models; the shapes in IR are already fixed")
    name = "<stdin>" if path == "-" else path
    text, line = (
        decode_text(sys.stdin.buffer.read() if path == "-" else read_bytes(path, IRError), name),
        1,
    )
    for part in text.split(_SEPARATOR) if arguments.split_input_file else [text]:
        yield functools.partial(load_text, part, name, Path(path).parent, context, line)
        line += part.count("\n")


class _WeightsOf(Mapping[str, Array]):
    """The weights in the file that a module names, which is read only if a pass needs them."""

    def __init__(self, module: ModuleOp) -> None:
        self._module = module

    @functools.cached_property
    def _arrays(self) -> Weights:
        return _named_weights(self._module)

    def __getitem__(self, name: str) -> Array:
        return self._arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


def _apply(
    step: ModulePass, context: Context, module: ModuleOp, observers: tuple[Observer, ...]
) -> None:
    """Observers see the passes within a pipeline, not the pipeline."""
    original, weights = module.clone(), _WeightsOf(module)
    try:
        if isinstance(step, _Pipeline):
            options = dataclasses.replace(step.options(), observers=observers, weights=weights)
            lower(module, step.until, options)
        else:
            for observer in observers:
                observer.before_pass(step, module)
            bound = step.with_weights(weights) if isinstance(step, CalibratePass) else step
            if isinstance(bound, WeightReadingPass):
                bound.apply_with(module, weights)
            else:
                bound.apply(context, module)
            for observer in observers:
                observer.after_pass(step, module)
    except StepwellError:
        raise
    except Exception as error:
        raise internal_error(step.name, error, original, f"-p '{step.spec()}'") from error
    verify_module(module)


def _render(
    module: ModuleOp, arguments: argparse.Namespace, observers: tuple[Observer, ...]
) -> str:
    if arguments.target != "mlir":
        lower(module, Level.LLVM, Options(observers=observers, weights=_WeightsOf(module)))
        return source(module, "asm" if arguments.target == "asm" else "ll", None, [])
    return print_module(
        module, locations=arguments.print_debuginfo, generic=arguments.print_op_generic
    )


def _run(arguments: argparse.Namespace) -> None:
    universe, context, outputs = Universe.get_multiverse(), Context(), []
    for name, factory in universe.all_dialects.items():
        context.register_dialect(name, factory)
    passes = _parse_passes(arguments.passes, universe.all_passes)
    if arguments.kernel is not None and not (arguments.print_ir_before or arguments.print_ir_after):
        raise StepwellError("--kernel filters --print-ir-before and --print-ir-after; add one")
    printer = printer_from(arguments, sys.stderr, universe.all_passes.keys() - PIPELINES.keys())
    observers = (timer := Timer()).excluding([printer])
    for load in _loaders(arguments, context):
        try:
            module = load()
            refuse_overwriting(arguments.output_file, string_attribute(module, WEIGHTS))
            for step in passes:
                _apply(step, context, module, observers)
            outputs.append(_render(module, arguments, observers))
        except IRError as error:
            if not arguments.verify_diagnostics:
                raise
            outputs.append(f"error: {error}\n")
    printer.exit_pass_ctx()
    if arguments.print_pass_times:
        print(format_times(timer.times), file=sys.stderr)
    text = f"{_SEPARATOR}\n".join(outputs)
    if arguments.output_file in (None, "-"):
        sys.stdout.write(text)
    else:
        write_text(arguments.output_file, text)


def main(arguments: Sequence[str] | None = None) -> int:
    return report_errors("stepwell-opt", lambda: _run(_parser().parse_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())
