"""`stepwell run`."""

import argparse
import io
import warnings
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError

import numpy as np

from stepwell.runtime.archive import read_archive
from stepwell.runtime.executable import Array, Executable, Instance, TensorInfo
from stepwell.runtime.ndarray import device, require_cpu
from stepwell.runtime.timing import measure
from stepwell.support.errors import InputError, StepwellError, StepwellWarning
from stepwell.support.files import atomic_write, check_writable, open_for_reading
from stepwell.tools.console import refuse_overwriting

SUMMARY = "run an archive, or IR at any level"


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a positive whole number, not '{text}'")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", metavar="FILE", help="an archive from `stepwell compile`, or an .mlir file"
    )
    parser.add_argument(
        "-i", "--inputs", help="an .npz of arrays named as the inputs, or an .npy for the only one"
    )
    parser.add_argument(
        "-o", "--outputs", "--output", help="the .npz to write, with output_0, output_1, ..."
    )
    parser.add_argument(
        "--fill-mode",
        choices=("zeros", "ones", "random"),
        help="make up the inputs that are not given",
    )
    parser.add_argument(
        "--print-time", action="store_true", help="time the model, after one run to warm up"
    )
    parser.add_argument(
        "--print-top", type=_positive, metavar="N", help="print the N largest values of output_0"
    )
    parser.add_argument(
        "--repeat", type=_positive, default=5, help="how many timings to take (default: 5)"
    )
    parser.add_argument(
        "--number", type=_positive, default=1, help="how many runs make a timing (default: 1)"
    )
    parser.add_argument("--device", default="cpu", help="where to run (default: cpu)")


def execute(arguments: argparse.Namespace) -> None:
    require_cpu(device(arguments.device))
    if arguments.outputs is not None:
        check_writable(arguments.outputs)
        refuse_overwriting(arguments.outputs, arguments.file, arguments.inputs)
    given = {} if arguments.inputs is None else _read_arrays(arguments.inputs)
    instance = Instance(executable := _load(arguments.file, arguments.outputs))
    _set_inputs(instance, given, arguments.inputs, arguments.fill_mode)
    instance.run()
    outputs = {f"output_{k}": instance.output(k) for k in range(len(executable.outputs))}
    if arguments.outputs is not None:
        with atomic_write(arguments.outputs) as stream:
            np.savez(content := io.BytesIO(), allow_pickle=False, **outputs)
            stream.write(content.getbuffer())
    if arguments.print_time:
        print(measure(instance.run, arguments.number, arguments.repeat))
    if arguments.print_top and outputs:
        _print_top(outputs["output_0"], arguments.print_top)
    if arguments.outputs is None and not (arguments.print_time or arguments.print_top):
        for name, array in outputs.items():
            values = np.array2string(array.ravel(), threshold=8, max_line_width=200)
            print(f"{name}: {array.dtype} {list(array.shape)} {values}")


def _load(path: str, output: str | None) -> Executable:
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
    refuse_overwriting(output, string_attribute(module, WEIGHTS))
    return build(module, weights, Options()).load()


def _read_arrays(path: str) -> dict[str, Array] | Array:
    with open_for_reading(path, InputError) as stream:
        try:
            loaded = np.load(io.BytesIO(stream.read()), allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
        except (
            ValueError,
            EOFError,
            OSError,
            zipfile.BadZipFile,
            zlib.error,
            SyntaxError,
            TokenError,
            TypeError,
        ):
            raise InputError(
                f"'{path}' is not an .npz or .npy file of numeric arrays, or is damaged; "
                "write one with numpy.savez"
            ) from None


def _set_inputs(
    instance: Instance, given: dict[str, Array] | Array, path: str | None, fill_mode: str | None
) -> None:
    inputs = instance.executable.inputs
    names = ", ".join(f"'{tensor.name}'" for tensor in inputs)
    if isinstance(given, np.ndarray):
        if len(inputs) != 1:
            raise InputError(
                f"'{path}' holds one array, but the model's inputs are [{names}]; use an .npz"
            )
        given = {inputs[0].name: given}
    for name, array in given.items():
        instance.set_input(name, array)
    missing = [tensor for tensor in inputs if tensor.name not in given]
    if missing and fill_mode is None:
        if path is not None:
            raise InputError(
                f"'{path}' has no array '{missing[0].name}'; add it, or pass --fill-mode"
            )
        warnings.warn(
            f"no --inputs were given, so {names} will be random", StepwellWarning, stacklevel=1
        )
    generator = np.random.default_rng(0)
    for tensor in missing:
        instance.set_input(tensor.name, _filled(tensor, fill_mode or "random", generator))


def _filled(tensor: TensorInfo, mode: str, generator: np.random.Generator) -> Array:
    if mode != "random":
        return np.full(tensor.shape, mode == "ones", tensor.dtype)
    if tensor.dtype.kind == "f":
        return generator.uniform(-1, 1, tensor.shape).astype(tensor.dtype)
    return generator.integers(0, 2 if tensor.dtype == bool else 128, tensor.shape).astype(
        tensor.dtype
    )


def _print_top(scores: Array, count: int) -> None:
    """One ranking for each item of a batch."""
    for row in map(np.ravel, scores if scores.ndim > 1 else [scores]):
        print(f"{'index':>8}  value")
        for index in np.argsort(-row.astype(np.float64), kind="stable")[:count]:
            print(f"{index:8}  {row[index]:.6g}")
