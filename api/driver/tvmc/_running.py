"""Running a package."""

import io
import os
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from stepwell.runtime import ndarray
from stepwell.runtime import profile as profiling
from stepwell.runtime.archive import read_archive
from stepwell.runtime.executable import Array, Instance
from stepwell.runtime.inputs import made_up
from stepwell.runtime.timing import BenchmarkResult, measure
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
    device: str = "cpu",
    *,
    hostname: str | None = None,
    inputs: Mapping[str, ArrayLike] | None = None,
    fill_mode: str = "random",
    repeat: int = 10,
    number: int = 10,
    profile: bool = False,
    benchmark: bool = False,
    end_to_end: bool = False,
) -> TVMCResult:
    """Run once, making up any inputs that are not given. `profile` prints each kernel's time."""
    if not isinstance(tvmc_package, TVMCPackage):
        raise StepwellError(f"expected a TVMCPackage, not {type(tvmc_package).__name__}")
    if end_to_end:
        raise StepwellError("end_to_end is not supported; a CPU has no transfers to time")
    if hostname is not None:
        raise StepwellError(f"cannot run on '{hostname}'; copy the package there and run it")
    if not isinstance(given := {} if inputs is None else inputs, Mapping):
        raise InputError(f"inputs must map names to arrays, but is {type(inputs).__name__}")
    chosen = ndarray.require_device(ndarray.device(device))
    executable = read_archive(tvmc_package.package_path)
    executable.check_device(chosen)
    instance = Instance(executable)
    positions = set(map(executable.input_position, given))
    missing = [tensor for k, tensor in enumerate(executable.inputs) if k not in positions]
    for name, array in {**given, **made_up(missing, fill_mode)}.items():
        instance.set_input(name, array)
    instance.run()
    outputs = {f"output_{k}": instance.output(k) for k in range(len(executable.outputs))}
    if profile:
        print(profiling.profile(instance, repeat).table())
    return TVMCResult(outputs, measure(instance.run, number, repeat) if benchmark else None)
