"""The flags that several commands share. Only what reads them imports the compiler."""

import argparse
import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from stepwell.tools.console import add_input_shapes, comma_separated

if TYPE_CHECKING:
    from stepwell.instrument import PassPrintingInstrument
    from stepwell.lowering.pipelines import Options


def add_list(parser: argparse.ArgumentParser, flag: str, item: str, text: str) -> None:
    parser.add_argument(
        flag, type=comma_separated, action="extend", default=[], metavar=f"{item},...", help=text
    )


def add_build_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an .onnx or .mlir file")
    parser.add_argument(
        "--target", help='"llvm" for this CPU (the default), or such as "llvm -mcpu=znver3"'
    )
    add_input_shapes(parser)
    parser.add_argument("-O", "--opt-level", type=int, default=3, metavar="0-3", help="default: 3")
    add_list(parser, "--disabled-pass", "PASS", "passes to skip")
    parser.add_argument(
        "--check-bounds", action="store_true", help="make the code check each access to a buffer"
    )


def options_from(arguments: argparse.Namespace) -> "Options":
    from stepwell.transform import PassContext

    context = PassContext(arguments.opt_level, disabled_pass=arguments.disabled_pass)
    options = context._options(arguments.target)
    return dataclasses.replace(options, check_bounds=arguments.check_bounds)


def add_printing_arguments(parser: argparse.ArgumentParser) -> None:
    for when in ("before", "after"):
        add_list(parser, f"--print-ir-{when}", "PASS", f"print the IR {when} these passes, or all")
    parser.add_argument("--print-pass-times", action="store_true", help="print each pass's time")
    parser.add_argument(
        "--kernel", metavar="NAME", help="show only this kernel's IR; an ONNX node's name works too"
    )


def printer_from(
    arguments: argparse.Namespace, file: TextIO, other_passes: Iterable[str] = ()
) -> "PassPrintingInstrument":
    from stepwell.instrument import PassPrintingInstrument

    printer = PassPrintingInstrument(
        arguments.print_ir_before, arguments.print_ir_after, kernel=arguments.kernel, file=file
    )
    printer._refuse_unknown(other_passes)
    return printer
