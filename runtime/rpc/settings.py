"""How a server is set up."""

from dataclasses import dataclass, field

from stepwell.runtime.rpc.address import LOOPBACK, check_port
from stepwell.runtime.rpc.limits import Limits
from stepwell.support.errors import StepwellError


@dataclass(frozen=True)
class Settings:
    key: str = field(repr=False)
    host: str = LOOPBACK
    port: int = 0
    """With 0, the system chooses."""
    tls_certificate: str | None = None
    tls_private_key: str | None = None
    """None if it is in the certificate's file."""
    vta_runtime: str | None = None
    limits: Limits = field(default_factory=Limits)

    def __post_init__(self) -> None:
        check_port(self.port, lowest=0)
        if not self.key:
            raise StepwellError("a server must have a key")
        if not self.host:
            raise StepwellError("the host is empty; to listen on every interface, give 0.0.0.0")
        if self.tls_private_key is not None and self.tls_certificate is None:
            raise StepwellError("a private key for TLS needs its certificate too")
