"""`stepwell explain`."""

import argparse

from stepwell.support.files import check_writable, refuse_overwriting, write_text
from stepwell.tools.console import parse_input_shapes
from stepwell.tools.options import add_build_arguments, add_dynamic, options_from, with_quantization

SUMMARY = "write a web page that shows each kernel of a model at every level, with its speed"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_build_arguments(parser)
    add_dynamic(parser)
    parser.add_argument(
        "-o", "--output", default="report.html", help="the page (default: %(default)s)"
    )


def execute(arguments: argparse.Namespace) -> None:
    from stepwell._loading import load_model
    from stepwell.dialects.module import WEIGHTS, string_attribute
    from stepwell.tools.explain.page import render_page
    from stepwell.tools.explain.report import make_report

    options = options_from(arguments)
    check_writable(arguments.output)
    refuse_overwriting(
        arguments.output, arguments.file, arguments.calibration, arguments.vta_config
    )
    shapes = parse_input_shapes(arguments.input_shapes)
    module, weights = load_model(arguments.file, shapes, arguments.dynamic)
    refuse_overwriting(arguments.output, string_attribute(module, WEIGHTS))
    options = with_quantization(options, arguments, module)
    write_text(arguments.output, render_page(make_report(arguments.file, module, weights, options)))
