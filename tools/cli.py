"""The `stepwell` command.

Each `NAME_command.py` beside this file is a subcommand, with `SUMMARY`, `add_arguments` and
`execute`. It imports the compiler only inside `execute`, so that `stepwell run` starts fast.
"""

import importlib
import pkgutil
import sys
from collections.abc import Sequence

from stepwell import __version__, tools
from stepwell.tools.console import ArgumentParser, report_errors


def _dispatch(arguments: Sequence[str] | None) -> None:
    parser = ArgumentParser(
        prog="stepwell", description="Compile ONNX models to native code, and run them."
    )
    parser.add_argument("--version", action="version", version=f"stepwell {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for file in pkgutil.iter_modules(tools.__path__):
        if (name := file.name.removesuffix("_command")) == file.name:
            continue
        module = importlib.import_module(f"{tools.__name__}.{file.name}")
        command = commands.add_parser(
            name, help=module.SUMMARY, description=module.SUMMARY, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    options = parser.parse_args(arguments)
    options.execute(options)


def main(arguments: Sequence[str] | None = None) -> int:
    return report_errors("stepwell", lambda: _dispatch(arguments))


if __name__ == "__main__":
    sys.exit(main())
