"""The flags by which a command reaches a server."""

import argparse
import os
from typing import TYPE_CHECKING

from stepwell.runtime.rpc.address import parse_address
from stepwell.runtime.rpc.keys import KEY_VARIABLE, client_key
from stepwell.support.errors import StepwellError

if TYPE_CHECKING:
    from stepwell.runtime.rpc.link import Remote


def add_remote_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("another machine, where `stepwell serve` is running")
    group.add_argument("--remote", metavar="HOST:PORT", help="run the code there")
    group.add_argument(
        "--key-file", metavar="FILE", help=f"holds the server's key (default: ${KEY_VARIABLE})"
    )
    group.add_argument(
        "--tls-certificate", metavar="FILE", help="use TLS, and trust only this certificate"
    )


def remote_from(arguments: argparse.Namespace) -> "Remote | None":
    """What `RPCSession` takes; None without --remote."""
    certificate = arguments.tls_certificate
    if arguments.remote is None:
        if arguments.key_file is not None or certificate is not None:
            raise StepwellError("--key-file and --tls-certificate need --remote HOST:PORT")
        return None
    from stepwell.runtime.rpc.link import Remote

    host, port = parse_address(arguments.remote)
    key = client_key(file=arguments.key_file)
    return Remote(host, port, key, None if certificate is None else os.path.abspath(certificate))
