"""Running a package."""

import contextlib
import io
import os
from collections.abc import Mapping
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from stepwell.runtime import ndarray
from stepwell.runtime.archive import read_archive
from stepwell.runtime.executable import Array, Instance
from stepwell.runtime.inputs import made_up
from stepwell.runtime.module import ExecutorModule, LocalExecutor
from stepwell.runtime.rpc.address import DEFAULT_PORT
from stepwell.runtime.rpc.client import connect
from stepwell.runtime.timing import BenchmarkResult
from stepwell.support.errors import ArchiveError, InputError, StepwellError, suggest
from stepwell.support.files import PathLike, atomic_write, open_for_reading


class TVMCPackage:
    """An archive from `compile`, or from `stepwell compile`."""

    def __init__(self, package_path: PathLike) -> None:
        open_for_reading(package_path, ArchiveError).close()
        self.package_path = os.path.abspath(package_path)
        self._folder: object = None
        """Keeps a temporary folder from being removed."""


class TVMCResult:
    """The outputs of a run, named `output_0`, `output_1`, ..., and its times if it was timed."""

    def __init__(self, outputs: dict[str, Array], times: BenchmarkResult | None) -> None:
        self.outputs, self.times = outputs, times

    def get_output(self, name: str) -> Array:
        if name not in self.outputs:
            raise StepwellError(f"there is no output '{name}'" + suggest(str(name), self.outputs))
        return self.outputs[name]

    def format_times(self) -> str:
        if self.times is None:
            raise StepwellError("the run was not timed; pass benchmark=True to tvmc.run")
        return str(self.times)

    def save(self, output_path: PathLike) -> None:
        """Write the outputs as an .npz."""
        np.savez(content := io.BytesIO(), allow_pickle=False, **self.outputs)
        with atomic_write(output_path) as stream:
            stream.write(content.getbuffer())

    def __str__(self) -> str:
        names = f"Output names: {', '.join(self.outputs)}"
        return names if self.times is None else f"{self.times}\n{names}"


def run(
    tvmc_package: TVMCPackage,
    device: str | None = None,
    *,
    hostname: str | None = None,
    port: int | str = DEFAULT_PORT,
    rpc_key: str | None = None,
    tls_certificate: PathLike | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    fill_mode: str = "random",
    repeat: int = 10,
    number: int = 10,
    profile: bool = False,
    benchmark: bool = False,
    end_to_end: bool = False,
) -> TVMCResult:
    """Run once, making up any inputs that are not given. `profile` prints each kernel's time.

    With `hostname`, it runs on that server, as `rpc.connect` would reach it.
    """
    if not isinstance(tvmc_package, TVMCPackage):
        raise StepwellError(f"expected a TVMCPackage, not {type(tvmc_package).__name__}")
    if end_to_end:
        raise StepwellError(
            "end_to_end is not supported; a timing leaves the inputs where they are"
        )
    if hostname is None and (rpc_key or tls_certificate or port != DEFAULT_PORT):
        raise StepwellError("port, rpc_key and tls_certificate need a server's hostname")
    if not isinstance(given := {} if inputs is None else inputs, Mapping):
        raise InputError(f"inputs must map names to arrays, but is {type(inputs).__name__}")
    chosen = None if device is None else ndarray.device(device)
    with contextlib.ExitStack() as stack:
        model: ExecutorModule
        if hostname is None:
            model = LocalExecutor(Instance(read_archive(tvmc_package.package_path).on(chosen)))
        else:
            port_number = int(port) if str(port).isdecimal() else cast(int, port)
            session = connect(hostname, port_number, rpc_key, tls_certificate=tls_certificate)
            model = stack.enter_context(session)._executor_of(tvmc_package.package_path, device)
        for name, array in given.items():
            model.set_input(name, array)
        keys = set[object](given)
        missing = [t for k, t in enumerate(model.inputs) if keys.isdisjoint((k, t.name))]
        for name, array in made_up(missing, fill_mode).items():
            model.set_input(name, array)
        model.run()
        outputs = {f"output_{k}": model.output(k).numpy() for k in range(len(model.outputs))}
        if profile:
            print(model.profile(repeat, trace=False)[0])
        return TVMCResult(outputs, model.time(number, repeat) if benchmark else None)
