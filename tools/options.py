"""The flags that several commands share. Only what reads them imports the compiler."""

import argparse
import dataclasses
from collections.abc import Iterable
from typing import TYPE_CHECKING, TextIO

from stepwell.support.errors import StepwellError
from stepwell.support.linker import Linker, split_words
from stepwell.tools.console import add_input_shapes, comma_separated

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from stepwell.instrument import PassPrintingInstrument
    from stepwell.lowering.pipelines import Options


def add_list(parser: argparse.ArgumentParser, flag: str, item: str, text: str) -> None:
    parser.add_argument(
        flag, type=comma_separated, action="extend", default=[], metavar=f"{item},...", help=text
    )


def add_dynamic(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dynamic", action="store_true", help="keep open sizes symbolic, to serve any of them"
    )


def add_build_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--check-bounds", action="store_true", help="make the code check each access to a buffer"
    )
    parser.add_argument("--tuning-records", metavar="F", help="what `stepwell tune` wrote")


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    """Those that decide which kernels a model has."""
    parser.add_argument("file", metavar="FILE", help="an .onnx or .mlir file")
    parser.add_argument(
        "--target",
        help='"llvm" for this CPU (the default), or such as "llvm -mcpu=znver3", "vta", '
        '"cuda -arch=sm_90", "nvptx" or "rocm"',
    )
    add_input_shapes(parser)
    parser.add_argument("-O", "--opt-level", type=int, default=3, metavar="0-3", help="default: 3")
    add_list(parser, "--disabled-pass", "PASS", "passes to skip")
    add_accelerator_arguments(parser)


def add_accelerator_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--vta-config", metavar="F", help="the accelerator's vta_config.json; implies --target vta"
    )
    parser.add_argument(
        "--quantize", choices=("int8",), help="quantise the model, as --target vta always does"
    )
    parser.add_argument(
        "--calibration",
        metavar="F",
        help="an .npz of arrays named as the inputs, with samples stacked on the first axis",
    )
    add_list(parser, "--keep-float", "NAME", "nodes, or globs, whose layers are not quantised")
    add_list(parser, "--keep-on-cpu", "NAME", "nodes, or globs, whose int8 layers stay on the CPU")


def add_linker_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cross-compiler", metavar="CC", help="link with this, such as aarch64-linux-gnu-gcc"
    )
    parser.add_argument(
        "--cross-compiler-options",
        metavar="FLAGS",
        help='flags for it, as in --cross-compiler-options="--sysroot=/opt/pynq"',
    )


def linker_from(arguments: argparse.Namespace) -> Linker | None:
    options = split_words(arguments.cross_compiler_options or "")
    if not arguments.cross_compiler and not options:
        return None
    return Linker(arguments.cross_compiler or None, options)


def target_from(arguments: argparse.Namespace) -> str | None:
    """The target that `--target` and `--vta-config` name together."""
    from stepwell.targets.target import parse_target, vta_target
    from stepwell.targets.vta.config import VtaConfig, load_config

    given: str | None = arguments.target
    if arguments.vta_config is None:
        return given
    host = "vta" if given is None else given
    if (own := parse_target(host).vta) is None:
        raise StepwellError(f"--vta-config needs --target vta, not '{host}'")
    if own != VtaConfig():
        raise StepwellError(f"target '{host}' configures VTA, and so does --vta-config; use one")
    return vta_target(load_config(arguments.vta_config), host)


def with_quantization(
    options: "Options", arguments: argparse.Namespace, module: "ModuleOp"
) -> "Options":
    """`options`, and the quantisation that the flags ask for. A flag with no effect is refused."""
    from stepwell.dialects.module import target_of
    from stepwell.lowering.pipelines import Level, level_of
    from stepwell.passes.relay.quantize.selection import is_calibrated, is_quantized
    from stepwell.passes.relay.quantize.settings import Quantization
    from stepwell.targets.target import parse_target

    target = target_of(module) if options.target is None else parse_target(options.target)
    if options.history is not None and level_of(module) > Level.FUSED:
        raise StepwellError(
            f"--tuning-records needs a Relay graph, and '{arguments.file}' is lower"
        )
    flags = ("calibration", "keep_float", "keep_on_cpu", "quantize")
    given = [f"--{f.replace('_', '-')}" for f in flags if getattr(arguments, f) not in (None, [])]
    if not given:
        return options.for_module(module)
    if arguments.keep_on_cpu and target.vta is None:
        raise StepwellError("--keep-on-cpu needs --target vta; here everything is on the CPU")
    if target.vta is None and arguments.quantize is None:
        raise StepwellError(f"{given[0]} needs --target vta or --quantize int8")
    if level_of(module) > Level.RELAY:
        raise StepwellError(f"{given[0]} needs a Relay graph, and '{arguments.file}' is lower")
    if given[0] != "--quantize" and (is_calibrated(module) or is_quantized(module)):
        raise StepwellError(f"{given[0]} has no effect: '{arguments.file}' is calibrated already")
    keep_float, keep_on_cpu = tuple(arguments.keep_float), tuple(arguments.keep_on_cpu)
    settings = Quantization(arguments.calibration, keep_float, keep_on_cpu)
    return dataclasses.replace(options, quantization=settings).for_module(module)


def model_options_from(arguments: argparse.Namespace) -> "Options":
    from stepwell.transform import PassContext

    context = PassContext(arguments.opt_level, disabled_pass=arguments.disabled_pass)
    return context._options(target_from(arguments))


def options_from(arguments: argparse.Namespace) -> "Options":
    from stepwell.targets.history import History

    history = None if arguments.tuning_records is None else History.read(arguments.tuning_records)
    return dataclasses.replace(
        model_options_from(arguments), check_bounds=arguments.check_bounds, history=history
    )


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
