"""`stepwell explain`."""

import argparse

from stepwell.support.files import check_writable, refuse_overwriting, write_text
from stepwell.tools.console import add_input_shapes, parse_input_shapes

SUMMARY = "write a web page that shows each kernel of a model at every level, with its speed"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="MODEL", help="an .onnx file, or an .mlir graph at the te level or above"
    )
    parser.add_argument(
        "--target", help='"llvm" for this CPU (the default), or such as "llvm -mcpu=znver3"'
    )
    add_input_shapes(parser)
    parser.add_argument(
        "-o", "--output", default="report.html", help="the page (default: %(default)s)"
    )
    parser.add_argument("-O", "--opt-level", type=int, default=3, metavar="0-3", help="default: 3")


def execute(arguments: argparse.Namespace) -> None:
    from stepwell._loading import load_model
    from stepwell.dialects.module import WEIGHTS, string_attribute
    from stepwell.lowering.pipelines import Options
    from stepwell.tools.explain.page import render_page
    from stepwell.tools.explain.report import make_report

    options = Options(arguments.target, arguments.opt_level)
    check_writable(arguments.output)
    refuse_overwriting(arguments.output, arguments.file)
    module, weights = load_model(arguments.file, parse_input_shapes(arguments.input_shapes))
    refuse_overwriting(arguments.output, string_attribute(module, WEIGHTS))
    write_text(arguments.output, render_page(make_report(arguments.file, module, weights, options)))
