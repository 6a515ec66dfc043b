"""The arrays that a command runs a model on: read from a file, or made up."""

import argparse
import warnings
from collections.abc import Sequence

import numpy as np

from stepwell.runtime.executable import Array, TensorInfo
from stepwell.runtime.inputs import FILL_MODES, made_up
from stepwell.runtime.ndarray import Device, device
from stepwell.runtime.tensors import bind_sizes
from stepwell.support.arrays import read_arrays
from stepwell.support.errors import InputError, StepwellWarning, suggest


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-i", "--inputs", help="an .npz of arrays named as the inputs, or an .npy for the only one"
    )
    parser.add_argument(
        "--fill-mode", choices=FILL_MODES, help="make up the inputs that are not given"
    )


class Inputs:
    """Reads the file at once, so that a mistake in it shows before a model is compiled."""

    def __init__(self, path: str | None, fill_mode: str | None, seed: int = 0) -> None:
        self._path, self._fill_mode, self._seed = path, fill_mode, seed
        self._given = {} if path is None else read_arrays(path)

    def arrays_for(self, tensors: Sequence[TensorInfo]) -> list[Array]:
        """An array for each tensor, of its shape and type."""
        given, path, by_name = self._given, self._path, {tensor.name: tensor for tensor in tensors}
        names = ", ".join(f"'{name}'" for name in by_name)
        if isinstance(given, np.ndarray):
            if len(tensors) != 1:
                raise InputError(
                    f"'{path}' holds one array, but the model's inputs are [{names}]; use an .npz"
                )
            given = {tensors[0].name: given}
        for name, array in given.items():
            if name not in by_name:
                raise InputError(f"the model has no input '{name}'" + suggest(name, by_name))
            by_name[name].check(array)
        sizes = bind_sizes([(by_name[name], array.shape) for name, array in given.items()])
        missing = [tensor.with_sizes(sizes) for tensor in tensors if tensor.name not in given]
        made = made_up(missing, self._fill_mode or "random", self._seed)
        if missing and self._fill_mode is None:
            if path is not None:
                raise InputError(
                    f"'{path}' has no array '{missing[0].name}'; add it, or pass --fill-mode"
                )
            warnings.warn(
                f"no --inputs were given, so {names} will be random", StepwellWarning, stacklevel=1
            )
        arrays = given | made
        with np.errstate(over="ignore"):
            return [np.asarray(arrays[tensor.name], tensor.dtype) for tensor in tensors]


def add_device(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        help="cpu, cuda, vta, or emulate, which runs a GPU's kernels on the CPU and checks them "
        "(default: the one that the model is compiled for)",
    )


def device_from(arguments: argparse.Namespace) -> Device | None:
    return None if arguments.device is None else device(arguments.device)
