"""`stepwell compile`. The compiler is imported only when it runs, so `stepwell run` starts fast."""

import argparse
import dataclasses
from typing import TYPE_CHECKING

from stepwell.support.errors import StepwellError, suggest
from stepwell.support.files import check_writable, write_text
from stepwell.tools.console import (
    add_input_shapes,
    comma_separated,
    parse_input_shapes,
    refuse_overwriting,
)

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from stepwell.lowering.pipelines import Level

SUMMARY = "compile an ONNX model, or IR at any level, to an archive"
_DUMPS = {
    "relay": "RELAY",
    "fused": "FUSED",
    "te": "TE",
    "tir": "TIR",
    "low-tir": "LOW_TIR",
    "ll": "LLVM",
    "asm": "LLVM",
}
"""Each format of --dump-code, and the level at which it is written."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="an .onnx or .mlir file")
    parser.add_argument(
        "--target", help='"llvm" for this CPU (the default), or such as "llvm -mcpu=znver3"'
    )
    add_input_shapes(parser)
    parser.add_argument(
        "-o", "--output", default="module.tar", help="the archive (default: %(default)s)"
    )
    parser.add_argument("-O", "--opt-level", type=int, default=3, metavar="0-3", help="default: 3")
    parser.add_argument(
        "--disabled-pass",
        type=comma_separated,
        action="extend",
        default=[],
        metavar="PASS,...",
        help="passes to skip",
    )
    parser.add_argument(
        "--dump-code",
        type=comma_separated,
        action="extend",
        default=[],
        metavar="FORMAT,...",
        help=f"also write these beside the archive: {', '.join(_DUMPS)}",
    )


def execute(arguments: argparse.Namespace) -> None:
    from stepwell._building import build
    from stepwell._loading import load_model
    from stepwell.dialects.module import WEIGHTS, string_attribute
    from stepwell.lowering.pipelines import Level, Observer, level_of
    from stepwell.transform import PassContext

    context = PassContext(arguments.opt_level, disabled_pass=arguments.disabled_pass)
    options = context._options(arguments.target)
    check_writable(arguments.output)
    refuse_overwriting(arguments.output, arguments.file)
    for name in arguments.dump_code:
        if name not in _DUMPS:
            raise StepwellError(f"unknown --dump-code format '{name}'" + suggest(name, _DUMPS))
    module, weights = load_model(arguments.file, parse_input_shapes(arguments.input_shapes))
    refuse_overwriting(arguments.output, string_attribute(module, WEIGHTS))
    for name in arguments.dump_code:
        if Level[_DUMPS[name]] < level_of(module):
            raise StepwellError(
                f"cannot dump {name}: '{arguments.file}' is already below that level"
            )

    def dump(level: "Level", lowered: "ModuleOp") -> None:
        for name in arguments.dump_code:
            if Level[_DUMPS[name]] is level:
                _dump(name, lowered, arguments.output)

    dumper = Observer()
    dumper.at_level = dump  # type: ignore[method-assign, assignment]
    build(module, weights, dataclasses.replace(options, observers=(dumper,))).save(arguments.output)


def _dump(name: str, module: "ModuleOp", archive: str) -> None:
    from stepwell._building import native_op
    from stepwell.dialects.module import target_of
    from stepwell.dialects.text import print_module
    from stepwell.lowering.llvm.codegen import assembly

    if name == "ll":
        write_text(f"{archive}.ll", native_op(module).text.data)
    elif name == "asm":
        write_text(f"{archive}.asm", assembly(native_op(module).text.data, target_of(module)))
    else:
        write_text(f"{archive}.{name}.mlir", print_module(module))
