"""The scope that says how to quantise, under TVM's names."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from stepwell._history import HistoryScope
from stepwell._scopes import Scoped
from stepwell.dialects.types import Array
from stepwell.lowering.pipelines import Options
from stepwell.passes.relay.quantize.settings import METHODS, Quantization
from stepwell.support.errors import InputError, StepwellError, StepwellWarning, suggest
from stepwell.support.files import PathLike
from stepwell.transform import PassContext, _names

Dataset: TypeAlias = Iterable[Mapping[str, ArrayLike]] | Mapping[str, ArrayLike] | PathLike

_GLOBAL, _TVM_RANGE = "global_scale", 8.0
_TVM_ESTIMATORS = ("kl_divergence", "percentile")
_INT8 = "the scheme is int8 with int32 sums; keep_float leaves a layer in float"
_FIXED: dict[str, tuple[tuple[Any, ...], str]] = {
    "nbit_input": ((8,), _INT8),
    "nbit_weight": ((8,), _INT8),
    "nbit_activation": ((32,), _INT8),
    "dtype_input": (("int8",), _INT8),
    "dtype_weight": (("int8",), _INT8),
    "dtype_activation": (("int32",), _INT8),
    "weight_scale": (("power2", "max"), "each output channel's weights get a scale of their own"),
    "round_for_shift": ((True,), "shifts always round"),
    "rounding": (("UPWARD",), "shifts round ties upward"),
    "store_lowbit_output": ((True,), "every quantised layer stores int8"),
    "do_simulation": ((False,), "use relay.quantize.layer_errors to see what is lost"),
    "debug_enabled_ops": ((None,), "use keep_float to leave layers out"),
    "partition_conversions": (("disabled",), "conversions stay in the module's main function"),
}
"""TVM's settings that have no choice here: the values accepted, and why no other is."""
_IGNORED = ("calibrate_chunk_by",)
"""It bounds memory, and calibration holds only one sample's tensors anyway."""


class QConfig(Scoped):
    """`with qconfig(...):` sets how `quantize`, and a build for an accelerator, quantise."""

    def __init__(
        self,
        *,
        calibration: Dataset | None = None,
        calibrate_mode: str | None = None,
        global_scale: float | None = None,
        skip_conv_layers: Iterable[int] | None = None,
        skip_dense_layer: bool | None = None,
        keep_float: Iterable[str] | None = None,
        keep_on_cpu: Iterable[str] | None = None,
        **fixed: Any,
    ) -> None:
        _check_fixed(fixed)
        mode = _mode(calibrate_mode or ("mse" if global_scale is None else _GLOBAL))
        limit = _TVM_RANGE if global_scale is None else global_scale
        self._settings = Quantization(
            keep_float=_patterns("keep_float", keep_float),
            keep_on_cpu=_patterns("keep_on_cpu", keep_on_cpu),
            method="max" if mode == _GLOBAL else mode,
            fixed_range=limit if mode == _GLOBAL else None,
            skip_convs=_positions(skip_conv_layers),
            # One range for everything would clip the logits, so as in TVM they then stay float.
            skip_dense=mode == _GLOBAL if skip_dense_layer is None else bool(skip_dense_layer),
        )
        self._settings = self._settings_with(calibration)

    @classmethod
    def current(cls) -> "QConfig":
        return cls._innermost() or cls()

    def _settings_with(self, dataset: Dataset | None) -> Quantization:
        if dataset is None:
            return self._settings
        if self._settings.fixed_range is not None:
            message = "global_scale sets every range, so the calibration data changes no scale"
            warnings.warn(message, StepwellWarning, stacklevel=3)
        return replace(self._settings, data=_data(dataset))


def build_options(target: str) -> Options:
    """Those of the current pass context and records, and for an accelerator of the `qconfig`."""
    options = PassContext.current()._options(target)
    options = replace(options, history=HistoryScope.current_history())
    if not options.is_for_vta:
        return options
    return replace(options, quantization=QConfig.current()._settings)


def _check_fixed(settings: Mapping[str, Any]) -> None:
    for name, value in settings.items():
        if name in _FIXED and value not in _FIXED[name][0]:
            raise StepwellError(f"qconfig: {name}={value!r} is not supported; {_FIXED[name][1]}")
        if name not in (*_FIXED, *_IGNORED):
            own = QConfig.__init__.__kwdefaults__ or {}
            raise StepwellError(f"qconfig has no setting '{name}'" + suggest(name, [*own, *_FIXED]))


def _mode(mode: str) -> str:
    if mode in _TVM_ESTIMATORS:
        message = f"qconfig: calibrate_mode '{mode}' runs as 'mse', which also clips outliers"
        warnings.warn(message, StepwellWarning, stacklevel=3)
        return "mse"
    if mode not in (known := (*METHODS, _GLOBAL)):
        raise StepwellError(f"qconfig has no calibrate_mode '{mode}'" + suggest(str(mode), known))
    return mode


def _patterns(setting: str, given: Iterable[str] | None) -> tuple[str, ...]:
    if isinstance(given, Iterable | None):
        names = tuple(_names(given))
        if all(isinstance(name, str) for name in names):
            return names
    raise StepwellError(f"qconfig: {setting} takes a list of node names, not {given!r}")


def _positions(given: Iterable[int] | None) -> tuple[int, ...]:
    if isinstance(given, Iterable | None):
        positions = () if given is None else tuple(given)
        if all(isinstance(position, int | np.integer) for position in positions):
            return tuple(map(int, positions))
    raise StepwellError(f"qconfig: skip_conv_layers takes a list of positions, not {given!r}")


def _data(dataset: Dataset) -> str | tuple[Mapping[str, Array], ...]:
    if isinstance(dataset, str | os.PathLike):
        return os.fspath(dataset)
    batches = []
    single = isinstance(dataset, Mapping) or not isinstance(dataset, Iterable)
    for batch in [dataset] if single else dataset:
        if not isinstance(batch, Mapping):
            raise InputError(
                "a calibration dataset yields dicts from input names to arrays, "
                f"not {type(batch).__name__}"
            )
        # Copied, since a generator may refill one buffer.
        batches.append({name: np.asarray(array).copy() for name, array in batch.items()})
    return tuple(batches)
