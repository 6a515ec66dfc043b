"""`stepwell run`."""

import argparse
import contextlib
import io
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from stepwell.runtime.archive import read_archive
from stepwell.runtime.executable import Array, Executable, Instance
from stepwell.runtime.module import ExecutorModule, LocalExecutor
from stepwell.support.errors import StepwellError
from stepwell.support.files import atomic_write, check_writable, refuse_overwriting, write_text
from stepwell.tools.inputs import Inputs, add_device, add_input_arguments, device_from
from stepwell.tools.remote import add_remote_arguments, remote_from

if TYPE_CHECKING:
    from stepwell._building import Build
    from stepwell.runtime.rpc.link import Remote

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
    add_device(parser)
    add_remote_arguments(parser)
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
    chosen, remote = device_from(arguments), remote_from(arguments)
    written = [path for path in (arguments.outputs, arguments.trace) if path is not None]
    for path in written:
        check_writable(path)
        refuse_overwriting(path, arguments.file, arguments.inputs)
    if len({Path(path).resolve() for path in written}) < len(written):
        raise StepwellError(f"--outputs and --trace both name '{written[0]}'; choose two names")
    inputs = Inputs(arguments.inputs, arguments.fill_mode)
    if Path(arguments.file).suffix.lower() == ".onnx":
        raise StepwellError(
            f"'{arguments.file}' is a model, not an archive; run `stepwell compile "
            f"{arguments.file}` first"
        )
    if remote is None:
        executable = _load(arguments.file, written).on(chosen)
        _run(arguments, inputs, LocalExecutor(Instance(executable)))
    else:
        with _on_server(arguments, remote, written) as model:
            _run(arguments, inputs, model)


def _run(arguments: argparse.Namespace, inputs: Inputs, model: ExecutorModule) -> None:
    for position, array in enumerate(inputs.arrays_for(model.inputs)):
        model.set_input(position, array)
    with _simulator(arguments, model, arguments.vta_dump):
        model.run()
    outputs = {f"output_{k}": model.output(k).numpy() for k in range(len(model.outputs))}
    if arguments.outputs is not None:
        with atomic_write(arguments.outputs) as stream:
            np.savez(content := io.BytesIO(), allow_pickle=False, **outputs)
            stream.write(content.getbuffer())
    with _simulator(arguments, model, None):
        _report_times(arguments, model)
    if arguments.print_top and outputs:
        _print_top(outputs["output_0"], arguments.print_top)
    written = arguments.outputs or arguments.trace
    if not (written or arguments.print_time or arguments.print_top or arguments.profile):
        for name, array in outputs.items():
            values = np.array2string(array.ravel(), threshold=8, max_line_width=200)
            print(f"{name}: {array.dtype} {list(array.shape)} {values}")


def _simulator_flag(arguments: argparse.Namespace) -> str | None:
    """The first that was given."""
    given = (n for n in ("behaviour", "checks", "dump") if getattr(arguments, f"vta_{n}"))
    return next((f"--vta-{name}" for name in given), None)


def _simulator(
    arguments: argparse.Namespace, model: ExecutorModule, dump: str | None
) -> contextlib.AbstractContextManager[Any]:
    if "vta" in model.target and isinstance(model, LocalExecutor):
        from stepwell.vta.testing import simulator

        behaviour = arguments.vta_behaviour or "fsim"
        return simulator.configure(behaviour=behaviour, checks=arguments.vta_checks, dump=dump)
    if flag := _simulator_flag(arguments):
        raise StepwellError(
            f"{flag} is for the VTA simulator, but '{arguments.file}' is for "
            f"'{model.target['string']}'; compile it with --target vta"
        )
    return contextlib.nullcontext()


def _report_times(arguments: argparse.Namespace, model: ExecutorModule) -> None:
    cost = model.modelled_cost()
    repeat = arguments.repeat or (1 if "vta" in model.target else 5)
    if arguments.print_time:
        print(model.time(arguments.number, repeat))
        if cost is not None:
            seconds, cycles = cost
            print(
                "That is the simulation time. By the cycle model, a board would spend "
                f"{seconds * 1e3:.3f} ms\n({cycles:,} cycles) in VTA, besides its "
                "CPU's time on the other layers."
            )
    if arguments.profile or arguments.trace is not None:
        table, trace = model.profile(arguments.number * repeat, arguments.trace is not None)
        if arguments.profile:
            print(table)
        if arguments.trace is not None:
            write_text(arguments.trace, trace)


def _is_text(path: str) -> bool:
    return Path(path).suffix.lower() == ".mlir"


def _load(path: str, written: list[str]) -> Executable:
    return _compile(path, written).load() if _is_text(path) else read_archive(path)


@contextlib.contextmanager
def _on_server(
    arguments: argparse.Namespace, remote: "Remote", written: list[str]
) -> Iterator[ExecutorModule]:
    from stepwell.runtime.rpc.client import RPCSession

    if flag := _simulator_flag(arguments):
        raise StepwellError(f"{flag} is for the simulator on this machine; leave out --remote")
    with tempfile.TemporaryDirectory(prefix="stepwell-") as folder:
        if _is_text(path := arguments.file):
            _compile(path, written).save(path := Path(folder, "module.tar"))
        with RPCSession(remote) as session:
            yield session._executor_of(path, arguments.device)


def _compile(path: str, written: list[str]) -> "Build":
    from stepwell._building import build
    from stepwell._loading import load_model
    from stepwell.dialects.module import WEIGHTS, string_attribute
    from stepwell.lowering.pipelines import Options

    module, weights = load_model(path, {})
    for output in written:
        refuse_overwriting(output, string_attribute(module, WEIGHTS))
    return build(module, weights, Options())


def _print_top(scores: Array, count: int) -> None:
    """One ranking for each item of a batch."""
    for row in map(np.ravel, scores if scores.ndim > 1 else [scores]):
        print(f"{'index':>8}  value")
        for index in np.argsort(-row.astype(np.float64), kind="stable")[:count]:
            print(f"{index:8}  {row[index]:.6g}")
