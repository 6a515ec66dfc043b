"""Running on the simulator."""

from collections.abc import Callable

from stepwell.rpc import LocalSession
from stepwell.vta._environment import Environment, get_env
from stepwell.vta.testing import simulator

__all__ = ["run", "simulator"]


def run(run_func: Callable[[Environment, LocalSession], object]) -> None:
    """Call `run_func(env, remote)` with the current environment and a new session."""
    run_func(get_env(), LocalSession())
