"""Calibration data: reading it, checking it, and cutting it into runs of the model."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from xdsl.dialects.func import FuncOp

from stepwell.dialects import relay
from stepwell.dialects.module import input_names
from stepwell.dialects.types import Array, format_shape
from stepwell.passes.relay.quantize.settings import Quantization
from stepwell.support.arrays import read_arrays
from stepwell.support.errors import InputError, IRError, suggest

Sample: TypeAlias = list[Array]
"""The inputs of one run."""
Signature: TypeAlias = dict[str, relay.TensorType]

_RANDOM_SAMPLES = 4


def samples_for(main: FuncOp, settings: Quantization) -> list[Sample]:
    """At least one sample. Without data they are random, and the same each time."""
    signature, data = _signature(main), settings.data
    if data is None:
        generator = np.random.default_rng(0)
        return [[_random(t, generator) for t in signature.values()] for _ in range(_RANDOM_SAMPLES)]
    if isinstance(data, str):
        return _split(_read(data, signature), signature, f"calibration file '{data}'")
    if not data:
        raise InputError("the calibration dataset is empty")
    return [
        sample
        for position, batch in enumerate(data)
        for sample in _split(batch, signature, f"item {position} of the calibration dataset")
    ]


def _signature(main: FuncOp) -> Signature:
    types = [argument.type for argument in main.args]
    fixed = [t for t in types if isinstance(t, relay.TensorType) and not t.symbols]
    names = input_names(main)
    if not len(fixed) == len(types) == len(names):
        raise IRError(f"@{main.sym_name.data} must take tensors of fixed shape to be calibrated")
    return dict(zip(names, fixed, strict=True))


def _random(type_: relay.TensorType, generator: np.random.Generator) -> Array:
    shape, dtype = type_.static_shape, type_.dtype
    if dtype.kind == "f":
        return generator.standard_normal(shape).astype(dtype)
    return generator.integers(0, 2 if dtype.kind == "b" else 128, shape).astype(dtype)


def _read(path: str, signature: Signature) -> Mapping[str, Array]:
    if not isinstance(loaded := read_arrays(path), np.ndarray):
        return loaded
    if len(signature) != 1:
        raise InputError(
            f"calibration file '{path}' holds one array, but the model's inputs are "
            f"{list(signature)}; use an .npz"
        )
    return dict.fromkeys(signature, loaded)


def _split(arrays: Mapping[str, Array], signature: Signature, source: str) -> list[Sample]:
    for name in arrays:
        if name not in signature:
            hint = suggest(str(name), signature)
            raise InputError(f"{source} has an array '{name}', but the model no such input{hint}")
    stacks = {}
    for name, type_ in signature.items():
        if name not in arrays:
            raise InputError(f"{source} has no array for input '{name}'")
        subject = f"array '{name}' of {source}"
        stacks[name] = _stacked(_converted(arrays[name], type_, subject), type_, subject)
    counts = {name: len(stack) for name, stack in stacks.items()}
    if len(set(counts.values())) > 1:
        listed = " and ".join(f"{count} for '{name}'" for name, count in counts.items())
        raise InputError(f"{source} must fill as many runs for each input, not {listed}")
    runs = max(counts.values(), default=1)
    return [[stack[k, ...] for stack in stacks.values()] for k in range(runs)]


def _converted(array: Array, type_: relay.TensorType, subject: str) -> Array:
    both_integers = {array.dtype.kind, type_.dtype.kind} <= set("iu")
    if not (both_integers or np.can_cast(array.dtype, type_.dtype, "same_kind")):
        raise InputError(f"{subject} is {array.dtype}, but the input is {type_.dtype}")
    if array.dtype.kind == "f" and np.isnan(array).any():
        raise InputError(f"{subject} holds NaN")
    with np.errstate(over="ignore"):
        converted = array.astype(type_.dtype, copy=False)
    if both_integers and not np.array_equal(converted, array):
        raise InputError(f"{subject} holds numbers that do not fit {type_.dtype}")
    return converted


def _stacked(array: Array, type_: relay.TensorType, subject: str) -> Array:
    """`[runs, *shape]`. A last batch that is not full takes the first samples again."""
    shape = type_.static_shape
    if array.ndim and not len(array):
        raise InputError(f"{subject} has no samples")
    if array.shape == shape:
        return array[None]
    if array.ndim and array.shape[1:] == shape:
        return array
    if array.ndim == len(shape) and array.shape[1:] == shape[1:] and shape[0]:
        if spare := -len(array) % shape[0]:
            array = np.take(array, range(len(array) + spare), axis=0, mode="wrap")
        return array.reshape(len(array) // shape[0], *shape)
    wanted = ", ".join(["samples", *map(str, shape[1:])])
    raise InputError(
        f"{subject} has shape {format_shape(array.shape)}, "
        f"but input {format_shape(shape)} needs [{wanted}]"
    )
