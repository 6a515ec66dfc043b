"""Running code that may be wrong in a child process, where a stray write can harm nothing."""

import faulthandler
import multiprocessing
import signal
from dataclasses import dataclass
from multiprocessing.connection import Connection

from stepwell.runtime.executable import Array, Executable, Instance
from stepwell.runtime.ndarray import Device
from stepwell.runtime.profile import capture_results
from stepwell.support.errors import RunError


@dataclass(frozen=True)
class Run:
    outputs: list[Array]
    results: list[list[Array]]
    """Each kernel call's, or none if the run failed, or if its calls or shapes can vary."""
    failure: str | None = None


def _run(
    executable: Executable, inputs: list[Array], device: Device | None, parent: Connection
) -> None:
    faulthandler.disable()
    try:
        instance = Instance(executable.on(device))
        for position, array in enumerate(inputs):
            instance.set_input(position, array)
        results = capture_results(instance) if "results" in executable.manifest else []
        if not results:
            instance.run()
        parent.send(Run([instance.output(k) for k in range(len(executable.outputs))], results))
    except RunError as error:
        parent.send(Run([], [], str(error)))
    except BaseException as error:  # not the code's fault, so the parent raises it
        parent.send(error)


def run_isolated(executable: Executable, inputs: list[Array], device: Device | None = None) -> Run:
    """Only the child touches the device, since CUDA does not survive a fork."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=_run, args=(executable, inputs, device, sender), daemon=True
    )
    with receiver:
        with sender:
            child.start()
        try:
            outcome: Run | BaseException | None = receiver.recv()
        except (EOFError, OSError):
            outcome = None
    child.join()
    if isinstance(outcome, BaseException):
        raise outcome
    if outcome is not None:
        return outcome
    if (status := child.exitcode or 0) == -signal.SIGKILL:
        raise MemoryError
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return Run([], [], f"it crashed ({cause}); --check-bounds may tell where")
