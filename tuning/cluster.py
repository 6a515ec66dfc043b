"""Executors on a Dask cluster, which give each job only to the workers that suit it."""

import contextlib
import threading
import time
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from importlib import metadata
from typing import Any, NamedTuple, Self

from stepwell.runtime.machine import cpu_features
from stepwell.runtime.trials.gpus import CARD_TIMEOUT, FindCard
from stepwell.support.errors import StepwellError, TargetError
from stepwell.targets.gpu import architecture_for
from stepwell.targets.target import CpuTarget, parse_target
from stepwell.tuning.isolation import Failure, Role, run_isolated

_CONNECT_SECONDS = 10
_POLL_SECONDS = 1
_PATIENCE_SECONDS = 60
"""For a suitable worker to come back, after the last one has died."""
_MOST_JOBS_IN_FLIGHT = 256


class Machine(NamedTuple):
    version: str
    processor: str
    """The one that would be timed: its CPU, or for a GPU's target its GPU."""
    can_run: bool
    meaning: tuple[str, str, frozenset[str]]
    """What the target string stands for there."""


def _meaning(target: CpuTarget) -> tuple[str, str, frozenset[str]]:
    return target.architecture, target.cpu, target.features


def _processor_of(target: CpuTarget) -> str:
    return target.cpu if target.gpu is None else f"GPU of {target.gpu.architecture}"


def _own_processor(target: CpuTarget) -> str:
    if target.gpu is None:
        return parse_target("llvm").cpu
    card = run_isolated(FindCard(), Role.TIMING, CARD_TIMEOUT)
    if isinstance(card, Failure):
        return "no GPU"
    try:
        return f"GPU of {architecture_for(card.capability)}"
    except TargetError:
        return f"GPU of sm_{card.capability}"


def describe_machine(text: str) -> Machine:
    target = parse_target(text)
    can_run = target.is_host_platform and target.features <= cpu_features()
    return Machine(metadata.version("stepwell"), _own_processor(target), can_run, _meaning(target))


class _Restricted(Executor):
    def __init__(self, run: Callable[..., Any]) -> None:
        self._run, self._waiters = run, ThreadPoolExecutor(_MOST_JOBS_IN_FLIGHT)

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> "Future[Any]":
        return self._waiters.submit(self._run, fn, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._waiters.shutdown(wait, cancel_futures=cancel_futures)


class Cluster:
    """Use it in a `with` block. Workers may come and go: a dead one's job is done by another."""

    def __init__(self, address: str, target: CpuTarget) -> None:
        try:
            import distributed
        except ImportError:
            raise StepwellError("a cluster needs Dask: pip install 'stepwell[cluster]'") from None
        self._dask: Any = distributed
        self._address, self._target = address, target
        self._machines: dict[str, Machine | None] = {}
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._threads: dict[str, int] = {}
        self._refreshed = 0.0
        try:
            self._client = self._dask.Client(
                address, timeout=_CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, TypeError) as error:
            reason = str(error).partition("\n")[0]
            raise StepwellError(f"cannot reach a Dask scheduler at '{address}': {reason}") from None
        # A job carries code and arrays on purpose: nothing that a worker holds must matter.
        warnings.filterwarnings("ignore", "Sending large graph", UserWarning)
        self.builders = _Restricted(lambda *job: self._run(self._can_build, *job))
        self.runners = _Restricted(lambda *job: self._run(self._can_time, *job))
        try:
            if not self._workers(self._can_time):
                raise self._nobody()
        except BaseException:
            self.__exit__()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.set()
        for executor in (self.builders, self.runners):
            executor.shutdown(cancel_futures=True)
        self._client.close()

    @property
    def build_slots(self) -> int:
        return sum(self._threads.get(worker, 0) for worker in self._workers(self._can_build))

    def _can_build(self, machine: Machine) -> bool:
        """Builders also simulate VTA, for which they run its host's code."""
        same = machine.meaning == _meaning(self._target)
        usable = same and machine.version == metadata.version("stepwell")
        return usable and (machine.can_run or self._target.vta is None)

    def _can_time(self, machine: Machine) -> bool:
        alike = self._target.vta is not None or machine.processor == _processor_of(self._target)
        return self._can_build(machine) and machine.can_run and alike

    def _workers(self, suits: Callable[[Machine], bool]) -> list[str]:
        with self._lock:
            if time.monotonic() > self._refreshed + _POLL_SECONDS:
                self._refresh()
            known = ((worker, self._machines.get(worker)) for worker in self._threads)
            return [worker for worker, machine in known if machine and suits(machine)]

    def _refresh(self) -> None:
        try:
            self._threads = self._client.nthreads()
        except Exception as error:
            raise StepwellError(f"lost the Dask scheduler at '{self._address}': {error}") from None
        if new := [worker for worker in self._threads if worker not in self._machines]:
            with contextlib.suppress(OSError, KeyError):  # one may have died just now
                replies = self._client.run(
                    describe_machine, self._target.text, workers=new, on_error="return"
                )
                self._machines |= {
                    w: r if isinstance(r, Machine) else None for w, r in replies.items()
                }
        self._refreshed = time.monotonic()

    def _nobody(self) -> TargetError:
        found = dict.fromkeys(
            f"{machine.processor} with Stepwell {machine.version}"
            if machine
            else "no usable Stepwell"
            for machine in map(self._machines.get, self._threads)
        )
        return TargetError(
            f"no worker at '{self._address}' can time code for '{self._target.text}', which needs "
            f"a {_processor_of(self._target)} with Stepwell {metadata.version('stepwell')}; "
            + (f"the workers have: {'; '.join(found)}" if found else "it has no workers")
        )

    def _run(
        self, suits: Callable[[Machine], bool], function: Callable[..., Any], *args: Any
    ) -> Any:
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while not self._closing.is_set():
            if not (workers := self._workers(suits)):
                if time.monotonic() > give_up:
                    raise self._nobody()
                self._closing.wait(_POLL_SECONDS)
                continue
            future = self._client.submit(function, *args, workers=workers, pure=False)
            # Dask moves the job among these workers, but would wait for ever once all are gone.
            while not self._closing.is_set() and set(workers) & set(self._workers(suits)):
                try:
                    return future.result(_POLL_SECONDS)
                except TimeoutError:
                    continue
                except self._dask.KilledWorker:
                    return Failure("crashed: it took several of the cluster's workers with it")
                except (CancelledError, OSError):
                    self._closing.wait(_POLL_SECONDS)
                    break
            future.cancel()
            give_up = time.monotonic() + _PATIENCE_SECONDS
        return Failure("the cluster was closed")
