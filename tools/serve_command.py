"""`stepwell serve`."""

import argparse
import dataclasses
import re
import warnings

from stepwell.runtime.rpc.address import DEFAULT_PORT, LOOPBACK, format_address
from stepwell.runtime.rpc.keys import KEY_VARIABLE, given_key, new_key
from stepwell.runtime.rpc.limits import Limits
from stepwell.support.errors import StepwellWarning

SUMMARY = "run code that other machines upload"

_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30}


def _size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+)([KMG]?)", text.upper())):
        raise argparse.ArgumentTypeError(f"must be a size such as 4096, 64M or 2G, not '{text}'")
    return int(match[1]) * _UNITS[match[2]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--host", default=LOOPBACK, help="the address to listen on (default: %(default)s)"
    )
    parser.add_argument(
        "--port", type=int, default=DEFAULT_PORT, help="0 for any free one (default: %(default)s)"
    )
    parser.add_argument(
        "--key-file",
        metavar="FILE",
        help=f"holds the key (default: ${KEY_VARIABLE}, or else a new one, which is printed)",
    )
    parser.add_argument("--tls-certificate", metavar="FILE", help="demand TLS, and present this")
    parser.add_argument(
        "--tls-private-key", metavar="FILE", help="the certificate's, if it is in another file"
    )
    parser.add_argument(
        "--vta-runtime", metavar="LIB", help="a board's VTA library, in place of the simulator"
    )
    limits, defaults = parser.add_argument_group("limits"), Limits()
    for name, kind, metavar, meaning in (
        ("max_sessions", int, "N", "at once"),
        ("max_file_bytes", _size, "SIZE", "of a session's files"),
        ("max_array_bytes", _size, "SIZE", "of a session's arrays and models"),
        ("handshake_timeout", float, "SECONDS", "for a client to prove that it has the key"),
        ("idle_timeout", float, "SECONDS", "between requests"),
        ("call_timeout", float, "SECONDS", "for one request, such as a run or a timing"),
    ):
        default = getattr(defaults, name)
        shown = f"{default >> 30}G" if kind is _size else default
        limits.add_argument(
            f"--{name.replace('_', '-')}",
            type=kind,
            default=default,
            metavar=metavar,
            help=f"{meaning} (default: {shown})",
        )


def execute(arguments: argparse.Namespace) -> None:
    from stepwell.runtime.rpc.server import Listener, log_to_stderr
    from stepwell.runtime.rpc.settings import Settings

    key = given_key(file=arguments.key_file)
    settings = Settings(
        key or new_key(),
        arguments.host,
        arguments.port,
        arguments.tls_certificate,
        arguments.tls_private_key,
        arguments.vta_runtime,
        Limits(**{f.name: getattr(arguments, f.name) for f in dataclasses.fields(Limits)}),
    )
    listener = Listener(settings, log_to_stderr)
    for risk in listener.risks:
        warnings.warn(risk, StepwellWarning, stacklevel=1)
    if key is None:
        print(f"{KEY_VARIABLE}={settings.key}")
    security = " with TLS" * (settings.tls_certificate is not None)
    print(f"listening on {format_address(listener.host, listener.port)}{security}", flush=True)
    listener.serve_forever()
