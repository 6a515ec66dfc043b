"""A server's address, as people write it."""

from stepwell.support.errors import StepwellError

LOOPBACK, DEFAULT_PORT = "127.0.0.1", 9090


def check_port(port: object, lowest: int = 1) -> int:
    if not isinstance(port, int) or not lowest <= port <= 65535:
        raise StepwellError(f"a port is a whole number from {lowest} to 65535, not {port!r}")
    return port


def parse_address(text: str) -> tuple[str, int]:
    """`HOST:PORT`, with an IPv6 address in brackets."""
    host, _, port = text.rpartition(":")
    bracketed = host.startswith("[") and host.endswith("]")
    host = host[1:-1] if bracketed else host
    if not host or not port.isdecimal() or len(port) > 9 or (":" in host and not bracketed):
        raise StepwellError(f"expected HOST:PORT, such as pynq:9090 or [::1]:9090, not '{text}'")
    return host, check_port(int(port))


def format_address(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
