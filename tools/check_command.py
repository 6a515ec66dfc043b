"""`stepwell check`."""

import argparse
import math
import warnings

import numpy as np

from stepwell.runtime.executable import TensorInfo
from stepwell.support.errors import IRError, StepwellError, StepwellWarning
from stepwell.support.tables import printable
from stepwell.tools.console import parse_input_shapes
from stepwell.tools.inputs import Inputs, add_device, add_input_arguments, device_from
from stepwell.tools.options import add_build_arguments, add_dynamic, options_from, with_quantization

SUMMARY = "compare compiled code with the reference, and name the pass and kernel at fault"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_build_arguments(parser)
    add_dynamic(parser)
    add_input_arguments(parser)
    add_device(parser)
    parser.add_argument("--seed", type=int, default=0, help="for random inputs (default: 0)")
    parser.add_argument(
        "--tolerance",
        type=float,
        default=1e-4,
        help="the error allowed, as a share of an output's largest magnitude (default: 1e-4)",
    )


def execute(arguments: argparse.Namespace) -> None:
    from stepwell._building import quantize_module
    from stepwell._loading import load_model
    from stepwell.dialects import relay
    from stepwell.dialects.locations import node_names
    from stepwell.dialects.module import entry_of, functions, input_names
    from stepwell.lowering.pipelines import Level, level_of
    from stepwell.lowering.signatures import holds_stages
    from stepwell.passes.relay.quantize.selection import is_quantized
    from stepwell.tools.checking.compare import relative_error
    from stepwell.tools.checking.diagnosis import Checker
    from stepwell.tools.checking.graphs import Sample

    if not 0 <= arguments.tolerance < math.inf or arguments.seed < 0:
        raise StepwellError("--tolerance and --seed must be finite, and not negative")
    options = options_from(arguments)
    fill_mode = arguments.fill_mode or ("random" if arguments.inputs is None else None)
    inputs = Inputs(arguments.inputs, fill_mode, arguments.seed)
    shapes = parse_input_shapes(arguments.input_shapes)
    module, weights = load_model(arguments.file, shapes, arguments.dynamic)
    if level_of(module) > Level.FUSED or any(map(holds_stages, functions(module))):
        raise IRError(
            f"'{arguments.file}' is below Relay, which is all that the reference evaluates; "
            "check the model that it came from"
        )
    main = entry_of(module)
    types = [t for t in main.function_type.inputs if isinstance(t, relay.TensorType)]
    names = input_names(main)
    if not len(main.args) == len(types) == len(names):
        raise IRError(f"@{main.sym_name.data} must take named tensors to be checked")
    tensors = [TensorInfo(name, t.shape, t.dtype) for name, t in zip(names, types, strict=True)]
    sample = Sample(inputs.arrays_for(tensors), weights)
    options = with_quantization(options, arguments, module)
    if level_of(module) is Level.RELAY:
        quantize_module(module, weights, options)  # its error is intended, and not what is checked
    checker = Checker(module, sample, options, arguments.tolerance, device_from(arguments))
    for k, array in enumerate(checker.expected):
        if array.size and not np.isfinite(array).any():
            message = f"output_{k} has no finite value on these inputs, so it proves little"
            warnings.warn(message, StepwellWarning, stacklevel=1)
    if not checker.is_wrong(run := checker.run()):
        error = max(map(relative_error, run.outputs, checker.expected), default=0)
        oracle = "quantised reference" if is_quantized(module) else "reference"
        print(f"the compiled code matches the {oracle}; its largest relative error is {error:.2g}")
        return
    if run.failure is not None:
        print(f"the run failed: {printable(run.failure)}", flush=True)
    else:
        for k, text in checker.differences(run.outputs).items():
            print(f"output_{k} {text}", flush=True)
    fault = checker.diagnose()
    if fault.call is not None:
        nodes = ", ".join(f"'{name}'" for name in node_names(fault.call.location)) or "unknown"
        print(printable(f"first kernel: {fault.call.callee.string_value()} (nodes {nodes})"))
    print(f"first pass: {fault.pass_name}\n  {fault.evidence}", flush=True)
    raise StepwellError("the compiled code does not match the reference")
