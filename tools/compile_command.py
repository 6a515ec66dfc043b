"""`stepwell compile`. The compiler is imported only when it runs, so `stepwell run` starts fast."""

import argparse
import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence

from stepwell.support.collector import collecting_rarely
from stepwell.support.errors import StepwellError
from stepwell.support.files import refuse_overwriting
from stepwell.support.tables import format_table
from stepwell.tools.console import parse_input_shapes
from stepwell.tools.options import (
    add_build_arguments,
    add_dynamic,
    add_linker_arguments,
    add_list,
    add_printing_arguments,
    linker_from,
    options_from,
    printer_from,
    with_quantization,
)

SUMMARY = "compile an ONNX model, or IR at any level, to an archive or a C library"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_build_arguments(parser)
    add_dynamic(parser)
    parser.add_argument(
        "-o",
        "--output",
        help="the archive or .so (default: module.tar), or C's folder (default: module)",
    )
    parser.add_argument(
        "-f",
        "--output-format",
        choices=("so", "c"),
        default="so",
        help="so: an archive (the default); c: a library, header, weights and main.c",
    )
    parser.add_argument(
        "--module-name", metavar="NAME", help="the prefix of C's files and names (default: model)"
    )
    add_linker_arguments(parser)
    add_list(
        parser,
        "--dump-code",
        "FORMAT",
        "also write these beside the archive: relay, fused, te, tir, low-tir, ll, asm, and "
        "for a GPU gpu (CUDA C or LLVM IR), gpu-asm and gpu-obj",
    )
    add_printing_arguments(parser)
    parser.add_argument(
        "--no-cache", action="store_true", help="neither read nor write the cache of kernels"
    )
    parser.add_argument(
        "-j", "--jobs", type=int, metavar="N", help="compile on at most N cores (default: all)"
    )


@collecting_rarely()
def execute(arguments: argparse.Namespace) -> None:
    from stepwell._building import build
    from stepwell._c_package import c_package_for
    from stepwell._loading import load_model
    from stepwell._sources import Dumper
    from stepwell.dialects.module import WEIGHTS, string_attribute
    from stepwell.passes.relay.quantize.errors import format_errors

    options, printer = options_from(arguments), printer_from(arguments, sys.stdout)
    options = dataclasses.replace(options, cache=not arguments.no_cache, jobs=arguments.jobs)
    if arguments.output is None:
        arguments.output = "module" if arguments.output_format == "c" else "module.tar"
    linker = linker_from(arguments)
    package = c_package_for(
        arguments.output_format, arguments.output, arguments.module_name, linker
    )
    if package:
        arguments.output = os.path.abspath(arguments.output)  # so that dumps go beside `out/`
    dumper = Dumper(arguments.dump_code, arguments.output, arguments.kernel)
    for path in (arguments.output, *dumper.paths.values()):
        settings = arguments.calibration, arguments.vta_config, arguments.tuning_records
        refuse_overwriting(path, arguments.file, *settings)
    shown = arguments.dump_code + arguments.print_ir_before + arguments.print_ir_after
    if arguments.kernel is not None and not shown:
        raise StepwellError(
            "--kernel filters --dump-code, --print-ir-before and --print-ir-after; add one"
        )
    shapes = parse_input_shapes(arguments.input_shapes)
    module, weights = load_model(arguments.file, shapes, arguments.dynamic)
    refuse_overwriting(arguments.output, string_attribute(module, WEIGHTS))
    dumper.check_reachable(module, f"'{arguments.file}'")
    options = with_quantization(options, arguments, module)
    built = build(module, weights, dataclasses.replace(options, observers=(printer, dumper)))
    printer.exit_pass_ctx()
    if package:
        package.write(built)
    else:
        built.save(arguments.output, linker=linker)
    if errors := built.quantization_errors():
        print(format_errors(errors), end="\n\n" if "layers" in built.interface else "\n")
    if "layers" in built.interface:
        print(_format_placement(built.interface["layers"]))
    if built.coverage is not None:
        print(built.coverage)
    if arguments.print_pass_times:
        print(built.report_times())


def _format_placement(layers: Sequence[Mapping[str, str]]) -> str:
    rows = [[layer[key] for key in ("node", "op", "device", "why")] for layer in layers]
    return format_table([("node", "op", "runs on", "why"), *rows], "<<<<")
