"""Run the node tests of the onnx package: `python -m tests.conformance [PATTERN...]`."""

import argparse
import collections
import contextlib
import fnmatch
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import stepwell
from stepwell import InternalError, StepwellError, onnx_backend, reference
from stepwell.dialects.verify import verify_module
from stepwell.frontend.onnx import OnnxWeights, import_model
from stepwell.support.cache import NO_CACHE_VARIABLE
from stepwell.support.host import usable_cores
from tests import conformance_cases, conformance_records
from tests.conformance_records import CRASH, DISPUTED, PASS, REFUSED, WRONG, Result

_SECONDS_PER_CASE = 300


def run_natively(model, inputs, target="llvm", device=None):
    place = device and stepwell.device(device)
    return onnx_backend.PreparedModel(model, target, place).run(inputs)


def run_in_reference(model, inputs):
    """The importer and the NumPy meaning of Relay, with nothing compiled."""
    named = zip(model.graph.input, inputs, strict=True)
    samples = {info.name: value for info, value in named if isinstance(value, np.ndarray)}
    weights, shapes = OnnxWeights(model, None), {name: a.shape for name, a in samples.items()}
    module = import_model(model, weights, shapes, samples=samples)
    verify_module(module)
    return reference.run_module(module, inputs, weights)


def difference(actual, case):
    """How the outputs differ from the case's, or None. Only floats get its tolerances."""
    if len(actual) != len(case.outputs):
        return f"{len(actual)} outputs, not {len(case.outputs)}"
    for k, (got, wanted) in enumerate(zip(actual, case.outputs, strict=True)):
        if not isinstance(wanted, np.ndarray):
            return f"output {k} is a tensor, not a {type(wanted).__name__}"
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"output {k} is {got.dtype} {got.shape}, not {wanted.dtype} {wanted.shape}"
        if wanted.dtype.kind == "f":
            close = np.isclose(got, wanted, case.rtol, case.atol, equal_nan=True)
        else:
            close = got == wanted
        if not close.all():
            return (
                f"{np.sum(~close)} of {close.size} elements of output {k} differ, "
                f"such as {got[~close][0]} for {wanted[~close][0]}"
            )
    return None


def judge(case, run):
    try:
        actual = run(case.model, case.inputs)
    except Exception as error:
        if isinstance(error, StepwellError) and not isinstance(error, InternalError):
            return Result(REFUSED, " ".join(str(error).split()))
        place = traceback.extract_tb((error.__cause__ or error).__traceback__)[-1]
        summary = f"{type(error).__name__}: {error}".splitlines()[0][:300]
        return Result(CRASH, f"{summary} ({os.path.basename(place.filename)}:{place.lineno})")
    return Result(WRONG, found) if (found := difference(actual, case)) else Result(PASS)


def _serve(run):
    """A worker answers each name on its standard input with a line of JSON."""
    with open(os.dup(1), "w", buffering=1) as replies:
        os.dup2(2, 1)  # so that a stray print is not taken for a reply
        for name in sys.stdin:
            signal.alarm(_SECONDS_PER_CASE)  # it ends the process, even within native code
            print(json.dumps(judge(conformance_cases.load(name.strip()), run)), file=replies)
            signal.alarm(0)


def _feed(command, environment, pending, results):
    """Keep one worker busy, and start another whenever a case kills it."""
    while pending:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with (
            subprocess.Popen(
                command, cwd=conformance_cases.ROOT, env=environment, **pipes
            ) as worker,
            contextlib.suppress(IndexError),  # no case is left
        ):
            while worker.returncode is None:
                print(name := pending.popleft(), file=worker.stdin, flush=True)
                if reply := worker.stdout.readline():
                    results[name] = Result(*json.loads(reply))
                else:
                    results[name] = Result(CRASH, f"its process ended with status {worker.wait()}")


def run_cases(names, flags=(), jobs=1):
    """The result of each. They share a kernel cache, which starts empty."""
    command = [sys.executable, "-m", __spec__.name, "--worker", *flags]
    pending, results = collections.deque(names), {}
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(jobs) as threads:
        own = {"XDG_CACHE_HOME": cache, NO_CACHE_VARIABLE: "0", "OPENBLAS_NUM_THREADS": "1"}
        arguments = command, os.environ | own, pending, results
        feeders = [threads.submit(_feed, *arguments) for _ in range(jobs)]
        try:
            for feeder in feeders:
                feeder.result()
        finally:
            pending.clear()
    return dict(sorted(results.items()))


def matching(patterns):
    return [
        name
        for name, operator in conformance_cases.operators().items()
        if not patterns
        or any(
            p == operator or fnmatch.fnmatchcase(name, p.removeprefix("test_")) for p in patterns
        )
    ]


def main():
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__)
    parser.add_argument(
        "patterns", nargs="*", metavar="PATTERN", help="an operator (Conv) or a name (conv_*)"
    )
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--reference", action="store_true", help="import, and evaluate in NumPy")
    how.add_argument("--update", action="store_true", help="record the results and their table")
    how.add_argument("--target", help="another than this CPU; it may refuse more of the cases")
    parser.add_argument("--device", help="for that target, such as emulate")
    parser.add_argument("-j", "--jobs", type=int, default=usable_cores(), help="worker processes")
    parser.add_argument("-v", "--verbose", action="store_true", help="list the refusals too")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.worker:
        where = {"target": arguments.target or "llvm", "device": arguments.device}
        natively = functools.partial(run_natively, **where)
        return _serve(run_in_reference if arguments.reference else natively)
    if not (names := matching(arguments.patterns)):
        parser.error("no case matches")

    flags = [
        f"--{name}={given}" for name in ("target", "device") if (given := vars(arguments)[name])
    ]
    results = run_cases(names, flags + ["--reference"] * arguments.reference, arguments.jobs)
    recorded = {} if arguments.target else conformance_records.read()
    passed = {name for name, result in recorded.items() if result.outcome == PASS}
    lost = passed & {name for name, result in results.items() if result.outcome != PASS}
    for name, (outcome, detail) in results.items():
        if outcome != PASS and (outcome != REFUSED or arguments.verbose or name in lost):
            print(f"{outcome:8}{name}{' (it passed before)' * (name in lost)}: {detail}")
    counts = collections.Counter(result.outcome for result in results.values())
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in (PASS, REFUSED, WRONG, CRASH)))
    if arguments.update:
        conformance_records.write(recorded | results if arguments.patterns else results)
    faults = {name for name, result in results.items() if result.outcome in (WRONG, CRASH)}
    return int(bool(faults - DISPUTED.keys() or (lost and not arguments.update)))


if __name__ == "__main__":
    sys.exit(main())
