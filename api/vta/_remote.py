"""What TVM's scripts do to a board before they use it. Stepwell does neither over a network."""

from stepwell.runtime.rpc.session import Session
from stepwell.support.errors import StepwellError


def _is_simulated(remote: Session) -> bool:
    if not isinstance(remote, Session):
        raise StepwellError(f"expected a session from rpc.connect, not {type(remote).__name__}")
    return bool(remote.get_function("vta.is_simulated")())


def reconfig_runtime(remote: Session) -> None:
    """A simulator needs nothing, since it takes the configuration of each module that it runs."""
    if not _is_simulated(remote):
        raise StepwellError(
            "a board's VTA library cannot be rebuilt from here; build it on the board for this "
            "configuration, give it to `stepwell serve --vta-runtime`, and leave out this call"
        )


def program_fpga(remote: Session, bitstream: str | None = None) -> None:
    """A simulator needs nothing, and takes no bitstream."""
    if not _is_simulated(remote):
        raise StepwellError(
            "an FPGA cannot be programmed from here; load the bitstream on the board before "
            "`stepwell serve` starts, and leave out this call"
        )
    if bitstream is not None:
        raise StepwellError(f"the session has a simulator, which cannot take '{bitstream}'")
