"""Building and timing candidates through executors."""

import contextlib
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from typing import Any, Self, TypeVar

from stepwell.runtime.machine import check_can_run
from stepwell.runtime.rpc.link import Remote
from stepwell.runtime.trials.arguments import information
from stepwell.runtime.trials.gpus import CARD_TIMEOUT, Card, FindCard, TimeOnGpu
from stepwell.runtime.trials.kernels import Candidate, Code, Expected, RunOnVta, RunReference, Time
from stepwell.runtime.trials.rounds import Timing
from stepwell.support.errors import StepwellError, StepwellWarning, TargetError
from stepwell.support.host import usable_cores
from stepwell.support.outcomes import Outcome
from stepwell.targets.gpu import OPTIONS, Gpu, architecture_for
from stepwell.targets.records import Workload
from stepwell.targets.target import CpuTarget
from stepwell.tuning.isolation import Failure, Role, end_workers, run_isolated
from stepwell.tuning.programs import Program
from stepwell.tuning.remote import Device
from stepwell.tuning.tasks import Task

Result = TypeVar("Result")
_REFERENCE_TIMEOUT = 600
"""Plain loops can be hundreds of times slower than a candidate."""
_LEAST_BATCH = 8


class UntunableError(StepwellError):
    """A task's reference does not run, so its candidates could not be checked."""


class Measurer:
    """Use it in a `with` block. By default, its executors are threads on this machine.

    Any `concurrent.futures.Executor` will do: each job starts a worker process of its own there.
    With `remote`, candidates are built here, and checked and timed by that server.
    """

    def __init__(
        self,
        timing: Timing | None = None,
        parallel: int | None = None,
        *,
        builders: Executor | None = None,
        runners: Executor | None = None,
        build_timeout: float | None = None,
        remote: Remote | None = None,
    ) -> None:
        if parallel is not None and parallel < 1:
            raise StepwellError(f"at least 1 build must run at a time, not {parallel}")
        if runners is not None and remote is not None:
            raise StepwellError("candidates are timed by an executor or by a server, not both")
        self.timing, self.parallel = timing or Timing(), parallel or usable_cores()
        self._build_timeout, self._is_local = build_timeout or self.timing.timeout, runners is None
        self._exits, self._pending = contextlib.ExitStack(), set[Future[Any]]()
        self._device = None if remote is None else self._exits.enter_context(Device(remote))
        self._builders = builders or self._exits.enter_context(ThreadPoolExecutor(self.parallel))
        self._runners = runners or self._exits.enter_context(ThreadPoolExecutor(1))
        self._codes: dict[str, Code | Failure] = {}
        self._references: dict[Workload, tuple[Candidate, Expected]] = {}
        self._checked_gpus: set[Gpu] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if unfinished := [future for future in self._pending if not future.done()]:
            for future in unfinished:
                future.cancel()
            end_workers()
            if self._device is not None:
                self._device.interrupt()
        self._exits.close()

    @property
    def batch_size(self) -> int:
        return max(_LEAST_BATCH, 2 * self.parallel)

    def check_target(self, target: CpuTarget) -> None:
        """Timings mean nothing, or cannot be taken, on another kind of machine."""
        if self._device is not None:
            self._device.check_target(target)
        if target.gpu is not None and target.gpu not in self._checked_gpus:
            self._check_gpu(target.gpu)
            self._checked_gpus.add(target.gpu)
        if self._device is not None or not self._is_local:
            return
        try:
            check_can_run({**vars(target), "features": sorted(target.features)})
        except TargetError:
            raise TargetError(
                f"this machine cannot run code for '{target.text}', so it cannot time it; tune on "
                "a machine of that kind, on a cluster that has one, or with --remote"
            ) from None

    def _check_gpu(self, gpu: Gpu) -> None:
        """It asks whoever will time the candidates, so this process never takes a GPU."""
        if gpu.kind == "rocm":
            raise TargetError("code for rocm cannot be tuned, since Stepwell cannot launch it")
        card: Card | Failure = self.run(FindCard(), CARD_TIMEOUT)
        if isinstance(card, Failure):
            where = "this machine" if self._is_local else "the executor's machine"
            raise TargetError(
                f"tuning for {gpu.kind} needs a GPU to time candidates on, and "
                f"{self._device or where} has none to use: {card.reason}. The emulator's times say "
                "nothing of a GPU's; tune on a machine with one, or use --remote or --cluster"
            )
        architecture = architecture_for(card.capability)
        code = f"the code is for {gpu.architecture} with {gpu.multiprocessors} multiprocessors"
        advice = (
            f"use the target '{gpu.kind} -{OPTIONS[gpu.kind][0]}={architecture} "
            f"-multiprocessors={card.multiprocessors}', both to tune and to compile"
        )
        if int(gpu.architecture.removeprefix("sm_")) > card.capability:
            raise TargetError(f"{code}, and cannot run on the older {card.name}; {advice}")
        if (gpu.architecture, gpu.multiprocessors) != (architecture, card.multiprocessors):
            message = f"{code}, but is timed on the {card.name}; {advice}"
            warnings.warn(message, StepwellWarning, stacklevel=3)

    def _submit(self, job: Callable[[], Result], role: Role, timeout: float) -> "Future[Any]":
        executor = self._runners if role is Role.TIMING else self._builders
        self._pending = {future for future in self._pending if not future.done()}
        if role is Role.TIMING and self._device is not None:
            future = executor.submit(self._device.run, job, timeout)
        else:
            future = executor.submit(run_isolated, job, role, timeout)
        self._pending.add(future)
        return future

    def run(self, job: Callable[[], Result], timeout: float) -> Result | Failure:
        """Any job that needs the machine to itself."""
        result: Result | Failure = self._submit(job, Role.TIMING, timeout).result()
        return result

    def _build(self, programs: Sequence[Program], timeout: float) -> list[Code | Failure]:
        new = {p.digest: p for p in programs if p.digest not in self._codes}
        futures = {key: self._submit(job, Role.BUILDING, timeout) for key, job in new.items()}
        self._codes |= {key: future.result() for key, future in futures.items()}
        return [self._codes[program.digest] for program in programs]

    def _reference(self, task: Task) -> tuple[Candidate, Expected]:
        if task.workload not in self._references:
            self.check_target(task.target)
            (code,) = self._build([program := task.reference()], _REFERENCE_TIMEOUT)
            result: Expected | Failure
            if isinstance(code, Failure):
                result = code
            else:
                reference = Candidate(code, program.winograd)
                job = RunReference(reference, task.target.cores)
                result = self.run(job, _REFERENCE_TIMEOUT)
            if isinstance(result, Failure):
                raise UntunableError(
                    f"{task.workload.name} cannot be tuned, since it fails before any tuning: "
                    f"{result.reason}"
                )
            if not information(result.outputs):
                warnings.warn(
                    f"{task.workload.name} gives a constant or no finite output on random inputs, "
                    "so checking its candidates proves little",
                    StepwellWarning,
                    stacklevel=2,
                )
            self._references[task.workload] = reference, result
        return self._references[task.workload]

    def measure(
        self,
        task: Task,
        programs: Sequence[Program],
        *,
        rival: Program | None = None,
        care: int = 1,
        hopeless_seconds: float = math.inf,
    ) -> Iterator[tuple[int, Outcome]]:
        """Each program's position and outcome, as soon as that is known.

        The rival is by default the task's own, if it has one. `care` multiplies the rounds.
        """
        reference, expected = self._reference(task)
        opponent = reference if task.has_default else None
        if rival and not isinstance(code := self._build([rival], self._build_timeout)[0], Failure):
            opponent = Candidate(code, rival.winograd)
        timing = self.timing
        timing = replace(timing, repeat=timing.repeat * care, timeout=timing.timeout * care)
        timeout = timing.timeout + timing.least_seconds
        codes, runs = self._build(programs, self._build_timeout), {}
        tolerance, cores = task.tolerance, task.target.cores
        for position, (program, code) in enumerate(zip(programs, codes, strict=True)):
            if isinstance(code, Failure):
                yield position, Outcome(error=f"building: {code.reason}")
                continue
            candidate = Candidate(code, program.winograd)
            if task.target.vta is not None:
                on_vta = RunOnVta(candidate, opponent, expected, timing)
                # The simulator's cycles do not depend on what else is running.
                role = Role.BUILDING if self._device is None else Role.TIMING
                future = self._submit(on_vta, role, timeout)
            elif task.target.gpu is not None:
                on_gpu = TimeOnGpu(candidate, opponent, expected, tolerance, timing)
                future = self._submit(on_gpu, Role.TIMING, timeout)
            else:
                cold = tuple(task.weight_positions), task.model_bytes
                job = Time(
                    candidate,
                    opponent,
                    expected,
                    tolerance,
                    timing,
                    cores,
                    *cold,
                    hopeless_seconds,
                )
                future = self._submit(job, Role.TIMING, timeout)
            runs[future] = position
        for future in as_completed(runs):
            result = future.result()
            failed = isinstance(result, Failure)
            yield runs[future], Outcome(error=f"running: {result.reason}") if failed else result
