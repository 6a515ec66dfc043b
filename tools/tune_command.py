"""`stepwell tune`."""

import argparse
import dataclasses
import os
import shlex
import sys
import time

from stepwell.support.files import refuse_overwriting
from stepwell.tools.console import parse_input_shapes
from stepwell.tools.options import add_model_arguments, model_options_from, with_quantization
from stepwell.tools.remote import add_remote_arguments, remote_from

SUMMARY = "search for faster schedules of a model's kernels, and record them"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output",
        default="records.jsonl",
        help="the records, which are resumed from and added to (default: %(default)s)",
    )
    # Whoever compiles with it will try it here, and should be told why symbols cannot be tuned.
    add("--dynamic", action="store_true", help=argparse.SUPPRESS)
    add("--plot", metavar="F", help="the best time against trials (default: OUTPUT.svg)")
    add("--tuning-records", metavar="F", dest="prior", help="other records to start from")
    add("--trials", type=int, metavar="N", help="in all (default: 1000, or as time allows)")
    add("--time-budget", type=float, metavar="SECONDS", help="finish in about this time")
    add("--early-stopping", type=int, metavar="N", help="end a task after N trials with no gain")
    add(
        "--tuner",
        choices=("xgb", "ga", "random", "gridsearch"),
        help="default: xgb, or ga if xgboost is not installed",
    )
    add(
        "--enable-autoscheduler",
        action="store_true",
        help="search sketches of each kernel, in place of the built-in schedules' knobs",
    )
    add("--tasks", default="all", help='"all", "list" to print them, or numbers such as "0,2-4"')
    add("--number", type=int, default=3, help="the least calls in a round (default: %(default)s)")
    add("--repeat", type=int, default=3, help="rounds in a timing (default: %(default)s)")
    add("--min-repeat-ms", type=float, default=20, help="the shortest round (default: %(default)s)")
    add("--timeout", type=float, default=10, help="seconds a build or run (default: %(default)s)")
    add("--parallel", type=int, metavar="N", help="builds at a time (default: all cores)")
    add("--cluster", metavar="ADDRESS", help="a Dask scheduler, whose workers build and time")
    add_remote_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    started = time.monotonic()
    from stepwell._loading import load_model
    from stepwell._tuning import fuse, tunable_model
    from stepwell.dialects.module import WEIGHTS, string_attribute
    from stepwell.runtime.trials.rounds import Timing
    from stepwell.tuning.session import Settings, tune

    is_device = os.path.exists(arguments.output) and not os.path.isfile(arguments.output)
    settings = Settings(
        output=arguments.output,
        prior=arguments.prior,
        plot=arguments.plot or (None if is_device else f"{arguments.output}.svg"),
        trials=arguments.trials,
        time_budget=arguments.time_budget,
        early_stopping=arguments.early_stopping,
        tuner=arguments.tuner,
        sketches=arguments.enable_autoscheduler,
        tasks=arguments.tasks,
        timing=Timing(
            arguments.number, arguments.repeat, arguments.min_repeat_ms, arguments.timeout
        ),
        parallel=arguments.parallel,
        cluster=arguments.cluster,
        remote=remote_from(arguments),
        started=started,
    )
    options = model_options_from(arguments)
    shapes = parse_input_shapes(arguments.input_shapes)
    module, weights = load_model(arguments.file, shapes, arguments.dynamic)
    sources = arguments.file, arguments.calibration, arguments.vta_config
    for path in (settings.output, settings.plot):
        refuse_overwriting(path, *sources, string_attribute(module, WEIGHTS))
    options = dataclasses.replace(with_quantization(options, arguments, module), weights=weights)
    try:
        tune(tunable_model(module, fuse(module, options)), settings)
    except KeyboardInterrupt:
        if not settings.only_lists:
            print("\ninterrupted; the same command goes on from here", file=sys.stderr)
        raise
    if not settings.only_lists:
        print(f"compile with --tuning-records {shlex.quote(arguments.output)}", end="")
        print(f"; the plot is in {settings.plot}" if settings.plot else "")
