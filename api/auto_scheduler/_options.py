"""How many candidates to try, how to time them, and where to record them."""

import os
from collections.abc import Sequence
from typing import Any

from stepwell.auto_scheduler._arguments import instance, instances, refuse, whole_number
from stepwell.runtime.rpc.link import Remote
from stepwell.runtime.trials.rounds import Timing
from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike
from stepwell.tuning.measurer import Measurer
from stepwell.tuning.remote import required_remote


class LocalBuilder:
    def __init__(
        self, timeout: float = 15, n_parallel: int | None = None, build_func: Any = "default"
    ) -> None:
        refuse("LocalBuilder", build_func=(build_func != "default", "candidates are built here"))
        self.timeout = Timing(timeout=timeout).timeout
        self.n_parallel = None if n_parallel is None else whole_number("n_parallel", n_parallel, 1)


class LocalRunner:
    _remote: Remote | None = None

    def __init__(
        self,
        timeout: float = Timing.timeout,
        number: int = Timing.number,
        repeat: int = Timing.repeat,
        min_repeat_ms: float = Timing.min_repeat_ms,
        cooldown_interval: float = 0,
        enable_cpu_cache_flush: bool = False,
        device: int = 0,
    ) -> None:
        refuse(
            "LocalRunner",
            cooldown_interval=(cooldown_interval, "the winners are timed again in alternation"),
            device=(device, "candidates run on this CPU"),
        )
        self._timing = Timing(number, repeat, min_repeat_ms, timeout)
        self.enable_cpu_cache_flush = enable_cpu_cache_flush


class RPCRunner(LocalRunner):
    """Checks and times candidates through `stepwell serve` at `host`, whose key is `key`."""

    def __init__(
        self,
        key: str | None,
        host: str,
        port: int,
        priority: int = 1,
        n_parallel: int = 1,
        *args: Any,
        tls_certificate: PathLike | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(*args, **kwargs)
        self._remote = required_remote(host, port, key, tls_certificate)


class RecordToFile:
    """Appends each trial to a file, and resumes from those that are in it."""

    def __init__(self, filename: PathLike) -> None:
        if not isinstance(filename, str | os.PathLike):
            raise StepwellError(f"RecordToFile takes the name of a file, not {filename!r}")
        self.filename = filename


class _Rounds(Measurer):
    longest: int

    @property
    def batch_size(self) -> int:
        return min(super().batch_size, self.longest)


def patience(name: str, trials: int | None) -> int | None:
    """Scripts also write "never" as -1."""
    return None if trials in (None, -1) else whole_number(name, trials, 1)


class TuningOptions:
    def __init__(
        self,
        num_measure_trials: int = 0,
        early_stopping: int | None = None,
        num_measures_per_round: int = 64,
        verbose: int = 1,
        builder: LocalBuilder | str = "local",
        runner: LocalRunner | str = "local",
        measure_callbacks: Sequence[RecordToFile] | None = None,
    ) -> None:
        self.num_measure_trials = whole_number("num_measure_trials", num_measure_trials, 0)
        self.early_stopping, self.verbose = patience("early_stopping", early_stopping), verbose
        self.num_measures_per_round = whole_number(
            "num_measures_per_round", num_measures_per_round, 1
        )
        builder = LocalBuilder() if builder == "local" else builder
        runner = LocalRunner() if runner == "local" else runner
        self.builder = instance("builder", builder, LocalBuilder)
        self.runner = instance("runner", runner, LocalRunner)
        self.measure_callbacks = instances("measure_callbacks", measure_callbacks, RecordToFile)

    def _measurer(self) -> Measurer:
        builder, runner = self.builder, self.runner
        measurer = _Rounds(
            runner._timing, builder.n_parallel, build_timeout=builder.timeout, remote=runner._remote
        )
        measurer.longest = self.num_measures_per_round
        return measurer
