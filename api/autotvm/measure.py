"""How candidates are built and timed."""

from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

from stepwell.autotvm._task import Task
from stepwell.autotvm._trials import MeasureErrorNo, MeasureInput, MeasureResult
from stepwell.dialects.module import entry_of
from stepwell.runtime.rpc.link import Remote
from stepwell.runtime.trials.rounds import Timing
from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike
from stepwell.tuning.measurer import Measurer
from stepwell.tuning.remote import required_remote

__all__ = [
    "LocalBuilder",
    "LocalRunner",
    "MeasureErrorNo",
    "MeasureInput",
    "MeasureResult",
    "RPCRunner",
    "measure_option",
]

_BEYOND_ANY_CACHE = 1 << 30
_SIMULATOR = "sim"


def _checked(executor: Executor | None) -> Executor | None:
    if not isinstance(executor, Executor | None):
        raise StepwellError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    return executor


class LocalBuilder:
    """Compiles in worker processes: here, or wherever `executor` runs its jobs."""

    def __init__(
        self,
        timeout: float = 10,
        n_parallel: int | None = None,
        build_kwargs: Mapping[str, Any] | None = None,
        build_func: Any = "default",
        do_fork: bool = False,
        runtime: object = None,
        *,
        executor: Executor | None = None,
    ) -> None:
        if build_kwargs or build_func != "default" or runtime is not None:
            raise StepwellError(
                "build_kwargs, build_func and runtime are not supported: leave them out, since the "
                "task's target says how a candidate is built"
            )
        self.timeout, self.n_parallel = Timing(timeout=timeout).timeout, n_parallel
        self.executor = _checked(executor)


class LocalRunner:
    """Checks and times one candidate at a time: here, or wherever `executor` runs its jobs."""

    _remote: Remote | None = None

    def __init__(
        self,
        timeout: float = 10,
        number: int = 4,
        repeat: int = 3,
        min_repeat_ms: float = 10,
        cooldown_interval: float = 0.1,
        enable_cpu_cache_flush: bool = False,
        module_loader: object = None,
        *,
        check_correctness: bool = True,
        executor: Executor | None = None,
    ) -> None:
        if module_loader is not None:
            raise StepwellError(
                "module_loader is not supported; workers load candidates themselves"
            )
        self._timing = Timing(number, repeat, min_repeat_ms, timeout)
        self._has_cold_inputs, self.executor = enable_cpu_cache_flush, _checked(executor)

    def _prepare(self, task: Task) -> None:
        if not (own := task._task).has_default:  # a kernel's caches are always as in its model
            inputs = len(entry_of(own.definition()).args)
            own.weight_positions = range(inputs if self._has_cold_inputs else 0)
            own.model_bytes = _BEYOND_ANY_CACHE


class RPCRunner(LocalRunner):
    """Checks and times candidates through `stepwell serve` at `host`, whose key is `key`.

    With no host, or with the key "sim", it stands for VTA's simulator on this machine.
    """

    def __init__(
        self,
        key: str | None,
        host: str | None = None,
        port: int | None = None,
        priority: int = 1,
        timeout: float = 10,
        n_parallel: int | None = None,
        *args: Any,
        tls_certificate: PathLike | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(timeout, *args, **kwargs)
        self.key = key
        if host and key != _SIMULATOR:
            self._remote = required_remote(host, port, key, tls_certificate)

    def _prepare(self, task: Task) -> None:
        if self._remote is None and task._task.target.vta is None:
            raise StepwellError(
                f"there is no RPC tracker to find '{self.key}'; give the key, host and port of "
                "`stepwell serve` on the device, or use LocalRunner"
            )
        super()._prepare(task)


def measure_option(builder: LocalBuilder | str, runner: LocalRunner | str) -> dict[str, Any]:
    """Either may be "local", for the default settings."""
    option = {
        "builder": LocalBuilder() if builder == "local" else builder,
        "runner": LocalRunner() if runner == "local" else runner,
    }
    _parts(option)
    return option


def _parts(option: object) -> tuple[LocalBuilder, LocalRunner]:
    match option:
        case {"builder": LocalBuilder() as builder, "runner": LocalRunner() as runner}:
            return builder, runner
    raise StepwellError(
        "expected autotvm.measure_option(builder=LocalBuilder(), runner=LocalRunner()) or the "
        f"like, not {option!r}"
    )


def measurer_for(task: Task, option: object) -> Measurer:
    builder, runner = _parts(option)
    runner._prepare(task)
    return Measurer(
        runner._timing,
        builder.n_parallel,
        builders=builder.executor,
        runners=runner.executor,
        build_timeout=builder.timeout,
        remote=runner._remote,
    )
