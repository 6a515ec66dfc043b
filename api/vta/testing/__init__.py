"""Running on the simulator."""

from collections.abc import Callable

from stepwell import vta
from stepwell.rpc import LocalSession
from stepwell.vta.testing import simulator

__all__ = ["run", "simulator"]


def run(run_func: Callable[["vta.Environment", LocalSession], object]) -> None:
    """Call `run_func(env, remote)` with the current environment and a new session."""
    run_func(vta.get_env(), LocalSession())
