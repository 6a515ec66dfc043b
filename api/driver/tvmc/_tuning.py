"""Tuning a loaded model."""

from __future__ import annotations

import os
import tempfile
import time
from typing import TYPE_CHECKING

from stepwell.driver.tvmc._compiling import TVMCModel, refuse_unsupported
from stepwell.runtime.rpc.address import DEFAULT_PORT
from stepwell.support.errors import StepwellError
from stepwell.support.files import PathLike, refuse_overwriting

if TYPE_CHECKING:
    from stepwell.target import Target

_UNSUPPORTED = {
    "desired_layout": "relay-pack-layouts chooses layouts, so leave it out",
    "hardware_params": "they come from the target, as in 'llvm -num-cores=4'",
}


def tune(
    tvmc_model: TVMCModel,
    target: str | Target = "llvm",
    tuning_records: PathLike | None = None,
    prior_records: PathLike | None = None,
    enable_autoscheduler: bool = False,
    *,
    trials: int | None = None,
    time_budget: float | None = None,
    early_stopping: int | None = None,
    tuner: str | None = None,
    tasks: str = "all",
    target_host: str | Target | None = None,
    number: int = 3,
    repeat: int = 3,
    min_repeat_ms: float | None = None,
    timeout: float = 10,
    parallel: int | None = None,
    cluster: str | None = None,
    plot: PathLike | None = None,
    hostname: str | None = None,
    port: int = DEFAULT_PORT,
    rpc_key: str | None = None,
    tls_certificate: PathLike | None = None,
    **unsupported: object,
) -> str:
    """As `stepwell tune`. Returns the path of the records.

    With no `tuning_records` they last as long as the model, and `compile` applies them unasked.
    With `hostname`, candidates are timed by the server there, whose key is `rpc_key`.
    """
    started = time.monotonic()
    from stepwell._tuning import fused_model, tunable_model
    from stepwell.runtime.trials.rounds import Timing
    from stepwell.target import Target
    from stepwell.tuning import session
    from stepwell.tuning.remote import required_remote

    refuse_unsupported("tune", unsupported, _UNSUPPORTED)
    if not isinstance(tvmc_model, TVMCModel):
        raise StepwellError(f"expected the result of tvmc.load, not {type(tvmc_model).__name__}")
    if tuning_records is None:
        if tvmc_model._tuning_folder is None:
            tvmc_model._tuning_folder = tempfile.TemporaryDirectory(prefix="stepwell-")
        tuning_records = os.path.join(tvmc_model._tuning_folder.name, "records.jsonl")
        tvmc_model._records = tuning_records
    for path in (tuning_records, plot):
        refuse_overwriting(path, tvmc_model._source)
    shortest = Timing.min_repeat_ms if min_repeat_ms is None else min_repeat_ms
    remote = None
    if hostname or rpc_key or tls_certificate:
        remote = required_remote(hostname, port, rpc_key, tls_certificate)
    settings = session.Settings(
        output=tuning_records,
        prior=prior_records,
        plot=plot,
        trials=trials,
        time_budget=time_budget,
        early_stopping=early_stopping,
        tuner=tuner,
        sketches=enable_autoscheduler,
        tasks=tasks,
        timing=Timing(number, repeat, shortest, timeout),
        parallel=parallel,
        cluster=cluster,
        remote=remote,
        started=started,
    )
    fused = fused_model(tvmc_model._current_module(), None, Target(target, target_host))
    session.tune(tunable_model(*fused), settings)
    return os.fspath(tuning_records)
