"""`stepwell run`."""

import argparse
import contextlib
import io
from pathlib import Path
from typing import Any

import numpy as np

from stepwell.runtime.archive import read_archive
from stepwell.runtime.executable import Array, Executable, Instance
from stepwell.runtime.ndarray import device, require_device
from stepwell.runtime.profile import default_repeats, profile
from stepwell.runtime.streams import joined
from stepwell.runtime.timing import measure
from stepwell.support.errors import StepwellError
from stepwell.support.files import atomic_write, check_writable, refuse_overwriting, write_text
from stepwell.tools.inputs import Inputs, add_input_arguments

SUMMARY = "run an archive, or IR at any level"


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a positive whole number, not '{text}'")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="an archive from `stepwell compile`, or an .mlir file"
    )
    add_input_arguments(parser)
    parser.add_argument(
        "-o", "--outputs", "--output", help="the .npz to write, with output_0, output_1, ..."
    )
    parser.add_argument("--profile", action="store_true", help="print each kernel's time")
    parser.add_argument(
        "--trace", metavar="FILE", help="write each kernel call's time, as a Chrome trace in JSON"
    )
    parser.add_argument(
        "--print-time", action="store_true", help="time the model, after one run to warm up"
    )
    parser.add_argument(
        "--print-top", type=_positive, metavar="N", help="print the N largest values of output_0"
    )
    parser.add_argument(
        "--repeat", type=_positive, help="how many timings to take (default: 5, or 1 for VTA)"
    )
    parser.add_argument(
        "--number", type=_positive, default=1, help="how many runs make a timing (default: 1)"
    )
    parser.add_argument(
        "--device", default="cpu", help="cpu, or vta or ext_dev to insist on a model for VTA"
    )
    simulator = parser.add_argument_group("the simulator, which runs a model compiled for VTA")
    simulator.add_argument(
        "--vta-behaviour",
        choices=("fsim", "hardware"),
        help="which to follow where the two differ (default: fsim)",
    )
    simulator.add_argument(
        "--vta-checks", action="store_true", help="turn on every check, such as that for races"
    )
    simulator.add_argument(
        "--vta-dump",
        metavar="FOLDER",
        help="write each layer's instructions and DRAM, for `stepwell vta sim`",
    )


def execute(arguments: argparse.Namespace) -> None:
    chosen = require_device(device(arguments.device))
    written = [path for path in (arguments.outputs, arguments.trace) if path is not None]
    for path in written:
        check_writable(path)
        refuse_overwriting(path, arguments.file, arguments.inputs)
    if len({Path(path).resolve() for path in written}) < len(written):
        raise StepwellError(f"--outputs and --trace both name '{written[0]}'; choose two names")
    inputs = Inputs(arguments.inputs, arguments.fill_mode)
    executable = _load(arguments.file, written)
    executable.check_device(chosen)
    instance = Instance(executable)
    for position, array in enumerate(inputs.arrays_for(executable.inputs)):
        instance.set_input(position, array)
    with _simulator(arguments, executable, arguments.vta_dump):
        instance.run()
    outputs = {f"output_{k}": instance.output(k) for k in range(len(executable.outputs))}
    if arguments.outputs is not None:
        with atomic_write(arguments.outputs) as stream:
            np.savez(content := io.BytesIO(), allow_pickle=False, **outputs)
            stream.write(content.getbuffer())
    with _simulator(arguments, executable, None):
        _report_times(arguments, instance)
    if arguments.print_top and outputs:
        _print_top(outputs["output_0"], arguments.print_top)
    if not (written or arguments.print_time or arguments.print_top or arguments.profile):
        for name, array in outputs.items():
            values = np.array2string(array.ravel(), threshold=8, max_line_width=200)
            print(f"{name}: {array.dtype} {list(array.shape)} {values}")


def _simulator(
    arguments: argparse.Namespace, executable: Executable, dump: str | None
) -> contextlib.AbstractContextManager[Any]:
    if executable.library.accelerator is not None:
        from stepwell.vta.testing import simulator

        behaviour = arguments.vta_behaviour or "fsim"
        return simulator.configure(behaviour=behaviour, checks=arguments.vta_checks, dump=dump)
    for name in ("behaviour", "checks", "dump"):
        if getattr(arguments, f"vta_{name}") not in (None, False):
            raise StepwellError(
                f"--vta-{name} is for the VTA simulator, but '{arguments.file}' is for "
                f"'{executable.manifest['target']['string']}'; compile it with --target vta"
            )
    return contextlib.nullcontext()


def _report_times(arguments: argparse.Namespace, instance: Instance) -> None:
    repeat = arguments.repeat or default_repeats(instance)
    if arguments.print_time:
        print(measure(instance.run, arguments.number, repeat))
        if streams := instance.pool.streams:
            total = joined(stream for own in streams.values() for stream in own)
            print(
                "That is the simulation time. By the cycle model, a board would spend "
                f"{total.seconds * 1e3:.3f} ms\n({total.cycles:,} cycles) in VTA, besides its "
                "CPU's time on the other layers."
            )
    if arguments.profile or arguments.trace is not None:
        times = profile(instance, arguments.number * repeat)
        if arguments.profile:
            print(times.table())
        if arguments.trace is not None:
            write_text(arguments.trace, times.chrome_trace())


def _load(path: str, written: list[str]) -> Executable:
    suffix = Path(path).suffix.lower()
    if suffix == ".onnx":
        raise StepwellError(
            f"'{path}' is a model, not an archive; run `stepwell compile {path}` first"
        )
    if suffix != ".mlir":
        return read_archive(path)
    from stepwell._building import build
    from stepwell._loading import load_model
    from stepwell.dialects.module import WEIGHTS, string_attribute
    from stepwell.lowering.pipelines import Options

    module, weights = load_model(path, {})
    for output in written:
        refuse_overwriting(output, string_attribute(module, WEIGHTS))
    return build(module, weights, Options()).load()


def _print_top(scores: Array, count: int) -> None:
    """One ranking for each item of a batch."""
    for row in map(np.ravel, scores if scores.ndim > 1 else [scores]):
        print(f"{'index':>8}  value")
        for index in np.argsort(-row.astype(np.float64), kind="stable")[:count]:
            print(f"{index:8}  {row[index]:.6g}")
