"""`lower` and `build`, with the current environment's accelerator as the target."""

from collections.abc import Sequence
from typing import Any

from stepwell import _functions
from stepwell._ir_module import IRModule
from stepwell.lowering.pipelines import Level
from stepwell.support.errors import StepwellError
from stepwell.target import Target
from stepwell.transform import PassContext
from stepwell.vta._environment import get_env


def build_config(debug_flag: int = 0, **kwargs: Any) -> PassContext:
    """A `PassContext`. The target brings VTA's passes, so it has none to add."""
    if debug_flag:
        raise StepwellError(
            "debug_flag is not supported; use vta.testing.simulator.configure(checks=True, "
            "dump=FOLDER), and read the streams with `stepwell vta disasm`"
        )
    return PassContext(**kwargs)


def module_loader(bitstream: str | None = None) -> None:
    """For `autotvm.RPCRunner`, which needs nothing loaded."""
    if bitstream is not None:
        raise StepwellError("no bitstream can be programmed; do that before `stepwell serve`")


def lower(
    inp: Any,
    args: Sequence[Any] | None = None,
    name: str | None = None,
    binds: Any = None,
    simple_mode: bool = False,
) -> IRModule:
    """The VTA instructions that a schedule gives, to print or to pass to `build`."""
    return _functions.lower_to(Level.VTA, str(get_env().target), inp, args, name, binds)


def build(
    inputs: Any,
    args: Sequence[Any] | None = None,
    target: str | Target | None = None,
    target_host: str | Target | None = None,
    *,
    name: str | None = None,
    binds: Any = None,
) -> _functions.BuiltFunction:
    """As `stepwell.build`, but by default for the current environment's accelerator."""
    target = target or Target.current() or get_env().target
    return _functions.build(inputs, args, target, target_host, name=name, binds=binds)
